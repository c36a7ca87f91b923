"""Moving points from spools into the store, exactly once, and ending runs whose owner died."""

from __future__ import annotations

import contextlib
import os
from functools import partial
from typing import TYPE_CHECKING

from rltrack.records.edges import Edge, about
from rltrack.records.notices import notify
from rltrack.records.refusals import Refusal
from rltrack.store.facts import Segment
from rltrack.tracker.pieces import sealed_to
from rltrack.tracker.results import Written
from rltrack.tracker.run_state import RunState, run_state
from rltrack.tracker.spools import list_spools, liveness, open_spools, owner_liveness
from rltrack.tracker.view import View

if TYPE_CHECKING:
    from rltrack.metrics.spool import SpoolReader
    from rltrack.tracker.workspace import Workspace

own_spools: set[str] = set()  # Open in this process, so there is no need to look at them.


def next_sequence(segments: list[Segment]) -> int:
    return max((segment.header.origin.sequence + 1 for segment in segments), default=0)


def seal(view: View, spool: SpoolReader, *, is_complete: bool) -> None:
    """A segment names its spool and byte range, so a repeat seals only what is new."""
    from rltrack.metrics.header import Origin
    from rltrack.metrics.segment import build_segments

    owner = spool.owner
    segments = view.facts.segments(owner.run)
    start, sequence = sealed_to(segments, spool), next_sequence(segments)
    origin = Origin(owner.run, owner.attempt, owner.writer, sequence, "")
    if start < spool.end:
        origin = origin._replace(spool=(spool.id, start, spool.end))
        for data in build_segments(origin, spool.points(start)):
            view.transaction.add_segment(data)
    if is_complete:
        view.transaction.after_commit.append(partial(remove_spool, spool.path))


def remove_spool(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


def seal_run(view: View, run: str, closing: set[str]) -> None:
    """All of a run's spools; those in `closing` will not be written again."""
    for spool in open_spools(view.spools, run):
        seal(view, spool, is_complete=spool.path in closing or liveness(spool) == "crashed")


def add_finish(view: View, state: RunState, status: str, reason: str | None) -> Written:
    from rltrack.records.models.runs import Finish

    segments = sorted(segment.id for segment in view.facts.segments(state.run.id))
    body = Finish.checked({"status": status, "reason": reason, "segments": segments})
    return view.add(body, [about(state.run.id), Edge("follows", state.last.id)])


def recover_dead_spools(workspace: Workspace) -> None:
    """Every writer does this first, under the lock, so that a crash never needs repair by hand."""
    dead: set[str] = set()
    for path in set(list_spools(workspace.repository)) - own_spools:
        from rltrack.metrics.spool import SpoolReader

        try:
            with SpoolReader(path) as spool:
                if liveness(spool) == "crashed":
                    dead.add(spool.owner.run)
        except ValueError as error:
            _set_aside(path, str(error))
        except OSError:
            continue  # Another user's, or its run has just ended.
    for run in sorted(dead):
        try:
            workspace.write(partial(recover, run=run), recover=False)
        except Refusal as refusal:
            notify(f"the metrics of a dead process stay in their spool: {refusal.message}")


def recover(view: View, run: str, ended: tuple[str, ...] = ("crashed",)) -> Written | None:
    """Seal the spools whose liveness is in `ended`, and record the crash if the owner's is."""
    is_known = view.facts.has(run)
    for spool in open_spools(view.spools, run):
        if liveness(spool) not in ended:
            continue
        if is_known:  # A lost writer may come back, and find its spool sealed but still there.
            seal(view, spool, is_complete=liveness(spool) == "crashed")
        elif spool.end == spool.start:
            remove_spool(spool.path)
        else:
            _set_aside(spool.path, "its run never reached the store")
    if not is_known:
        return None
    state = run_state(view.facts, run)
    if state.status == "running" and owner_liveness(view.spools, run, state.attempt) in ended:
        return add_finish(view, state, "crashed", "its process died without finishing the run")
    return None


def _set_aside(path: str, cause: str) -> None:
    with contextlib.suppress(OSError):
        os.rename(path, f"{path}.orphan")
        notify(f"kept a spool as {path}.orphan: {cause}")
