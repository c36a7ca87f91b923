"""Plain git carries the store, and a purge holds, in every kind of repository."""

import shutil
import subprocess

import pytest
from project import Project
from team import Team, holds, run_names

pytestmark = pytest.mark.heavy


def share_and_purge(team, other):
    team.first.tracker.create_run("first", env="grid", config={"remark": "plum-orchard"})
    other.tracker.create_run("other", env="grid")
    team.first.git("push")
    other.git("fetch")
    assert run_names(other) == ["first", "other"]
    other.tracker.purge("first")
    other.git("push", "origin", "HEAD:refs/heads/other")
    team.first.git("pull", "origin", "main")
    for clone in (team.first, other):
        assert run_names(clone) == ["other"]
        assert not holds(clone, "plum-orchard")
        assert clone.tracker.verify().problems == []
        assert clone.tracker.doctor(check=True).faults == []
        clone.git("fsck")


@pytest.mark.parametrize("option", ["--object-format=sha256", "--ref-format=reftable"])
def test_other_formats(tmp_path, option):
    probe = subprocess.run(["git", "init", option, tmp_path / "probe"], capture_output=True)
    if probe.returncode:
        pytest.skip(f"this git lacks {option}")
    team = Team(tmp_path, option)
    share_and_purge(team, team.clone("other", *([option] if "reftable" in option else [])))


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none", "--filter=tree:0"])
def test_shallow_and_partial_clones(tmp_path, option):
    team = Team(tmp_path)
    team.first.commit()
    team.first.git("push", "--no-verify")
    share_and_purge(team, team.clone("other", option))


@pytest.mark.parametrize("options", [["--filter=blob:none"], ["--depth=1"]])
def test_what_a_partial_or_shallow_fetch_brought_is_readable_offline(tmp_path, options):
    team = Team(tmp_path)
    other = team.clone("other", *options)
    team.first.train("a", 0.9)
    team.first.tracker.sync()
    before = set(other.root.glob(".git/objects/pack/*.promisor"))
    other.git("fetch", *options)
    assert len(set(other.root.glob(".git/objects/pack/*.promisor")) - before) <= 2  # Not one each.
    shutil.rmtree(team.remote.root)
    assert other.tracker.verify().segments == 1


def test_a_linked_worktree(tmp_path):
    team = Team(tmp_path)
    team.clone("main").git("worktree", "add", "-q", "../other")
    share_and_purge(team, Project(tmp_path / "other"))


def test_a_submodule_has_a_store_of_its_own(tmp_path):
    team, outer = Team(tmp_path), Project.create(tmp_path / "outer")
    outer.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", team.url, "inner")
    inner, before = Project(outer.root / "inner"), outer.tip()
    inner.tracker.init()
    share_and_purge(team, inner)
    assert outer.tip() == before
