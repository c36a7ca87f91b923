"""Strike an operation with a fault, then check what is left. Linux and a C compiler only.

A fault is one of:
  kill-all     Python and every git that it started die together. A remote's end of a push lives.
  kill-python  Python dies, and its gits run on.
  kill-one     The process that was about to write dies, as under the out-of-memory killer.
  full         From then on, whatever needs room fails with ENOSPC.
  read-only    From then on, every change fails with EROFS, even for root.
  clock        The clock jumps back 400 days.
"""

import contextlib
import ctypes
import gc
import importlib
import logging
import mmap
import os
import pickle
import pkgutil
import random
import shutil
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

from faults.workloads import SECRET, WORKLOADS, build
from lineages import Programme
from team import holds

import rltrack
import rltrack.tracker
from rltrack.records.models.base import KINDS
from rltrack.tracker.results import as_json

FAULTS = ("kill-all", "kill-python", "kill-one", "full", "read-only", "clock")  # As in steps.c.
STORE = "refs/rltrack/store"
_BECOME_SUBREAPER = 36
_PATIENCE_SECONDS = 120


class Plan(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_long) for name in ("fault", "at", "count", "struck", "leader", "a", "b")),
        *((name, ctypes.c_char * 1024) for name in ("root", "where")),
    ]


def preloading(folder):
    """The environment in which a `Bench` must be started."""
    library, source = folder / "steps.so", Path(__file__).with_name("steps.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    (folder / "gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    return os.environ | {
        "LD_PRELOAD": str(library),
        "PYTHONPATH": str(source.parents[1]),
        "GIT_CONFIG_GLOBAL": str(folder / "gitconfig"),
        "OPENBLAS_NUM_THREADS": "1",
    }


class Bench:
    """It imports everything once, and forks for each trial and each check."""

    def __init__(self, folder):
        self.world, self.saved, self.answer = folder / "world", folder / "saved", folder / "answer"
        self.plan_path = folder / "plan"
        self.plan_path.write_bytes(bytes(ctypes.sizeof(Plan)))
        with self.plan_path.open("r+b") as file:
            self.plan = Plan.from_buffer(mmap.mmap(file.fileno(), 0))
        ctypes.CDLL(None).prctl(_BECOME_SUBREAPER, 1)  # So that orphaned gits can be waited for.
        logging.disable()
        for module in pkgutil.iter_modules(rltrack.tracker.__path__, "rltrack.tracker."):
            importlib.import_module(module.name)
        for name in ("numpy", "rltrack.metrics.segment", "rltrack.records.models.envelope"):
            importlib.import_module(name)
        for model in KINDS.values():
            model.model_rebuild()
        gc.freeze()
        assert (failure := self._forked(lambda: build(self.world) and None)) is None, failure
        shutil.copytree(self.world, self.saved)
        self._rehearsals = {}

    def steps(self, workload):
        return self._rehearse(workload)[0]

    def at_step(self, workload, fault, step):
        """What went wrong, if anything."""
        return self._trial(workload, fault, step, None)

    def at_random(self, workload, fault, rng):
        return self._trial(workload, fault, 0, rng.uniform(0, self._rehearse(workload)[1]))

    def _rehearse(self, workload):
        """Without a fault: its steps, its seconds, and how many notes each of its commits has."""
        if workload not in self._rehearsals:
            self._reset(0, 0)
            ours = Programme(self.world / "ours")
            before, began = ours.git("rev-parse", STORE), time.monotonic()
            outcome = self._forked(lambda: self._struck(workload))
            assert outcome == "acknowledged", outcome
            seconds = time.monotonic() - began
            commits = [before, *ours.git("rev-list", STORE, f"^{before}").split()]
            sizes = {len(notes(ours, commit)) for commit in commits if notes(ours, commit)}
            self._rehearsals[workload] = self.plan.count, seconds, sizes, len(notes(ours))
        return self._rehearsals[workload]

    def _trial(self, workload, fault, step, delay):
        *_, sizes, final_size = self._rehearse(workload)
        self._reset(FAULTS.index(fault) + 1, step)
        before = notes(Programme(self.world / "ours"))
        outcome = self._forked(lambda: self._struck(workload), delay)
        expected = {"acknowledged"} | ({"killed"} if fault.startswith("kill") else set())
        if fault in ("kill-one", "full", "read-only"):
            expected.add("refused")
        if outcome in expected:
            # A run that ends on a full disk says that its end waits for the next writer.
            is_whole = outcome == "acknowledged" and workload != "train"
            allowed = {final_size} if is_whole else sizes
            outcome = self._forked(lambda: check(self.world, workload, before, allowed))
        where = self.plan.where.decode().replace(str(self.world), "") or f"{delay or 0:.3f} s"
        return outcome and f"{workload}, {fault}, step {step} ({where}): {outcome}"

    def _reset(self, fault, step):
        shutil.rmtree(self.world)
        subprocess.run(["cp", "-a", self.saved, self.world], check=True)
        self.plan.__init__(fault, step, 0, 0, 0, 0, 0, bytes(self.world), b"")

    def _struck(self, workload):
        self.plan.leader = os.getpid()
        os.environ["FAULT_PLAN"] = str(self.plan_path)
        ctypes.CDLL(None).arm()
        ours = Programme(self.world / "ours")
        ours.write = lambda path, content: _untouched_write(self.plan, ours, path, content)
        try:
            WORKLOADS[workload](ours)
            outcome = "acknowledged"
        except rltrack.Refusal:
            outcome = "refused"
        ours.tracker.store.close()
        if self.plan.struck and FAULTS[self.plan.fault - 1] in ("full", "read-only"):
            assert rltrack.open(ours.root).runs(), "the runs must be listed while the fault lasts"
        return outcome

    def _forked(self, action, kill_after=None):
        """Its result or traceback, or `killed`; once all that it started has ended."""
        self.answer.unlink(missing_ok=True)
        if (child := os.fork()) == 0:
            try:
                signal.alarm(_PATIENCE_SECONDS)
                result = action()
            except BaseException as error:  # noqa: BLE001  It is the report.
                frames = traceback.extract_tb(error.__traceback__)[-4:]
                result = f"{error!r:.400} in {' > '.join(f'{f.name}:{f.lineno}' for f in frames)}"
            self.answer.with_suffix(".new").write_bytes(pickle.dumps(result))
            self.answer.with_suffix(".new").rename(self.answer)
            os._exit(0)
        if kill_after is not None:
            time.sleep(kill_after)
            self.plan.struck = 1
            os.kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with contextlib.suppress(ChildProcessError):
            while os.wait():
                pass
        if self.answer.exists():
            return pickle.loads(self.answer.read_bytes())
        return "killed" if status == -signal.SIGKILL else f"it ended with status {status}"


def _untouched_write(plan, project, path, content):
    """The workload's own files are not under test."""
    root, plan.root = plan.root, b"/nowhere"
    try:
        return Programme.write(project, path, content)
    finally:
        plan.root = root


def notes(project, commit=STORE):
    return set(project.git("ls-tree", "-r", "--object-only", commit, check=False).split())


def check(world, workload, before, allowed_sizes):
    ours, remote = Programme(world / "ours"), Programme(world / "remote.git")
    left = notes(ours)
    _let_a_minute_pass(world)
    if workload != "purge":  # Which rewrites the history that the sizes come from.
        assert before <= left, "an acknowledged write was lost"
        assert len(left) in allowed_sizes, f"half written: {len(left)} notes, not {allowed_sizes}"
    try:
        WORKLOADS[workload](ours)
    except rltrack.Refusal as refusal:
        assert refusal.code in _ALREADY_DONE and left != before, refusal
    tracker = ours.tracker
    if workload == "init":
        ours = Programme(world / "fresh")
        tracker = ours.tracker
        assert tracker.doctor(check=True)
    tracker.create_run("next", env="grid")
    tracker.sync()
    tracker.verify()
    assert notes(ours) == notes(remote, "refs/notes/rltrack")
    assert tracker.approval("q1").spent == (workload == "promote")
    if workload == "purge":
        assert not holds(ours, SECRET), "purged content is still there"
        assert len(before - notes(ours)) <= 2, "the purge took more than the run and its snapshot"
    running = {run.name for run in tracker.runs() if run.status == "running"}
    assert not running & {"live", "batched", "imported"}, "a dead process's run is still running"
    answers = as_json([tracker.runs(), tracker.history(limit=1000)])
    tracker.store.discard_index()
    assert as_json([tracker.runs(), tracker.history(limit=1000)]) == answers, "the index was wrong"
    for repository in (ours, remote):
        repository.git("fsck", "--strict")
    ours.git("fetch", "-q")  # No lock of ours stands in the way of the user's git.
    ours.git("pack-refs", "--all")


def _let_a_minute_pass(world):
    """Or each trial would spend seconds in seeing that a lock of git's is abandoned."""
    for pattern in ("*/.git/**/*.lock", "*/.git/packed-refs.new", "*/.git/rltrack/changing/*"):
        for path in world.glob(pattern):
            os.utime(path, ns=(0, path.stat().st_mtime_ns - 60 * 10**9))


_ALREADY_DONE = ("name_taken", "already_promoted", "not_found", "run_not_active", "not_retracted")


def main(folder, share, moments, faults, workloads):
    """Try that share of all steps, and that many random moments. Print each failure."""
    bench, rng, trials, failures = Bench(folder), random.Random(0), 0, 0
    planned = [
        (bench.at_step, workload, fault, step)
        for workload in workloads
        for fault in faults
        for step in range(1, bench.steps(workload) + 1)
        if rng.random() < share
    ]
    for _ in range(moments):
        planned.append((bench.at_random, rng.choice(workloads), rng.choice(FAULTS[:2]), rng))
    for trial, *arguments in planned:
        trials += 1
        if failure := trial(*arguments):
            failures += 1
            print(failure, flush=True)
    print(f"{trials} trials, {failures} failures")
    return bool(failures)


if __name__ == "__main__":
    folder, share, moments, faults, workloads = sys.argv[1:]
    sys.exit(main(Path(folder), float(share), int(moments), faults.split(), workloads.split()))
