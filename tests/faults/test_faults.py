import os
import shutil
import sys
from pathlib import Path

import pytest
from faults.trials import main
from faults.workloads import MECHANISMS
from project import Project, refused
from team import Team

from rltrack.execution.scratch import scratch_folder
from rltrack.store.git_locks import clear_if_abandoned

pytestmark = pytest.mark.heavy
SHARED_LOCKS = ("packed-refs.lock", "config.lock")


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc")
def test_a_fault_at_any_step_loses_nothing_and_needs_no_repair(capfd):
    """A seeded share of `tests/benchmarks/fault_injection.py`."""
    status = main(["--share", "0.008", "--moments", "5", "--workloads", *MECHANISMS])
    said = capfd.readouterr()
    assert status == 0, said.out + said.err
    assert int(said.out.partition("In all: ")[2].split()[0]) > 30


def left_at(project, path, moment):
    os.utime(file := project.write(f".git/{path}", ""), (moment, moment))
    return file


def test_the_locks_that_a_killed_git_of_ours_left_are_cleared(project):
    left_at(project, "rltrack/changing/dead", 100)
    locks = [left_at(project, p, 101) for p in (*SHARED_LOCKS, "refs/rltrack/remotes/o/r.lock")]
    users = [left_at(project, path, 101) for path in ("index.lock", "refs/heads/main.lock")]
    project.tracker.create_run("a", env="grid")
    assert [lock.exists() for lock in (*locks, *users)] == [False] * 3 + [True] * 2
    assert list((project.root / ".git/rltrack/changing").iterdir()) == []


@pytest.mark.parametrize("one_of_ours_died_later", [False, True])
def test_a_lock_that_no_git_of_ours_can_have_left_stays(project, one_of_ours_died_later):
    locks = [left_at(project, path, 100) for path in SHARED_LOCKS]
    if one_of_ours_died_later:
        left_at(project, "rltrack/changing/dead", 101)
    project.tracker.create_run("a", env="grid")
    assert all(lock.exists() for lock in locks)


def test_doctor_clears_the_lock_of_a_killed_git_without_waiting_for_a_write(project):
    older = left_at(project, "packed-refs.lock", 99)
    left_at(project, "rltrack/changing/dead", 100)
    assert project.tracker.doctor(check=True).faults == []
    lock = left_at(project, "config.lock", 101)
    assert [(f.code, f.mended) for f in project.tracker.doctor().faults] == [("locks_left", True)]
    assert (older.exists(), lock.exists()) == (True, False)


def test_a_git_that_failed_and_left_no_lock_casts_no_doubt_on_later_ones(project):
    project.git("remote", "add", "origin", "../nowhere")
    with refused("remote_unreachable"):
        project.tracker.sync()
    assert list((project.root / ".git/rltrack/changing").iterdir()) == []


def test_a_lock_that_cannot_be_deleted_is_reported_and_raises_nothing(tmp_path):
    (lock := tmp_path / "store.lock").mkdir()
    os.utime(lock, (100, 100))
    assert not clear_if_abandoned(str(lock))


def test_a_sync_clears_the_lock_that_the_users_killed_fetch_left(tmp_path):
    team = Team(tmp_path)
    team.first.git("update-ref", "-d", "refs/rltrack/remotes/origin/rltrack")
    lock = left_at(team.first, "refs/rltrack/remotes/origin/rltrack.lock", 100)
    team.first.tracker.sync()
    assert not lock.exists()


@pytest.mark.parametrize("extension", ["idx", "pack"])
def test_a_pack_that_was_half_deleted_does_not_stop_packing(project, extension):
    folder = project.root / ".git/objects/pack"
    project.train("a")
    left = {path: path.read_bytes() for path in folder.glob(f"*.{extension}")}
    listed = (project.root / ".git/rltrack/packs").read_text()
    project.tracker.gc()
    for path, content in left.items():
        path.exists() or path.write_bytes(content)
    project.write(".git/rltrack/packs", listed + (project.root / ".git/rltrack/packs").read_text())
    project.train("b")
    packed = project.tracker.gc()
    assert packed.packs_after < packed.packs_before
    project.tracker.purge("a")
    assert [run.name for run in Project(project.root).tracker.runs()] == ["b"]


def test_runs_are_listed_when_the_index_can_no_longer_be_written(project):
    project.train("a")
    project.tracker.store.index.db.execute("UPDATE state SET tip = NULL")
    project.tracker.store.index.db.execute("PRAGMA query_only = ON")
    assert [run.name for run in project.tracker.runs()] == ["a"]


def test_a_merge_goes_on_when_the_index_can_no_longer_be_written(tmp_path):
    team = Team(tmp_path)
    other = team.clone("other")
    team.first.tracker.create_run("a", env="grid")
    team.first.tracker.sync()
    other.tracker.store.index.db.execute("PRAGMA query_only = ON")
    other.tracker.sync()
    (_, _, index_file) = other.tracker.store.index.db.execute("PRAGMA database_list").fetchone()
    assert index_file == ""  # In memory, since deleting it is no remedy on a read-only disk.
    assert [run.name for run in other.tracker.runs()] == ["a"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_under_a_scratch_folder_is_a_refusal():
    with refused("disk_full"), scratch_folder("rltrack-test-"):
        Path("/dev/full").write_text("more")


def test_a_damaged_write_is_named_by_a_purge_and_by_doctor(project):
    project.tracker.create_run("a", env="grid")
    project.write(".git/rltrack/journal", "0123:bm90IHRoYXQgYmxvYg==\n")
    assert ".damaged" in str(project.tracker.purge("a").remaining)
    assert [fault.code for fault in project.tracker.doctor().faults] == ["damaged_write"]


def test_a_purge_names_the_unfinished_packs_that_it_cannot_search(project):
    for name in "ab":
        project.tracker.create_run(name, env="grid")
    assert "tmp_pack" not in str(project.tracker.purge("a").remaining)
    project.write(".git/objects/pack/tmp_pack_left", "PACK")
    assert "tmp_pack" in str(project.tracker.purge("b").remaining)
