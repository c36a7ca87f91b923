"""The handle that a training script logs through."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from array import array
from collections.abc import Iterable, Mapping
from functools import partial
from types import TracebackType
from typing import Any, Self, Unpack

from rltrack.metrics.points import MAX_STEP, as_step, series_key, step_column, value_column
from rltrack.metrics.spool import Owner, SpoolWriter
from rltrack.records.notices import notify
from rltrack.records.refusals import BadInput, Refusal
from rltrack.system import in_forked_child, machine_token
from rltrack.tracker.checkpoints import Saved, save_checkpoint
from rltrack.tracker.pieces import sealed_pieces
from rltrack.tracker.references import Reference
from rltrack.tracker.runs import (
    Finished,
    RunOptions,
    Started,
    active_state,
    add_resume,
    add_run,
    end_run,
    plan_run,
)
from rltrack.tracker.sealing import own_spools, remove_spool, seal
from rltrack.tracker.spools import open_spools, spool_folder
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace

SEAL_BYTES = 16 << 20
SEAL_SECONDS = 300.0
HEARTBEAT_SECONDS = 30.0

_open_runs: set[Run] = set()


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
    """
    if from_step is not None and resume is None:
        raise BadInput("missing_resume", "from_step is for a resumed run", "Give resume= too.")
    plan = plan_run(workspace, options)

    def operation(view: View) -> Run:
        next_steps: dict[str | None, int] = {}
        if resume is None:
            started = add_run(view, "run" if name is None else name, plan, may_rename=True)
        else:
            started = add_resume(view, resume, from_step, plan)
            for piece in sealed_pieces(view.facts, view.facts.segments(started.id)):
                axis = None if piece.key.axis == "step" else piece.key.axis
                next_steps[axis] = max(next_steps.get(axis, 0), piece.summary.last_step + 1)
            next_steps |= {} if from_step is None else {None: as_step(from_step)}
        # The spool comes before the commit, so that no run is ever without a sign of its owner.
        run = Run(workspace, started, next_steps)
        view.transaction.after_abort.append(run._discard)
        return run

    return workspace.write(operation)


class Run:
    """Use it in a `with` block, or call `finish()`. Threads and forked workers may log to it."""

    def __init__(
        self, workspace: Workspace, started: Started, next_steps: dict[str | None, int]
    ) -> None:
        self.id, self.name, self.attempt = started.id, started.name, started.attempt
        self._workspace, self._next_steps = workspace, next_steps
        self._is_open = True
        self._paths: list[str] = []
        self._adopt(holds_run=True)
        self._spool: SpoolWriter | None = self._new_spool()
        _open_runs.add(self)

    def _adopt(self, *, holds_run: bool) -> None:
        writer = os.urandom(4).hex()
        self._owner = Owner(self.id, self.attempt, writer, machine_token(), holds_run)
        self._mutex = threading.RLock()  # A signal handler may log while the script does.
        self._wake = threading.Event()
        self._spool = None
        self._full: list[SpoolWriter] = []
        self._sealer: threading.Thread | None = None

    def log(
        self,
        metrics: Mapping[str, Any],
        step: int | None = None,
        *,
        tags: Mapping[str, str] | None = None,
        axis: str | None = None,
    ) -> None:
        """Log Python, NumPy or torch scalars. Once this returns, `kill -9` cannot lose them.

        Without `step`, it is one more than the last. `axis` names what the step counts.
        """
        if type(metrics) is not dict and not isinstance(metrics, Mapping):
            raise BadInput(
                "invalid_metrics", "metrics are not a mapping", 'Write run.log({"loss": 0.5}).'
            )
        with self._mutex:
            if step is None:
                step = self._next_steps.get(axis, 0)
            if type(step) is not int or not 0 <= step <= MAX_STEP:
                step = as_step(step)
            spool = self._spool or self._first_spool()
            spool.add_row(step, metrics, tags, axis)
            self._next_steps[axis] = step + 1
            if spool.size > SEAL_BYTES:
                self._wake.set()

    def log_columns(
        self,
        columns: Mapping[str, Iterable[Any]],
        steps: Iterable[int],
        *,
        tags: Mapping[str, str] | None = None,
        axis: str | None = None,
    ) -> None:
        """Log many steps at once: lists, arrays or tensors as long as `steps`."""
        step_values = step_column(_sequence(steps))
        checked = {
            series_key(name, tags, axis): value_column(_sequence(values), name)
            for name, values in columns.items()
        }
        for key, values in checked.items():
            if len(values) != len(step_values):
                raise BadInput(
                    "invalid_columns",
                    f"{key.metric!r} has {len(values)} values for {len(step_values)} steps",
                    "Give one value for each step.",
                )
        with self._mutex:
            spool = self._spool or self._first_spool()
            if step_values and checked:
                spool.add_columns(step_values, checked)
                self._next_steps[axis] = step_values[-1] + 1
            if spool.size > SEAL_BYTES:
                self._wake.set()

    def checkpoint(
        self, checkpoint: Reference, step: int | None = None, *, name: str | None = None
    ) -> Saved:
        """Record that this run made a checkpoint: a file, a folder or `sha256:<hex>`."""
        return save_checkpoint(self._workspace, self.id, checkpoint, step=step, name=name)

    def finish(self, *, status: str = "finished", reason: str | None = None) -> Finished:
        """Seal the metrics and end the run. If that is refused, the run stays open."""
        with self._mutex:
            if not self._is_open or not self._owner.holds_run:
                raise self._not_active()
            spools = [*self._full, *filter(None, [self._spool])]
            self._require_flushed(spools)

            def operation(view: View) -> Finished:
                state = active_state(view, self.id)
                if state.attempt != self.attempt:
                    raise self._not_active()
                return end_run(view, state, status, reason, {spool.path for spool in spools})

            try:
                finished = self._workspace.write(operation)
            except Refusal as refusal:
                if refusal.code in ("run_not_active", "run_conflicted"):
                    self._close()  # The next writer seals what is left, as late arrivals.
                raise
            self._close()
            return finished

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if not self._is_open or not self._owner.holds_run:
            return
        if error is not None and not (isinstance(error, SystemExit) and not error.code):
            self._end("failed", type(error).__name__)  # Its message may hold anything.
            return
        try:
            self.finish()
        except Refusal as refusal:
            if refusal.code == "run_has_no_metrics":
                self._end("failed", "it logged no finite value")
            raise

    def __repr__(self) -> str:
        return f"<Run {self.name!r}>"

    def _end(self, status: str, reason: str) -> None:
        """On the way out, where raising would hide the script's own error."""
        try:
            self.finish(status=status, reason=reason)
        except Refusal as refusal:
            notify(f"could not end {self.name}; its metrics stay spooled: {refusal.message}")

    def _not_active(self) -> Refusal:
        cause = "belongs to the parent process" if self._is_open else "has ended"
        return Refusal("run_not_active", f"{self.name} {cause}", "Start or resume a run.")

    def _require_flushed(self, spools: list[SpoolWriter]) -> None:
        if not all(spool.flush() for spool in spools):
            raise Refusal(
                "store_write_failed",
                f"some metrics of {self.name} are still in memory, as the disk refused them",
                "Free some space, then call finish() again.",
            )

    def _first_spool(self) -> SpoolWriter:
        """A forked worker gets its own."""
        if not self._is_open:
            raise self._not_active()
        self._spool = self._new_spool()
        return self._spool

    def _new_spool(self) -> SpoolWriter:
        try:
            spool = SpoolWriter(spool_folder(self._workspace.repository), self._owner)
        except OSError as error:
            raise Refusal(
                "store_write_failed",
                f"cannot open a spool for {self.name}: {error}",
                "Check the repository's permissions and free space, then try again.",
            ) from None
        own_spools.add(spool.path)
        self._paths.append(spool.path)
        if self._sealer is None:
            self._sealer = threading.Thread(target=self._keep_sealing, daemon=True)
            self._sealer.start()
        return spool

    def _keep_sealing(self) -> None:
        due = time.monotonic() + SEAL_SECONDS
        while self._is_open:
            is_full = self._wake.wait(HEARTBEAT_SECONDS)
            try:
                with self._mutex:
                    self._wake.clear()
                    if self._spool is None or not self._spool.flush():
                        continue
                    if self._spool.size and (is_full or time.monotonic() > due):
                        full, self._spool = self._spool, self._new_spool()
                        self._full.append(full)
                        due = time.monotonic() + SEAL_SECONDS
                    current, waiting = self._spool, list(self._full)
                current.beat()
                if waiting:
                    self._workspace.write(partial(self._seal, waiting))
                    with self._mutex:
                        self._full = [spool for spool in self._full if spool not in waiting]
                        _release(waiting)
            except (Refusal, OSError) as error:
                if self._is_open:
                    cause = getattr(error, "message", error)
                    notify(f"the metrics of {self.name} stay spooled for now: {cause}")

    def _seal(self, spools: list[SpoolWriter], view: View) -> None:
        paths = [spool.path for spool in spools if spool.path in view.spools]
        for spool in open_spools(paths if view.facts.has(self.id) else [], self.id):
            seal(view, spool, is_complete=True)

    def _close(self) -> None:
        with self._mutex:
            spools = [*self._full, *filter(None, [self._spool])]
            self._is_open, self._spool, self._full = False, None, []
            _release(spools)
        _open_runs.discard(self)
        self._wake.set()

    def _discard(self) -> None:
        """The transaction that started the run did not land."""
        self._close()
        for path in self._paths:
            remove_spool(path)


def _release(spools: Iterable[SpoolWriter]) -> None:
    for spool in spools:
        spool.close()
        own_spools.discard(spool.path)


def _sequence(values: Iterable[Any]) -> Any:
    if isinstance(values, list | tuple | range | array):
        return values
    listed = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(listed, Iterable):
        raise BadInput(
            "invalid_columns", f"{values!r:.40} is not a column", "Give a list or array."
        )
    return list(listed)


def _let_go_in_child() -> None:
    for run in _open_runs:
        _release([*run._full, *filter(None, [run._spool])])
        run._adopt(holds_run=False)


@atexit.register
def _end_open_runs() -> None:
    """Nothing here can tell a clean exit from `sys.exit(1)`, so it never says `finished`."""
    for run in [run for run in _open_runs if run._owner.holds_run]:
        if error := getattr(sys, "last_value", None):
            run._end("failed", type(error).__name__)
        else:
            run._end("stopped", "its process exited without calling finish()")


in_forked_child(_let_go_in_child)
