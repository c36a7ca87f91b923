"""Jobs on Slurm, through submitit. The nodes must see the jobs' folder, and no more."""

from __future__ import annotations

import contextlib
import math
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from typing import Any

from rltrack.execution.executors.interface import POLL_SECONDS, Executor, Probe, submission_failed
from rltrack.execution.executors.job import Job
from rltrack.execution.executors.worker import has_ended, working
from rltrack.records.refusals import BadInput

_QUEUED_BY_DEFAULT = 16
_LISTING_SECONDS = 5.0
_SPARE_MINUTES = 3  # submitit stops a job 90 s before Slurm's limit, and ours must come first.
_YEAR_MINUTES = 525_600
# Slurm's jobs outlive their submitter, so they run only while this file is there.
_END_LEASE = 'read -r line; rm -f -- "$1"'


class SlurmExecutor(Executor):
    """Its options are those of sbatch. `submitit=local` runs submitit's jobs without Slurm."""

    def __init__(self, folder: str, options: dict[str, str]) -> None:
        self._cluster = options.pop("submitit", "slurm")
        super().__init__(folder, {})
        for key, value in options.items():
            if not re.fullmatch(r"[a-z][a-z_-]*", key) or not value.isprintable():
                raise BadInput(
                    "invalid_executor_option",
                    f"{key}={value} is no option of sbatch",
                    "Give its long name without dashes, as in partition=gpu.",
                )
        if self._cluster not in ("slurm", "local"):
            raise BadInput(
                "invalid_executor_option", "submitit= is `slurm` or `local`", "Give one of those."
            )
        missing = [name for name in ("sbatch", "srun", "squeue") if not shutil.which(name)]
        if missing and self._cluster == "slurm":
            raise BadInput(
                "executor_unavailable",
                f"Slurm is not here: there is no {missing[0]} on PATH",
                "Run this on a login node, or use --executor local.",
            )
        self._options = {key.replace("-", "_"): value or True for key, value in options.items()}
        self._jobs: list[Any] = []
        self._lease: tuple[str, subprocess.Popen[bytes]] | None = None
        self._unlisted: dict[str, int] = {}  # For each job, how many listings in a row lacked it.
        self._listed_at = time.monotonic()

    def capacity(self, job: Job) -> int:
        return _QUEUED_BY_DEFAULT if self._cluster == "slurm" else 1

    def stop(self) -> None:
        if self._lease:
            self._lease[1].communicate()
            self._lease = None
        waiting = [job for job in self._jobs if not self._is_done(job)]
        if waiting and self._cluster == "slurm":  # Those that run see that the lease has ended.
            ids = [job.job_id for job in waiting]
            subprocess.run(["scancel", "--state=PENDING", *ids], capture_output=True)
        deadline = time.monotonic() + 60
        while (waiting := [job for job in waiting if not self._is_done(job)]) and (
            time.monotonic() < deadline
        ):
            time.sleep(POLL_SECONDS)
        for job in waiting:
            job.cancel(check=False)
        self._jobs = []

    def _start(self, job: Job, home: str) -> Probe:
        import submitit

        limit = job.timeout and math.ceil((job.timeout + job.grace) / 60) + _SPARE_MINUTES
        folder = os.path.join(home, "submitit")
        executor: submitit.Executor
        try:
            if self._cluster == "local":
                executor = submitit.LocalExecutor(folder)
                executor.update_parameters(timeout_min=limit or _YEAR_MINUTES)
            else:
                executor = submitit.SlurmExecutor(folder)
                executor.update_parameters(
                    job_name=os.path.basename(home),
                    time=limit,  # None leaves it to the partition; submitit's default is 5 minutes.
                    cpus_per_task=job.cpus,
                    gpus_per_node=job.gpus or None,
                    wckey=None,
                    # A retry is an attempt, which the submitter records.
                    additional_parameters={"no_requeue": True, **self._options},
                )
            with _outside_our_own_job():
                queued = executor.submit(_attend, home, self._held_lease())
        except submitit.core.utils.FailedJobError as error:
            raise submission_failed(job, " ".join(str(error).split())) from None
        self._jobs.append(queued)

        def probe() -> str | None:
            if queued in self._jobs and not self._is_done(queued):
                return None
            with contextlib.suppress(ValueError):
                self._jobs.remove(queued)
            return f"job {queued.job_id} ended without a result"

        return probe

    def _held_lease(self) -> str:
        if self._lease is None:
            descriptor, path = tempfile.mkstemp(prefix="lease-", dir=self.folder)
            os.close(descriptor)
            quiet, arguments = subprocess.DEVNULL, ["/bin/sh", "-c", _END_LEASE, "rltrack", path]
            holder = subprocess.Popen(
                arguments, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
            )
            self._lease = path, holder
        return self._lease[0]

    def _is_done(self, job: Any) -> bool:
        """submitit would ask sacct, which a cluster without accounting cannot answer."""
        if self._cluster == "local":
            return bool(job.done())
        if time.monotonic() > self._listed_at + _LISTING_SECONDS:
            asked = ["squeue", "--me", "--all", "--noheader", "--format=%i"]
            listed = subprocess.run(asked, capture_output=True, text=True)
            self._listed_at = time.monotonic()
            if listed.returncode == 0:
                gone = {each.job_id for each in self._jobs} - set(listed.stdout.split())
                self._unlisted = {each: self._unlisted.get(each, 0) + 1 for each in gone}
        # Twice, so that a shared file system has time to show the result.
        return bool(job.paths.result_pickle.exists()) or self._unlisted.get(job.job_id, 0) > 1


@contextlib.contextmanager
def _outside_our_own_job() -> Iterator[None]:
    """The variables of an allocation that we are in would bind the new job to it."""
    from submitit.helpers import clean_env

    kept = {n: v for n, v in os.environ.items() if n == "SLURM_CONF" or n.startswith("SBATCH_")}
    with clean_env():
        os.environ.update(kept)
        yield


def _attend(home: str, lease: str) -> None:
    """This is what Slurm runs."""
    if os.path.exists(lease):
        with working(home) as worker:
            while os.path.exists(lease) and not has_ended(worker, 1):
                pass
