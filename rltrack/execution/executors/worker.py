"""The process that runs one job. It needs the job's folder, and no repository."""

from __future__ import annotations

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping

from rltrack.execution.child import Relay, after_interruption, relaying_signals
from rltrack.execution.executors.job import (
    FILES,
    JOB,
    LOG,
    REPORTS,
    Job,
    Result,
    stamps,
    write_result,
)
from rltrack.execution.executors.staging import keep_outputs
from rltrack.records.refusals import Refusal
from rltrack.system import is_disk_fault, signal_group


def start_worker(
    home: str, variables: Mapping[str, str] | None = None, *, is_scratch: bool = False
) -> subprocess.Popen[bytes]:
    """It stops when its stdin closes, so it cannot outlive the caller.

    Nobody may then be left to tidy its folder, so it does: a scratch folder is removed.
    """
    with open(os.path.join(home, LOG), "ab") as log:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, home, *["scratch"] * is_scratch],
            cwd=home,
            env=os.environ | dict(variables or {}),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


@contextlib.contextmanager
def working(home: str, *, is_scratch: bool = False) -> Iterator[subprocess.Popen[bytes]]:
    worker = start_worker(home, is_scratch=is_scratch)
    try:
        yield worker
    finally:
        worker.communicate()


def ask_to_stop(worker: subprocess.Popen[bytes]) -> None:
    """Unlike closing its stdin, this says that the caller will read its folder."""
    if worker.stdin and worker.poll() is None:
        with contextlib.suppress(BrokenPipeError):
            os.write(worker.stdin.fileno(), b"\n")


def has_ended(worker: subprocess.Popen[bytes], seconds: float) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        worker.wait(seconds)
    return worker.returncode is not None


def cause_of_death(worker: subprocess.Popen[bytes]) -> str | None:
    if worker.poll() == os.EX_IOERR:
        return "it could not write in the job's folder; check the free space"
    return None if worker.returncode is None else f"exit status {worker.returncode}"


def job_variables(job: Job, root: str) -> dict[str, str]:
    threads = {"OMP_NUM_THREADS": str(job.cpus)} if job.cpus else {}
    variables = os.environ | threads | job.variables
    # The folder may lie in a checkout, which the job must not take for its own.
    variables["GIT_CEILING_DIRECTORIES"] = os.path.dirname(root)
    variables["PWD"] = os.path.normpath(os.path.join(root, job.folder))
    if job.gpus == 0:
        variables["CUDA_VISIBLE_DEVICES"] = ""
    ahead = [os.path.normpath(os.path.join(root, path)) for path in job.python_path]
    return _first_on_path(ahead, with_own_sources(variables, root))


def with_own_sources(variables: dict[str, str], root: str) -> dict[str, str]:
    """An editable install would import the checkout as it is now, in place of this copy."""
    if any(os.path.exists(os.path.join(root, name)) for name in ("pyproject.toml", "setup.py")):
        source = os.path.join(root, "src")
        return _first_on_path([source if os.path.isdir(source) else root], variables)
    return variables


def _first_on_path(folders: list[str], variables: dict[str, str]) -> dict[str, str]:
    paths = os.pathsep.join(filter(None, [*folders, variables.get("PYTHONPATH")]))
    return variables | {"PYTHONPATH": paths} if folders else variables


def _run(job: Job, home: str, relay: Relay) -> Result:
    from rltrack.execution.interpreter import find_interpreter, machine_of
    from rltrack.execution.launch import Launch
    from rltrack.execution.scoring import collect_scores
    from rltrack.execution.supervision import supervise
    from rltrack.execution.training import last_written, record_outputs
    from rltrack.tracker.joined_run import JoinedRun
    from rltrack.tracker.tickets import Ticket, post

    root = os.path.join(home, FILES)
    folder, variables = os.path.join(root, job.folder), job_variables(job, root)
    watch = [os.path.join(folder, path) for path in job.watch]
    launch = Launch(
        job.arguments,
        folder,
        variables,
        {},
        job.timeout,
        job.grace,
        watch,
        job.step_column,
        output_to_stderr=False,
        kills_leftovers=True,
    )
    told: dict[str, object] = {"RLTRACK_SEED": job.seed}
    told["RLTRACK_CHECKPOINT"] = job.checkpoint and os.path.join(root, job.checkpoint)
    began, scores = time.monotonic(), dict[str, list[float]]()
    if job.is_scorer:
        outcome, scores = collect_scores(launch, root, told, relay)
    else:
        ticket = Ticket(job.run, job.name, job.attempt, {}, os.path.join(home, REPORTS), root)
        machine = machine_of(find_interpreter(job.arguments, folder, variables), folder, variables)
        post(ticket, {"kind": "addendum", "machine": machine})
        outputs = (os.path.join(folder, path) for path in job.checkpoints)
        before, run = {path: last_written(path) for path in outputs}, JoinedRun(ticket)
        outcome = supervise(
            launch, ticket, relay, run.log_points, told=told | {"RLTRACK_RUN": job.run}
        )
        record_outputs(run, before)
    timed_out, seconds = outcome.exit.timed_out_after is not None, time.monotonic() - began
    return Result(outcome.status, outcome.reason, outcome.exit.code, timed_out, seconds, scores)


def _stop_when_told(line: int, relay: Relay, grace: float) -> None:
    select.select([line], [], [])
    relay.receive(signal.SIGTERM)
    time.sleep(grace)
    while True:  # The command may not have started yet.
        if leader := relay.leader:
            signal_group(leader, signal.SIGKILL)
        time.sleep(1)


def _is_closed(line: int) -> bool:
    while select.select([line], [], [], 0)[0]:
        if not os.read(line, 4096):
            return True
    return False


def main(home: str, is_scratch: bool) -> None:
    with open(path := os.path.join(home, JOB), "rb") as file:
        job = Job(**json.load(file))
    os.unlink(path)  # Its variables may hold secrets.
    line, staged = os.dup(0), stamps(os.path.join(home, FILES))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    after_interruption.set(lambda number: None)
    with relaying_signals() as relay:
        threading.Thread(target=_stop_when_told, args=(line, relay, job.grace), daemon=True).start()
        try:
            result = _run(job, home, relay)
        except Refusal as refusal:
            result = Result("failed", refusal.message)
        write_result(home, result)
    if _is_closed(line):
        if is_scratch:
            shutil.rmtree(home, ignore_errors=True)
        else:
            keep_outputs(home, job, staged)


if __name__ == "__main__":
    try:
        main(sys.argv[1], sys.argv[2:] == ["scratch"])
    except OSError as error:
        if not is_disk_fault(error):
            raise
        with contextlib.suppress(OSError):  # Its log is on the same disk.
            os.write(2, f"rltrack: cannot write: {error}\n".encode())
        sys.exit(os.EX_IOERR)
