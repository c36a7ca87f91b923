"""Starting a run that this process owns."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Unpack

from rltrack.metrics.curves import without_abandoned
from rltrack.metrics.header import Origin
from rltrack.metrics.held import HeldPoints
from rltrack.metrics.points import as_step
from rltrack.metrics.spool import SpoolWriter
from rltrack.records.edges import Edge
from rltrack.records.notices import notify
from rltrack.records.refusals import BadInput, Refusal
from rltrack.tracker.checkpoints import Saved, save, save_checkpoint, weigh
from rltrack.tracker.joined_run import run_elsewhere
from rltrack.tracker.loaded_code import outdated_modules
from rltrack.tracker.pieces import sealed_pieces
from rltrack.tracker.receipts import this_machine
from rltrack.tracker.references import Reference
from rltrack.tracker.requests import apply_requests
from rltrack.tracker.run_handle import Run as Run
from rltrack.tracker.run_handle import Write
from rltrack.tracker.run_inputs import RunOptions, RunPlan, in_this_process, measured, plan_run
from rltrack.tracker.run_settings import settings_of
from rltrack.tracker.run_state import run_state
from rltrack.tracker.runs import Finished, add_resume, add_run, end_run, require_active
from rltrack.tracker.sealing import Encoded, encode_ahead, leave_ending, remove_spool, seal
from rltrack.tracker.spools import open_spools, spool_folder
from rltrack.tracker.tickets import Ticket, posted
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace

_FAULTS = ("store_write_failed", "git_failed")
_MOST_HELD_WRITES = 32  # A spool is quicker for more.


def start_run(
    workspace: Workspace,
    name: str | None = None,
    *,
    resume: Reference | None = None,
    from_step: int | None = None,
    **options: Unpack[RunOptions],
) -> Run:
    """Start a run that this process owns. A taken name gets a suffix.

    `resume` continues a run instead: after its last step, or logging anew from `from_step`.
    Under `run exec` it joins that run, and under `torchrun` only rank 0 records.
    """
    if joined := run_elsewhere(name, resume, from_step, options, workspace.repository.root):
        return joined
    plan = measured(in_this_process(workspace, plan_run(workspace, options)), this_machine())
    run = open_run(workspace, name, resume, from_step, plan)
    if "reset_seeds" in plan.fields and options.get("reset_seeds") is None:
        run._after_training = partial(_later_seeds, options["env"], plan.fields["reset_seeds"])
    return run


def open_run(
    workspace: Workspace,
    name: str | None,
    resume: Reference | None,
    from_step: int | None,
    plan: RunPlan,
) -> OwnedRun:
    if from_step is not None and resume is None:
        raise BadInput("missing_resume", "from_step is for a resumed run", "Give resume= too.")

    def operation(view: View) -> OwnedRun:
        next_steps: dict[str | None, int] = {}
        seed = plan.fields.get("seed")
        if resume is None:
            started = add_run(view, "run" if name is None else name, plan, may_rename=True)
        else:
            started = add_resume(view, resume, from_step, plan)
            next_steps, seed = (
                _next_steps(view, started.id),
                settings_of(view.facts, started.id)["seed"],
            )
            next_steps |= {} if from_step is None else {None: as_step(from_step)}
        folder, root = spool_folder(view.repository), view.repository.root
        ticket = Ticket(started.id, started.name, started.attempt, next_steps, folder, root)
        run = OwnedRun(workspace, ticket, seed)
        # The spool comes before the commit, so that no run is ever without a sign of its owner.
        view.transaction.before_commit.append(run._open_spool)
        view.transaction.unspooled[run.id] = run._open_spool
        view.transaction.after_abort.append(run._discard)
        view.transaction.after_commit.append(run._start_sealing)
        return run

    return workspace.write(operation, may_wait=True)


def _next_steps(view: View, run: str) -> dict[str | None, int]:
    """Where the curves end, which an abandoned tail may lie beyond."""
    pieces = list(sealed_pieces(view.facts, view.facts.segments(run)))
    found: dict[str | None, int] = {}
    for piece in without_abandoned(pieces, run_state(view.facts, run).resumes):
        axis = None if piece.key.axis == "step" else piece.key.axis
        found[axis] = max(found.get(axis, 0), piece.summary.last_step + 1)
    return found


def _later_seeds(env: Any, recorded: list[int]) -> dict[str, Any] | None:
    from rltrack.tracker.simulators.capture import seeds_in_this_process

    if not (others := [seed for seed in seeds_in_this_process(env) if seed not in recorded]):
        return None
    notify(
        f"the environment was later reset with the seed {others[0]}, which now counts as trained"
        " on. If there were others, contamination checks need them all in reset_seeds="
    )
    return {"kind": "addendum", "reset_seeds": others}


class OwnedRun(Run):
    """Its spool is the sign that the run lives."""

    def __init__(self, workspace: Workspace, ticket: Ticket, seed: int | None) -> None:
        super().__init__(ticket, holds_run=True)
        self._workspace, self.seed = workspace, seed
        self._paths: list[str] = []
        self._started_in, self._is_held = workspace.open_block, True

    def _open_spool(self) -> None:
        """A run that starts and ends in one batch may never need one."""
        if not self._is_held:  # Another thread may hold the mutex, as it waits for our lock.
            return
        with self._mutex:
            if not (self._is_held and self._is_open):
                return
            try:
                self._spool, self._is_held = self._new_spool(), False
            except OSError as error:
                raise Refusal(
                    "store_write_failed",
                    f"cannot open a spool for {self.name}: {error}",
                    "Check the repository's permissions and free space, then try again.",
                ) from None
            self._flush()

    def _write(self, write: Write) -> None:
        super()._write(write)
        if self._is_held and len(self._unspooled) > _MOST_HELD_WRITES:
            with _surviving_faults("its metrics wait in memory"):
                self._open_spool()

    def record_requests(self) -> None:
        """Those of joined processes, and our own that found the store busy."""
        where = self.ticket.folder, self.id, self.attempt
        if posted(*where):
            self._workspace.write(lambda view: apply_requests(view, *where))

    def _new_spool(self) -> SpoolWriter:
        spool = super()._new_spool()
        self._paths.append(spool.path)
        return spool

    def _checkpoint(self, checkpoint: Reference, step: int | None, name: str | None) -> Saved:
        weights = weigh(self._workspace, checkpoint)
        if weights.sha256 is None:
            return save_checkpoint(self._workspace, self.id, checkpoint, step=step, name=name)
        made_by = [Edge("produced", self.id)]
        with _surviving_faults(f"the checkpoint {weights.given} will be recorded later"):
            return self._workspace.write(
                lambda view: save(view, weights, made_by, step=step, name=name), may_wait=True
            )
        return self._post_checkpoint(weights, step, name)

    def _finish(self, status: str, reason: str | None, exit_code: int | None) -> Finished:
        block = self._workspace.open_block
        lands_whole = block is not None and block is self._started_in
        if not lands_whole:
            self._open_spool()
        closing = {spool.path for spool in self._spools()}

        def operation(view: View) -> Finished:
            if not view.facts.has(self.id):  # It was purged meanwhile.
                raise self._not_active()
            state = require_active(view, run_state(view.facts, self.id))
            if state.attempt != self.attempt:
                raise self._not_active()
            if self._is_held:
                self._seal_held(view)
            return end_run(view, state, status, reason, closing, exit_code, encoded)

        later = f"the next write, or `rltrack run recover`, will record the end of {self.name}"
        with _surviving_faults(later):
            encoded = None if block else encode_ahead(closing, self.id)
            try:
                finished = self._workspace.write(operation, may_wait=True)
            except Refusal as refusal:
                if refusal.code in ("run_not_active", "run_conflicted"):
                    self._close()  # The next writer seals what is left, as late arrivals.
                raise
            if lands_whole:
                self._discard()
            self._close()
            return finished
        try:
            leave_ending(self.ticket, status, reason, exit_code)
        except OSError:
            return self._end_at_exit(status, reason)
        self._close()
        return Finished(self.id, False, self.name, status)

    def _seal_held(self, view: View) -> None:
        from rltrack.metrics.segment import build_segments

        view.transaction.unspooled.pop(self.id, None)
        view.transaction.after_abort.append(
            partial(view.transaction.unspooled.__setitem__, self.id, self._open_spool)
        )
        held, sequence = HeldPoints(), view.facts.next_sequence(self.id)
        for write in self._unspooled:
            write(held)
        origin = Origin(self.id, self.attempt, self._owner.writer, sequence, "")
        for data in build_segments(origin, held.batches):
            view.transaction.add_segment(data)

    def _hand_in(self, full: list[SpoolWriter]) -> None:
        outdated_modules(self.ticket.root)  # To meet what training has imported, before an edit.
        if full:
            paths = [spool.path for spool in full]
            self._workspace.write(partial(self._seal, paths, encode_ahead(paths, self.id)))
        self.record_requests()

    def _seal(self, paths: list[str], encoded: Encoded, view: View) -> None:
        paths = [path for path in paths if path in view.spools]
        for spool in open_spools(paths if view.facts.has(self.id) else [], self.id):
            seal(view, spool, is_complete=True, encoded=encoded)

    def _discard(self) -> None:
        """Its spools are of no more use."""
        self._close()
        self._is_held, self._unspooled = False, []
        while self._paths:
            remove_spool(self._paths.pop())


@contextmanager
def _surviving_faults(consequence: str) -> Iterator[None]:
    """A fault of the machine is reported and passed over. A verdict on the input is raised."""
    try:
        yield
    except (Refusal, OSError) as error:
        is_fault = not isinstance(error, Refusal) or error.retryable or error.code in _FAULTS
        if not is_fault:
            raise
        notify(f"{getattr(error, 'message', error)}; {consequence}")
