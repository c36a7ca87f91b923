"""What must hold after any fault, with no repair but the user's next commands."""

import os
import re
import subprocess
from typing import NamedTuple

from faults.clone import Clone

import rltrack

STORE, NOTES = "refs/rltrack/store", "refs/notes/rltrack"
_OF_THE_DISK = "No space left|Read-only file system|couldn't write|free space"
_ONLY_THE_USERS = re.compile(r"/maintenance\.lock$|/\.git/refs/remotes/")  # Their own git's locks.
# These two caches are never written here, and fsck would start a process to look for each.
_FSCK = ("-c", "core.commitGraph=false", "-c", "core.multiPackIndex=false", "fsck", "--strict")


def git(folder, *arguments):
    return subprocess.run(["git", "-C", folder, *arguments], capture_output=True, text=True)


def notes(folder, commit=STORE):
    return set(git(folder, "ls-tree", "-r", "--object-only", commit).stdout.split())


def names_the_disk(refusal):
    """Git does not always say why it could not write, so the hint may have to."""
    return bool(re.search(_OF_THE_DISK, str(refusal)))


class Expected(NamedTuple):
    before: set  # The notes that the clone had.
    sizes: set  # How many it has after each whole transaction.
    final_size: int

    @classmethod
    def after_rehearsal(cls, world, before):
        ours = world / "ours"
        commits = git(ours, "rev-list", "--max-count=8", STORE).stdout.split()
        sizes = [len(notes(ours, commit)) for commit in commits]
        return cls(before, {len(before), *(n for n in sizes if n > len(before))}, sizes[0])


def check(world, workload, expected, is_acknowledged, promises, repeats_first, strike):
    left = notes(world / "ours")
    assert len(expected.before - left) <= workload.erases, "an earlier write was lost"
    if workload.is_repeatable:
        allowed = {expected.final_size} if is_acknowledged else expected.sizes
        assert len(left) in allowed, f"half written: {len(left)} notes, not one of {allowed}"
    ours = Clone(world / "ours")
    _let_a_minute_pass(world)
    assert workload.always(ours), "it stopped halfway"
    if strike and strike.fault in ("kill-one", "cut") and strike.event.startswith("server"):
        for pattern in ("*.lock", "*.keep"):  # No client can know that their holder is dead.
            for path in (world / "remote.git").rglob(pattern):
                path.unlink()
    if not repeats_first:
        ours.tracker.create_run("next", env="grid")
    if not is_acknowledged:
        try:
            workload.again(ours)
        except rltrack.Refusal as refusal:
            assert refusal.code == workload.done and (
                left != expected.before or not workload.is_repeatable
            ), refusal
    if repeats_first:
        ours.tracker.create_run("next", env="grid")
    ours.tracker.sync()
    assert workload.holds(ours), "its work is not done, or was done twice"
    _check_runs(ours.tracker, promises)
    _check_repositories(world, ours, workload.erases, expected.before)


def _check_runs(tracker, promises):
    runs = {run.id: run for run in tracker.runs()}
    running = [run.name for run in runs.values() if run.status == "running"]
    assert not [name for name in running if name.startswith("live")], "a dead run is running"
    for what, run, *details in promises:
        assert run in runs, "an acknowledged start was lost"
        if what == "logged":
            steps = tracker.series(run, "return").steps.tolist()
            assert steps.count(details[0]) == 1, f"step {details[0]} is not once in {steps}"
        if what == "saved":
            assert tracker.run(run).checkpoints, "an acknowledged checkpoint was lost"
        if what == "finished":
            assert runs[run].status == "finished", f"a finished run is {runs[run].status}"


def _check_repositories(world, ours, erases, before):
    tracker, remote = ours.tracker, world / "remote.git"
    tracker.verify()
    held = notes(ours.root)
    assert len(before - held) == erases, "an earlier write was lost"
    assert held == notes(remote, NOTES), "the remote and the clone differ"
    answers = [tracker.runs(), tracker.history(limit=1000)]
    tracker.store.discard_index()
    assert [tracker.runs(), tracker.history(limit=1000)] == answers, "the index was wrong"
    for folder in (ours.root, remote):
        assert (fsck := git(folder, *_FSCK)).returncode == 0, fsck.stdout + fsck.stderr
    assert not (locks := _locks(ours.root)), f"{locks} would stop the user's git"


def _locks(folder):
    found = (os.path.join(at, name) for at, _, names in os.walk(folder) for name in names)
    locks = (path for path in found if path.endswith((".lock", "packed-refs.new")))
    return [path for path in locks if not _ONLY_THE_USERS.search(path)]


def _let_a_minute_pass(world):
    """Or each trial would spend seconds in seeing that a lock of git's is abandoned."""
    for path in (*_locks(world), *world.glob("*/.git/rltrack/changing/*")):
        os.utime(path, ns=(0, os.stat(path).st_mtime_ns - 60 * 10**9))
