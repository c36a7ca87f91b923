"""Running a trainer as a run, or as a further attempt of one."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack, cast

from rltrack.execution.child import relaying_signals
from rltrack.execution.interpreter import find_interpreter, machine_of, require_program
from rltrack.execution.launch import LaunchOptions, StrPath, listed, recorded_command, take_launch
from rltrack.execution.supervision import supervise
from rltrack.records.notices import notify
from rltrack.records.refusals import Refusal
from rltrack.tracker.live_run import Run, open_run
from rltrack.tracker.local import remember
from rltrack.tracker.references import Reference
from rltrack.tracker.run_inputs import RunOptions, measured, plan_run
from rltrack.tracker.runs import Finished
from rltrack.tracker.sealing import NO_METRICS
from rltrack.tracker.workspace import Workspace


class ExecOptions(RunOptions, LaunchOptions, total=False):
    checkpoints: Sequence[StrPath] | StrPath  # What the command writes, to record when it ends.
    python: StrPath | None  # The interpreter that the receipt describes, if it cannot be told.


@dataclass
class Executed(Finished):
    attempt: int
    reason: str | None
    exit_code: int | None  # Minus the number of the signal, if one ended the command.
    timed_out: bool


def exec_run(
    workspace: Workspace,
    command: Sequence[StrPath],
    name: str | None = None,
    *,
    resume: Reference | None = None,
    from_step: int | None = None,
    dry_run: bool = False,
    **options: Unpack[ExecOptions],
) -> Executed:
    """Run a command as a run, and wait for it. A command that fails is a result, not a refusal."""
    given: dict[str, Any] = dict(options)
    launch = take_launch(workspace, command, given)
    outputs = [workspace.locate(path) for path in listed(given.pop("checkpoints", None))]
    if chosen := given.pop("python", None):
        python: str | None = require_program(os.fspath(chosen), launch.folder, launch.variables)
    else:
        python = find_interpreter(launch.arguments, launch.folder, launch.variables)
    plan = measured(
        plan_run(workspace, cast(RunOptions, given)),
        machine_of(python, launch.folder, launch.variables),
        recorded_command(launch, workspace.repository.root, outputs),
    )
    written_before = {path: last_written(path) for path in outputs}
    with workspace.dry_run() if dry_run else contextlib.nullcontext():
        run = open_run(workspace, name, resume, from_step, plan)
    if dry_run:
        return Executed(run.id, False, run.name, "not_started", run.attempt, None, None, False)
    remember(workspace.repository, interpreter_slot(run.id, run.attempt), "", lambda: python)
    told: dict[str, object] = {"RLTRACK_RUN": run.id, "RLTRACK_SEED": run.seed}
    told["RLTRACK_FROM_STEP"] = None if resume is None else run.next_step
    with relaying_signals() as relay:
        try:
            status, reason, ended = supervise(
                launch, run.ticket, relay, run.log_points, told=told, on_poll=run.record_requests
            )
        except Refusal as refusal:
            run.end("failed", f"its command could not be started ({refusal.code})")
            raise
        record_outputs(run, written_before)
        try:
            created = run.end(status, reason, ended.code).created
        except Refusal as refusal:
            if refusal.code != "run_has_no_metrics":
                raise
            status, reason = "failed", NO_METRICS
            created = run.end(status, reason, ended.code).created
    timed_out = ended.timed_out_after is not None
    return Executed(run.id, created, run.name, status, run.attempt, reason, ended.code, timed_out)


def interpreter_slot(run: str, attempt: int) -> str:
    """The path stays in this clone: a record must never say what to run."""
    return f"interpreter {run} {attempt}"


def last_written(path: str) -> int | None:
    below = [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names]
    return max((os.stat(p).st_ctime_ns for p in below or [path] if os.path.isfile(p)), default=None)


def record_outputs(run: Run, written_before: dict[str, int | None]) -> None:
    """A file that the command did not touch is an earlier run's."""
    for path, before in written_before.items():
        try:
            if last_written(path) in (None, before):
                notify(f"the command did not write {path}, so it is not recorded as a checkpoint")
            else:
                run.checkpoint(path)
        except Refusal as refusal:
            notify(f"{path} was not recorded as a checkpoint: {refusal.message}")
