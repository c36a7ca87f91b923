"""Jobs as processes on this machine."""

from __future__ import annotations

import os
import subprocess
from functools import cached_property

from rltrack.execution.executors.interface import Executor, Probe, lacks_devices
from rltrack.execution.executors.job import Job
from rltrack.execution.executors.worker import cause_of_death, start_worker


class LocalExecutor(Executor):
    def __init__(self, folder: str, options: dict[str, str]) -> None:
        super().__init__(folder, options)
        self._workers: dict[subprocess.Popen[bytes], list[str]] = {}  # With the GPUs of each.

    def capacity(self, job: Job) -> int:
        """One, unless the job says what it needs: two trainers may not fit in one GPU."""
        limits = [(os.cpu_count() or 1) // job.cpus] if job.cpus else []
        limits += [len(self._gpus) // job.gpus] if job.gpus else []
        if 0 in limits:
            raise lacks_devices(job, "this machine")
        return min(limits, default=1)

    def stop(self) -> None:
        for worker in self._workers:
            _hang_up(worker)
        for worker in self._workers:
            worker.wait()

    def _start(self, job: Job, home: str) -> Probe:
        for ended in [worker for worker in self._workers if worker.poll() is not None]:
            _hang_up(ended)
            del self._workers[ended]
        gpus, variables = [], {}
        if job.gpus:  # The least used, since more jobs than GPUs may be asked for.
            self.capacity(job)
            used = [gpu for held in self._workers.values() for gpu in held]
            gpus = sorted(self._gpus, key=used.count)[: job.gpus]
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
        self._workers[worker := start_worker(home, variables)] = gpus
        return lambda: cause_of_death(worker)

    @cached_property
    def _gpus(self) -> list[str]:
        if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
            return [gpu for gpu in visible.replace(",", " ").split() if gpu != "-1"]
        try:
            query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
            return subprocess.check_output(query, text=True, timeout=30).split()
        except (OSError, subprocess.SubprocessError):
            return []


def _hang_up(worker: subprocess.Popen[bytes]) -> None:
    if worker.stdin:
        worker.stdin.close()
