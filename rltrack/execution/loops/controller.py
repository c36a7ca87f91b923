"""Running a loop. The controller remembers nothing that it could not read again from the store."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypedDict, Unpack

from rltrack.execution.dispatch import Dispatcher
from rltrack.execution.executors.job import Job
from rltrack.execution.interpreter import require_program
from rltrack.execution.launch import StrPath, require_no_transaction
from rltrack.execution.loops.jobs import Jobs, restored
from rltrack.execution.loops.launching import Dispatched, Resident
from rltrack.execution.shipping import shipping
from rltrack.records.notices import notify
from rltrack.records.record import Record
from rltrack.records.refusals import BadInput, Refusal
from rltrack.rules.budget import Budget
from rltrack.rules.stops import Stop, far_enough, out_of_patience
from rltrack.tracker.budgets import change_budget
from rltrack.tracker.consent import StoredCommands, require_consent
from rltrack.tracker.documents import Document
from rltrack.tracker.files import read_document_bytes
from rltrack.tracker.loop_journal import Journal
from rltrack.tracker.loop_lease import leased
from rltrack.tracker.loop_plans import plan_loop
from rltrack.tracker.loop_progress import Attempt
from rltrack.tracker.loop_status import LoopStatus, is_elsewhere, loop_status
from rltrack.tracker.receipts import this_machine
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.view import View
from rltrack.tracker.vouching import Vouching
from rltrack.tracker.workspace import Workspace

_REJECTIONS = (
    *("no_statistical_improvement", "gap_rejected", "pass_criteria_unmet", "evidence_retracted"),
    *("incumbent_is_candidate", "already_promoted", "insufficient_samples", "unmatched_seeds"),
    *("no_candidate_evidence", "record_retracted", "contamination_refused"),
)
_STOPS = {
    **dict.fromkeys(("budget_exceeded", "approval_revoked"), "budget_spent"),
    **dict.fromkeys(("stale_ancestry", "stale_results", "parent_void"), "stale_ancestry"),
}
# After these the loop is likely to go on, and a confirmation would wear its benchmark for nothing.
_UNCONFIRMED = ("stale_ancestry", "trainer_failed")


class LoopOptions(TypedDict, total=False):
    executor: str | None  # local (the default), ray or slurm.
    options: Mapping[str, str] | None  # The executor's own.
    jobs_dir: StrPath | None
    on_attempt: Callable[[Attempt], object] | None  # Called as each attempt ends.


def run_loop(
    workspace: Workspace,
    spec: Document,
    *,
    name: str | None = None,
    seed: int | None = None,
    approval: str | None = None,
    dry_run: bool = False,
    **options: Unpack[LoopOptions],
) -> LoopStatus:
    """Record a loop, and run it until it stops. The keywords replace the spec's own values."""
    require_no_transaction(workspace)
    overrides = {"name": name, "seed": seed, "approval": approval}
    approval, add = plan_loop(workspace, spec, overrides, restored)

    def operation(view: View, budget: Budget) -> Record:
        loop = add(view, budget)
        _require_trainer(workspace, loop.body, _dispatcher(workspace, loop, options))
        return loop

    if dry_run:
        with workspace.dry_run():
            return loop_status(workspace, change_budget(workspace, approval, operation).id)
    return resume_loop(workspace, change_budget(workspace, approval, operation).id, **options)


def resume_loop(
    workspace: Workspace,
    loop: Reference,
    *,
    retry: bool = False,
    take_over: bool = False,
    yes: bool = False,
    **options: Unpack[LoopOptions],
) -> LoopStatus:
    """Carry on from the last recorded step. A loop whose reason to stop still holds does nothing.

    `retry` forgives the failures and rejections so far. `take_over` says that the clone which was
    running the loop has stopped.
    """
    require_no_transaction(workspace)
    record = workspace.read(lambda view: view.facts.get(resolve(view, loop, "loop")))
    trainer, inputs = record.body["trainer"], record.body["inputs"]
    lines = [trainer if isinstance(trainer, str) else shlex.join(trainer)]
    lines += [f"with {record.body['config']}", *(f"and a copy of {path}" for path in inputs)]
    stored = StoredCommands(record.id, f"loop {record.body['name']}", lines)
    require_consent(workspace.repository, [stored], yes=yes)
    dispatcher = _dispatcher(workspace, record, options)
    with leased(workspace.repository, record):
        journal = Journal(Vouching(workspace.repository.root), record)
        journal.catch_up()
        if not take_over and workspace.read(lambda view: is_elsewhere(view, journal.progress)):
            raise Refusal(
                "loop_held",
                f"another clone was running {record.body['name']} at its last step",
                "Run `rltrack sync`. If that controller is gone, resume with --take-over.",
            )
        with dispatcher.running(), contextlib.ExitStack() as stack:
            _Controller(journal, dispatcher, stack, options.get("on_attempt")).run(retry)
    return loop_status(workspace, record.id)


def _dispatcher(workspace: Workspace, loop: Record, options: LoopOptions) -> Dispatcher:
    given: Any = {key: value for key, value in options.items() if key != "on_attempt"}
    resources = {"cpus": loop.body["cpus"], "gpus": loop.body["gpus"]}
    # Each launch needs a reservation of its own, so the dispatcher must not retry.
    return Dispatcher(workspace, given | resources | {"retries": 0})


def _require_trainer(workspace: Workspace, loop: dict[str, Any], dispatcher: Dispatcher) -> None:
    trainer, root = restored(loop["trainer"]), workspace.repository.root
    file, _, name = trainer.partition(":") if isinstance(trainer, str) else ("", "", "")
    files = [*loop["inputs"], *[file] * file.endswith(".py")]
    if dispatcher.name == "local":
        dispatcher.executor.capacity(Job("each job", [], cpus=loop["cpus"], gpus=loop["gpus"]))
        if isinstance(trainer, list):
            require_program(trainer[0], root, os.environ)
    for path in (path for path in files if not os.path.exists(os.path.join(root, path))):
        hint = "Give its path from the repository's root."
        raise BadInput("file_read_failed", f"{path} does not exist", hint)
    # A slip here would cost a whole reservation, and the loop's name.
    if file.endswith(".py"):
        source = read_document_bytes(os.path.join(root, file)).decode(errors="replace")
        if not re.search(rf"\b{name}\b|\bimport \*", source):
            raise BadInput("invalid_loop_trainer", f"{file} has no {name}", "Correct `trainer`.")


class _Controller:
    def __init__(
        self,
        journal: Journal,
        dispatcher: Dispatcher,
        stack: contextlib.ExitStack,
        on_attempt: Callable[[Attempt], object] | None,
    ) -> None:
        self._journal, self._progress, self._jobs = journal, journal.progress, Jobs(journal)
        self._dispatcher, self._stack, self._on_attempt = dispatcher, stack, on_attempt
        self._launcher: Resident | Dispatched | None = None

    def run(self, retry: bool) -> None:
        journal, progress = self._journal, self._progress
        if progress.job:
            with self._telling():
                self._jobs.finish(None)
        is_unconfirmed = progress.confirmation and progress.confirmation.body["status"] == "failed"
        if retry and (progress.setbacks or is_unconfirmed):
            journal.record("retry", "finished")
            journal.catch_up()
        stop = None
        while stop is None:
            if self._dispatcher.is_interrupted:
                return
            with self._telling():
                stop = self._reason_to_stop() or self._step()
        if not progress.stop or progress.stop.body["code"] != stop.reason:
            stop = self._stale() or stop
            journal.stop(stop)
            journal.catch_up()
        is_due = (
            journal.final and not progress.confirmation and progress.attempts[0].outcome == "root"
        )
        if is_due and stop.reason not in _UNCONFIRMED and not self._dispatcher.is_interrupted:
            try:
                self._run_job("confirm")
            except Refusal as refusal:
                if progress.job or refusal.retryable:
                    raise
                notify(f"there is no confirmation yet: {refusal.message}")

    @contextlib.contextmanager
    def _telling(self) -> Iterator[None]:
        attempt = self._progress.current
        yield
        self._journal.catch_up()
        last = self._progress.attempts[-1]
        if self._on_attempt and last.number == attempt.number and last.outcome != "open":
            self._on_attempt(last)

    def _reason_to_stop(self) -> Stop | None:
        progress, stops = self._progress, self._journal.loop.body["stop"]
        if stop := out_of_patience(stops, progress.setbacks):
            return stop
        score, last = progress.incumbent.held_out_score, progress.attempts[-1]
        if score is None or last.outcome == "open":
            return None
        direction = self._journal.rulebook.held_out["direction"]
        return far_enough(stops, direction, score, progress.gaps, last.number)

    def _step(self) -> Stop | None:
        phase = self._progress.current.next_phase
        try:
            if phase == "promote":
                self._journal.promote()
            else:
                self._run_job(phase)
        except Refusal as refusal:
            if self._progress.job or refusal.retryable:
                raise
            if refusal.code in _STOPS:
                return Stop(_STOPS[refusal.code], refusal.message)
            if stale := self._stale():
                return stale
            if refusal.code not in (_REJECTIONS if phase == "promote" else ("output_changed",)):
                raise
            status = "rejected" if phase == "promote" else "failed"
            self._journal.record(phase, status, code=refusal.code, message=refusal.message)
        return None

    def _stale(self) -> Stop | None:
        try:
            self._journal.workspace.write(self._journal.require_standing)
        except Refusal as refusal:
            if refusal.code != "stale_ancestry":
                raise
            return Stop(refusal.code, refusal.message)
        return None

    def _run_job(self, phase: str) -> None:
        self._launcher = self._launcher or self._ship()
        result = self._jobs.run(phase, self._launcher)
        self._jobs.finish(None if self._dispatcher.is_interrupted else result)

    def _ship(self) -> Resident | Dispatched:
        """Every job of this controller runs the code as it is now."""
        journal, jobs, loop = self._journal, self._jobs, self._journal.loop.body
        journal.workspace.read(lambda view: journal.require_standing(view, with_ancestry=False))
        wanted = filter(None, [journal.env.id, *(j.id for j in journal.judges), journal.final])
        versions = journal.workspace.read(lambda v: [i for i in wanted if not v.checkout.drift(i)])
        shipment = self._stack.enter_context(shipping(journal.workspace, versions, loop["inputs"]))
        if isinstance(jobs.trainer, list):
            jobs.trainer = shipment.ship(Job("trainer", jobs.trainer)).arguments
        jobs.code, is_local = shipment.code, self._dispatcher.name == "local"
        if is_local and isinstance(jobs.trainer, str):  # Anything else has libraries of its own.
            hidden = {} if loop["gpus"] else {"CUDA_VISIBLE_DEVICES": ""}
            jobs.machine = this_machine(os.environ | hidden)
        if not is_local or loop["gpus"]:
            return Dispatched(self._dispatcher, shipment.folder)
        resident = Resident(self._dispatcher, shipment.folder, loop["cpus"])
        return self._stack.enter_context(contextlib.closing(resident))
