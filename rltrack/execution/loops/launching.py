"""Having the host serve a job's folder: in a process that stays, or through an executor."""

from __future__ import annotations

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time

from rltrack.execution.child import Exit
from rltrack.execution.dispatch import Dispatcher
from rltrack.execution.executors.interface import POLL_SECONDS
from rltrack.execution.executors.job import Job, Result
from rltrack.execution.executors.worker import job_variables
from rltrack.execution.loops import host
from rltrack.system import signal_group

_HOST = [sys.executable, "-u", "-P", "-m", host.__name__]
_IN_JOB = ".rltrack-job"


class Resident:
    """On this machine, one host serves every job, so that a trainer is imported only once."""

    def __init__(self, dispatcher: Dispatcher, code: str, cpus: int | None) -> None:
        self._dispatcher, self._code = dispatcher, code
        self._variables = job_variables(Job("host", _HOST, cpus=cpus, gpus=0), code)
        self._host: subprocess.Popen[bytes] | None = None

    def run(self, folder: str, seconds: float) -> Result:
        began = time.monotonic()
        self._host = process = self._host or subprocess.Popen(
            _HOST,
            cwd=self._code,
            env=self._variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(json.dumps(folder).encode() + b"\n")
        is_late = False
        while process.poll() is None and not is_late and not self._dispatcher.is_interrupted:
            if select.select([process.stdout], [], [], POLL_SECONDS)[0] and process.stdout.read(1):
                return Result("finished", None, seconds=time.monotonic() - began)
            is_late = time.monotonic() - began > seconds
        self.close()
        ended = Exit(process.returncode, seconds if is_late else None, None)
        return Result(ended.status, ended.reason, ended.code, is_late, time.monotonic() - began)

    def close(self) -> None:
        if self._host:
            with self._host:
                signal_group(self._host.pid, signal.SIGKILL)
        self._host = None


class Dispatched:
    """Each job gets a process of its own, wherever the executor puts it."""

    def __init__(self, dispatcher: Dispatcher, code: str) -> None:
        self._dispatcher, self._code = dispatcher, code

    def run(self, folder: str, seconds: float) -> Result:
        job = Job(
            os.path.basename(folder),
            [*_HOST, _IN_JOB],
            code=self._code,
            inputs={_IN_JOB: folder},
            timeout=seconds,
            grace=1.0,
        )
        flight = self._dispatcher.start(job)
        self._dispatcher.wait()
        submitted = flight.submitted
        made = [os.path.join(submitted.files, _IN_JOB, n) for n in (host.OUTPUT, host.ANSWERS)]
        for path in filter(os.path.lexists, [submitted.log, *made]):  # The receipt last.
            shutil.move(path, folder)
        shutil.rmtree(submitted.home, ignore_errors=True)
        assert flight.result
        return flight.result

    def close(self) -> None:
        """The dispatcher stops what is in flight."""
