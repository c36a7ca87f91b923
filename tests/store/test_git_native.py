import json
import shutil

import pytest
import zstandard
from blake3 import blake3
from project import Project, refused, sha

from rltrack.store import objects


def notes(project):
    return dict(
        line.split()[::-1] for line in project.git("notes", "--ref=rltrack", "list").splitlines()
    )


def answers(project):
    tracker = Project(project.root).tracker
    return tracker.invalidate("grid"), tracker.leaderboard("holdout"), tracker.run_metrics("a")


def test_stock_git_reads_the_records(project):
    run = project.train("a", 0.9)
    store, found = project.tracker.store, {}
    for target, blob in notes(project).items():
        assert target == blob
        data = store.objects.blob(blob)
        if data.startswith(b"{"):
            shown = project.git("notes", "--ref=rltrack", "show", target)
            found[f"{json.loads(shown)['kind']}-{blake3(data).hexdigest()}"] = json.loads(shown)
        else:
            assert json.loads(zstandard.decompress(data).splitlines()[0])["run"] == run.id
    assert found[run.id]["body"]["name"] == "a"
    assert "error" not in project.git("fsck", "--strict")


def test_rewriting_history_and_pruning_lose_nothing(project):
    project.write("notes.txt", "1")
    used = project.commit()
    project.train("a", 0.9)
    before = answers(project)

    project.git("commit", "-q", "--amend", "-m", "Reworded")
    project.git("rebase", "-q", "--root", "--force-rebase")
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "-q", "--prune=now")
    project.git("notes", "--ref=rltrack", "prune")
    shutil.rmtree(project.root / ".git/rltrack/index")

    assert answers(project) == before
    assert project.tracker.run("a").commit == used
    project.git("fsck", "--strict")


@pytest.mark.parametrize("ref", ["refs/notes/rltrack", "refs/rltrack/store"])
def test_either_ref_restores_the_other(project, ref):
    early = project.git("rev-parse", ref)
    project.train("a", 0.9)
    before, tip = answers(project), project.tip()
    project.git("update-ref", "-d", ref)
    assert (answers(project), project.tip()) == (before, tip)
    project.git("update-ref", ref, f"{early}^")
    assert (answers(project), project.tip()) == (before, tip)


def test_a_removed_note_is_not_a_deletion(project):
    project.train("a", 0.9)
    before, listed = answers(project), notes(project)
    project.git("notes", "--ref=rltrack", "remove", *listed)
    assert answers(project) == before
    assert notes(project) == listed


def test_the_users_head_index_and_branches_are_untouched(project):
    project.write("staged.txt", "1")
    project.git("add", "staged.txt")

    def state():
        return project.git("for-each-ref", "refs/heads", "refs/stash"), (
            project.root / ".git/index"
        ).read_bytes()

    before = state()
    project.train("a", 0.9)
    assert state() == before


def test_no_commits_and_no_user_name(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    project = Project.create(tmp_path, commit=False)
    project.train("a")
    assert project.tracker.run("a").author == "unknown <>"
    project.write("rewards.py", "changed = True\n")
    assert len(project.tracker.status().stale) == 2
    project.git("fsck", "--strict")


def test_a_detached_linked_worktree_shares_the_store_and_has_its_own_checkout(project, tmp_path):
    project.git("worktree", "add", "-q", "--detach", str(tmp_path / "linked"))
    linked = Project(tmp_path / "linked")
    linked.train("a")
    linked.write("rewards.py", "changed = True\n")
    assert [(run.name, run.stale) for run in linked.tracker.runs()] == [("a", True)]
    assert [(run.name, run.stale) for run in project.tracker.runs()] == [("a", False)]


def test_a_clone_never_answers_from_an_empty_store(project, tmp_path):
    project.train("a")
    project.git("clone", "-q", ".", str(tmp_path / "clone"))
    clone = Project(tmp_path / "clone")
    with refused("store_not_fetched"):
        clone.tracker.status()
    clone.tracker.init()
    assert [run.name for run in clone.tracker.runs()] == ["a"]


def test_pygit2_and_plumbing_give_the_same_answers(project, monkeypatch):
    project.train("a", 0.9)
    before = answers(project)
    shutil.rmtree(project.root / ".git/rltrack/index")
    monkeypatch.setattr(objects, "_READS_BEFORE_PYGIT2", 1)
    other = Project(project.root)
    assert answers(other) == before
    other.train("b")
    assert other.tracker.store.objects._libgit2
    assert len(project.tracker.runs()) == 2


def test_our_packs_are_merged_as_we_go(project):
    for number in range(100):
        project.tracker.derive_checkpoint(sha(number + 1), [sha(number)])
    assert len(list((project.root / ".git/objects/pack").glob("*.pack"))) <= 33
    assert not list((project.root / ".git/objects/pack").glob("*.keep"))
    project.git("fsck", "--strict")
    shutil.rmtree(project.root / ".git/rltrack/index")
    assert len(project.tracker.invalidate(sha(0)).invalidated) == 100
