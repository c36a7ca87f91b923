"""Runs one operation under a fault, in a forked process. Linux and a C compiler only."""

import contextlib
import ctypes
import gc
import importlib
import json
import logging
import mmap
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
import traceback
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from faults.checks import Expected, check, names_the_disk, notes
from faults.clone import Clone, build
from faults.saved_folder import SavedFolder
from faults.strikes import FAULTS, Strike, changes
from faults.workloads import WORKLOADS

import rltrack
from rltrack.records.models.base import KINDS

_SHIM = ctypes.CDLL(None)  # With the C library.
_BECOME_SUBREAPER = 36
_PATIENCE_SECONDS = 300
_REAL = "real"  # The fault is the file system's own.
_OUTCOMES = {
    "kill-all": ("acknowledged", "killed"),
    "kill-python": ("acknowledged", "killed"),
    "clock": ("acknowledged",),
}


class Plan(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_long) for name in ("fault", "countdown", "struck", "leader", "length")),
        *((name, ctypes.c_char * 512) for name in ("root", "target")),
        ("trail", ctypes.c_ubyte * (1 << 20)),
    ]


class Result(NamedTuple):
    was_struck: bool
    was_checked: bool = False
    failure: str | None = None


def preloading(folder):
    """The environment in which a `Bench` must be started."""
    library, source = folder / "steps.so", Path(__file__).with_name("steps.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    (folder / "template/hooks").mkdir(parents=True)
    (folder / "gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    return os.environ | {
        "LD_PRELOAD": str(library),
        "PYTHONPATH": str(source.parents[1]),
        "GIT_CONFIG_GLOBAL": str(folder / "gitconfig"),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_TEMPLATE_DIR": str(folder / "template"),
        "OPENBLAS_NUM_THREADS": "1",
    }


class Bench:
    """It builds and imports everything once, and forks for each trial and each check."""

    def __init__(self, folder):
        self.world, self._answer = folder / "world", folder / "answer"
        self._plan_path, self._promises = folder / "plan", folder / "promises"
        self._plan_path.write_bytes(bytes(ctypes.sizeof(Plan)))
        with self._plan_path.open("r+b") as file:
            self._plan = Plan.from_buffer(mmap.mmap(file.fileno(), 0))
        _SHIM.prctl(_BECOME_SUBREAPER, 1)  # So that orphaned gits can be waited for.
        self._warnings = []
        logging.getLogger("rltrack").addFilter(self._warnings.append)
        build(self.world)
        gc.collect()  # Which ends the gits of its trackers.
        self._built = SavedFolder(self.world)
        for model in KINDS.values():
            model.model_rebuild()

    def rehearse(self, name):
        """Make this the workload of the trials to come, and return its trail without a fault."""
        self._workload, self._checked = WORKLOADS[name], set()
        self._built.restore()
        failure = self._forked(lambda: self._workload.prepare(Clone(self.world / "ours")))
        assert failure is None, f"{name}: {failure}"
        self._prepared, before = SavedFolder(self.world), notes(self.world / "ours")
        self._reset(Strike("kill-all"))
        self._forked(self._act)  # For its imports, which no random moment should fall among.
        self._reset(Strike("kill-all"))
        began = time.monotonic()
        outcome = self._forked(self._act)
        self.seconds, trail = time.monotonic() - began, self._trail()
        assert outcome == "acknowledged", f"{name}: {outcome}"
        self._expected = Expected.after_rehearsal(self.world, before)
        assert (failure := self._check(outcome, False)) is None, f"{name}: {failure}"
        gc.freeze()
        return trail

    def trial(self, strike, delay=None):
        """With a `delay`, Python is killed after that many seconds."""
        outcome = self._run(strike, delay)
        if outcome == "acknowledged" and (delay is not None or not self._plan.struck):
            return Result(False)
        if outcome not in _OUTCOMES.get(strike.fault, ("acknowledged", "refused")):
            return Result(True, failure=outcome)
        state = (self._files_left(), outcome == "acknowledged", len(self._promised()))
        # The trail cannot tell how far a change had come at a random moment, or what time it is.
        if state in self._checked and delay is None and strike.fault != "clock":
            return Result(True)
        self._checked.add(state)
        return Result(True, True, self._check(outcome, len(self._checked) % 2, strike))

    def trial_on_a_real_disk(self, free_pages):
        """`world` must be a tmpfs of its own. It is made read-only if `free_pages` is None."""
        self._reset(Strike(_REAL))
        self._plan.struck, disk = 1, shutil.disk_usage(self.world)
        self._remount(
            "ro" if free_pages is None else f"size={disk.used + free_pages * mmap.PAGESIZE}"
        )
        outcome = self._forked(self._act)
        self._remount(f"rw,size={disk.total}")
        is_orderly = outcome in ("acknowledged", "refused")
        return outcome, self._check(outcome, (free_pages or 0) % 2) if is_orderly else outcome

    def _remount(self, options):
        subprocess.run(["mount", "-o", f"remount,{options}", self.world], check=True)

    def _files_left(self):
        """Equal after trials that made the same changes to the same files, but for random names.

        Of git's temporary files, which nothing reads again, only the names count.
        """
        made = defaultdict(tuple)
        for _, call, path in (event.split(" ", 2) for event in changes(self._trail())):
            made[path] += (call,)
        left, name = Counter(), ctypes.create_string_buffer(4096)
        for path, size in self._prepared.differences().items():
            _SHIM.generalise(os.fsencode(path).removeprefix(self._plan.root), name)
            general = name.value.decode()
            left[general, *(() if "/tmp" in general else (size and True, made[general]))] += 1
        return frozenset(left.items())

    def _reset(self, strike):
        self._prepared.restore()
        self._promises.write_bytes(b"")
        plan, self._fault = self._plan, strike.fault
        plan.fault, plan.countdown = (_REAL, *FAULTS).index(strike.fault), strike.nth
        plan.root, plan.target = b"%b/" % self.world, f"{strike.event}\n".encode()
        ctypes.memset(plan.trail, 0, min(plan.length, len(plan.trail)))
        plan.struck = plan.length = 0

    def _run(self, strike, delay=None):
        self._reset(strike)
        return self._forked(self._act, delay)

    def _trail(self):
        text = ctypes.string_at(self._plan.trail, min(self._plan.length, len(self._plan.trail)))
        return text.replace(b"\0", b"").decode().splitlines()

    def _arm(self):
        self._plan.leader = os.getpid()
        os.environ["FAULT_PLAN"] = str(self._plan_path)
        _SHIM.arm(b"python")

    def _act(self):
        self._warnings.clear()
        ours = Clone(self.world / "ours")
        ours.promise = self._promise
        self._arm()
        try:
            self._workload.act(ours)
            outcome = "refused" if self._has_said_so() else "acknowledged"
        except rltrack.Refusal as refusal:
            is_clear = not self._is_disk_bad() or names_the_disk(refusal)
            outcome = "refused" if is_clear else f"it does not name the cause: {refusal}"
        ours.exit()
        if self._is_disk_bad():
            is_listed = ours.tracker.runs() or ours.count("retraction")
            assert is_listed, "the runs must be listed while the fault lasts"
            ours.close()
        return outcome

    def _is_disk_bad(self):
        return self._plan.struck and self._fault in ("full", "read-only", _REAL)

    def _has_said_so(self):
        """A run does not raise on a bad disk: it warns that what it was given is not safe yet."""
        return self._plan.struck and self._warnings and self._workload.may_defer

    def _promise(self, *what):
        if not self._has_said_so():
            with self._promises.open("a") as file:
                file.write(json.dumps(what) + "\n")

    def _promised(self):
        return list(map(json.loads, self._promises.read_text().splitlines()))

    def _check(self, outcome, repeats_first, strike=None):
        def action():
            if strike and strike.fault == "clock":
                self._arm()
            else:
                del os.environ["LD_PRELOAD"]
            given = (self._expected, outcome == "acknowledged", self._promised(), repeats_first)
            check(self.world, self._workload, *given, strike)

        return self._forked(action)

    def _forked(self, action, kill_after=None):
        """Its result or traceback, or `killed`; once all that it started has ended."""
        self._answer.unlink(missing_ok=True)
        known = set(sys.modules)
        if (child := os.fork()) == 0:
            try:
                signal.alarm(_PATIENCE_SECONDS)
                gc.disable()
                result = action()
            except BaseException as error:  # noqa: BLE001  It is the report.
                frames = traceback.extract_tb(error.__traceback__)[-6:]
                result = f"{error!r:.600} in {' > '.join(f'{f.name}:{f.lineno}' for f in frames)}"
            imported = [name for name in sys.modules if name not in known]
            self._answer.with_suffix(".new").write_bytes(pickle.dumps((result, imported)))
            self._answer.with_suffix(".new").rename(self._answer)
            os._exit(0)
        if kill_after is not None:
            time.sleep(kill_after)
            self._plan.struck = 1
            os.kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with contextlib.suppress(ChildProcessError):
            while os.wait():
                pass
        if self._answer.exists():
            result, imported = pickle.loads(self._answer.read_bytes())
            for name in imported:  # So that no later child has to.
                importlib.import_module(name)
            return result
        return "killed" if status == -signal.SIGKILL else f"it ended with status {status}"
