"""Keeping jobs in flight on an executor, and recording what comes back."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict

from rltrack.execution.child import Relay, relaying_signals
from rltrack.execution.executors import make_executor
from rltrack.execution.executors.interface import POLL_SECONDS, Executor, Submitted
from rltrack.execution.executors.job import FILES, Job, Result
from rltrack.execution.launch import Launch, StrPath, recorded_command
from rltrack.execution.shipping import jobs_folder, keep_out_of_git
from rltrack.records.notices import notify
from rltrack.records.refusals import BadInput, Refusal
from rltrack.store.disk import storage_faults
from rltrack.tracker.files import WorktreeFiles
from rltrack.tracker.live_run import OwnedRun, open_run
from rltrack.tracker.pins import spec_paths
from rltrack.tracker.run_inputs import RunPlan
from rltrack.tracker.sealing import NO_METRICS
from rltrack.tracker.tickets import post
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace

_FOLLOW_SECONDS = 5.0
_IN_A_JOB = re.compile(rf"(?:.*/)?[\w.-]+-\w{{8}}/{FILES}/")


class DispatchOptions(TypedDict, total=False):
    executor: str | None  # local (the default), ray or slurm.
    options: Mapping[str, str] | None  # The executor's own.
    jobs_dir: StrPath | None  # Where each job gets its folder.
    parallel: int | None  # Jobs in flight at once.
    cpus: int | None  # For each job,
    gpus: int | None
    timeout: float | None  # and its limit in seconds, in place of the recorded one.
    retries: int | None  # Further attempts when a job is killed or its worker lost. Default 2.


def path_in_job(location: str) -> str:
    """Where a checkpoint lay for the command that wrote it."""
    return _IN_A_JOB.sub("", location, count=1)


@dataclass(eq=False)
class Flight:
    """A job, through all its attempts. Once it has a result, that is recorded."""

    submitted: Submitted
    run: OwnedRun | None
    plan: RunPlan | None
    retries: int
    result: Result | None = None


class Dispatcher:
    """Making one checks the options and starts nothing. Use it inside `running()`."""

    def __init__(self, workspace: Workspace, options: DispatchOptions) -> None:
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        if unknown := given.keys() - DispatchOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        for key, least in {"parallel": 1, "cpus": 1, "gpus": 0, "retries": 0}.items():
            if type(given.get(key, least)) is not int or given.get(key, least) < least:
                raise BadInput(f"invalid_{key}", f"{key} is below {least}", "Give a whole number.")
        if not 0 < given.get("timeout", 1) < 1e9:
            raise BadInput("invalid_timeout", "the timeout is out of range", "Give it in seconds.")
        self._workspace, self.parallel = workspace, given.get("parallel")
        self._retries = given.get("retries", 2)
        self._resources = {key: given[key] for key in ("cpus", "gpus", "timeout") if key in given}
        self.name, folder = (
            given.get("executor", "local"),
            jobs_folder(workspace, given.get("jobs_dir")),
        )
        self.executor: Executor = make_executor(self.name, folder, given.get("options"))
        if self.name == "local":  # The others can tell only once they are running.
            self._fit()
        self.flights: list[Flight] = []
        self._relay, self._followed_at = Relay(), 0.0

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """A signal to stop takes effect once every job has stopped and is recorded."""
        with self.executor:
            self._fit()
            try:
                keep_out_of_git(self.executor.folder)
            except OSError as error:
                raise BadInput(
                    "file_write_failed",
                    f"cannot write in {self.executor.folder}: {error.strerror}",
                    "Give another --jobs-dir.",
                ) from None
            with relaying_signals() as self._relay:
                try:
                    yield
                finally:
                    self._stop()

    @property
    def is_interrupted(self) -> bool:
        return self._relay.interrupted_by is not None

    @property
    def has_room(self) -> bool:
        return not self.is_interrupted and len(self.flights) < (self.parallel or 1)

    def start(self, job: Job, run: OwnedRun | None = None, plan: RunPlan | None = None) -> Flight:
        """With `run`, the job is its open attempt, and `plan` is what a retry is opened with."""
        job = replace(job, **self._resources)
        self.flights.append(flight := Flight(self._submit(job, run), run, plan, self._retries))
        return flight

    def wait(self) -> list[Flight]:
        """Until some have ended. After a signal to stop, all are stopped, and returned."""
        while self.flights and not self.is_interrupted:
            if ended := [flight for flight in self.flights if self._has_ended(flight)]:
                self.flights = [flight for flight in self.flights if flight not in ended]
                return ended
            if time.monotonic() > self._followed_at + _FOLLOW_SECONDS:
                for flight in self.flights:
                    _take_points(flight)
                self._followed_at = time.monotonic()
            time.sleep(POLL_SECONDS)
        return self._stop()

    def location(self, path: str) -> str:
        """Of a file in a job's folder, as records hold it. Outside the checkout, from the jobs'."""
        within = WorktreeFiles(self._workspace.repository).relative(path)
        return within or os.path.relpath(path, self.executor.folder)

    def _fit(self) -> None:
        capacity = self.executor.capacity(Job("each job", [], **self._resources))
        self.parallel = self.parallel or capacity

    def _submit(self, job: Job, run: OwnedRun | None) -> Submitted:
        if run is None:
            return self.executor.submit(job)
        try:
            return self.executor.submit(
                replace(job, name=run.name, run=run.id, attempt=run.attempt)
            )
        except Refusal as refusal:
            run.end("stopped", f"its job could not be submitted ({refusal.code})")
            raise

    def _stop(self) -> list[Flight]:
        flights, self.flights = [each for each in self.flights if each.result is None], []
        self.executor.stop()
        for flight in flights:
            result = flight.submitted.wait()
            if result.status in ("stopped", "crashed"):
                result = replace(result, status="stopped", reason="its submitter was stopped")
            flight.result = self._record(flight, result)
        return flights

    def _has_ended(self, flight: Flight) -> bool:
        if (result := flight.submitted.poll()) is None:
            return False
        flight.result = result = self._record(flight, result)
        if result.status not in ("crashed", "stopped") or not flight.retries or self.is_interrupted:
            return True
        job, run = flight.submitted.job, flight.run
        notify(f"{job.name} {result.status} ({result.reason}), so it starts again")
        try:
            if run and flight.plan:
                flight.run = open_run(self._workspace, None, run.id, 0, for_retry(flight.plan))
        except Refusal as refusal:
            notify(f"{job.name} cannot start again: {refusal.message}")
            return True
        flight.submitted = self._submit(job, flight.run)
        flight.result, flight.retries = None, flight.retries - 1
        return False

    def _record(self, flight: Flight, result: Result) -> Result:
        if (run := flight.run) is not None:
            _take_points(flight)
            names = self._workspace.read(lambda view: _names_of_environment(view, run.id))
            for request in flight.submitted.requests():
                with storage_faults():
                    post(run.ticket, self._from_here(request, flight.submitted, names))
            try:
                result = _end(run, result)
            except Refusal as refusal:  # Someone else has ended it. The other jobs go on.
                return replace(result, status="failed", reason=refusal.message)
        flight.submitted.forget_reports()
        return result

    def _from_here(self, request: dict[str, Any], job: Submitted, names: Sequence[str]) -> Any:
        if request["kind"] == "checkpoint":
            given, digest, location = request["weights"]
            if location and os.path.lexists(path := os.path.join(job.files, location)):
                request["weights"] = given, digest, self.location(path)
        elif request.get("env") in names:
            del request["env"]  # It means the job's copy, whatever the checkout holds by now.
        else:
            request["copy"] = job.job.code
        return request


def as_recorded(workspace: Workspace, job: Job) -> dict[str, Any]:
    root, named_variables = workspace.repository.root, dict.fromkeys(job.variables, True)
    launch = Launch(
        job.arguments,
        root,
        job.variables,
        named_variables,
        job.timeout,
        job.grace,
        job.watch,
        job.step_column,
        False,
    )
    return {"evidence": "measured", "command": recorded_command(launch, root, job.checkpoints)}


def for_retry(plan: RunPlan) -> RunPlan:
    """A job's folder is new each time, so a retry logs anew from step 0."""
    return RunPlan(None, {}, {"command": plan.fields["command"]}, plan.code)


def _take_points(flight: Flight) -> None:
    if flight.run:
        for key, points in flight.submitted.new_points():
            flight.run.log_points(key, points)


def _end(run: OwnedRun, result: Result) -> Result:
    try:
        run.end(result.status, result.reason, result.exit_code)
    except Refusal as refusal:
        if refusal.code != "run_has_no_metrics":
            raise
        return _end(run, replace(result, status="failed", reason=NO_METRICS))
    return result


def _names_of_environment(view: View, run: str) -> list[str]:
    env = view.facts.get(str(view.facts.get(run).source("trained_on", "env")))
    return [env.body["name"], *spec_paths(view.checkout.declarations(env.id))]
