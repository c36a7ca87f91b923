import os
import subprocess
import sys

import pytest

from rltrack.store import objects


@pytest.mark.parametrize("obstacle", ["missing", "too large", "a commit"])
def test_reading_ahead_stops_at_what_is_no_blob_within_the_limit(project, monkeypatch, obstacle):
    monkeypatch.setattr(objects, "_READS_BEFORE_PYGIT2", 0)
    small, empty, large = (
        project.git("hash-object", "-w", "--stdin", stdin=data) for data in (b"a\n", b"", b"b" * 9)
    )
    odd = {"missing": "1" * 40, "too large": large, "a commit": project.git("rev-parse", "HEAD")}
    many = [small] * 5000  # More than a pipe holds.
    found = project.tracker.store.objects.read_ahead([small, empty, odd[obstacle], *many], 8)
    assert list(found) == [b"a\n", b"", None, *[None] * len(many)]


def test_an_index_that_was_read_ahead_gives_the_same_answers(project, monkeypatch):
    project.train("a", 0.5)
    before = project.data("run", "list"), project.data("leaderboard", "holdout")
    project.tracker.store.discard_index()
    monkeypatch.setattr(objects, "_READS_BEFORE_PYGIT2", 0)
    assert (project.data("run", "list"), project.data("leaderboard", "holdout")) == before


@pytest.mark.parametrize("obstacle", ["no certificates", "another owner"])
def test_a_long_read_goes_on_where_git_can_work_and_pygit2_cannot(project, obstacle):
    env = {**os.environ, "SSL_CERT_FILE": "/nowhere", "SSL_CERT_DIR": "/nowhere"}
    if obstacle == "another owner":
        if os.geteuid():
            pytest.skip("only root can give a folder away")
        project.git("config", "--file", "trusted", "safe.directory", str(project.root))
        env = {**os.environ, "GIT_CONFIG_GLOBAL": str(project.root / "trusted")}
        for folder in (project.root, project.root / ".git"):
            os.chown(folder, 4242, 4242)
    script = (
        "import rltrack; store = rltrack.Tracker().store; tip = store.tip();"
        "print(sum(store.objects.has_commit(tip) for _ in range(1100)))"
    )
    read = subprocess.run(
        [sys.executable, "-c", script], cwd=project.root, env=env, capture_output=True
    )
    assert (read.stdout, read.stderr) == (b"1100\n", b"")
