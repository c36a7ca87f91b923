"""Any record as it is stored, and the events in the store."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from rltrack.records.record import Record
from rltrack.rules.staleness import State, is_stale
from rltrack.tracker.labels import labels, name_of, names
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.results import Fields, Listing
from rltrack.tracker.standing import mark_of
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads


@dataclass
class EventRow:
    """`subject` is the record that the event is about, and `name` is what that is called."""

    id: str
    kind: str
    subject: str
    name: str
    detail: str
    author: str
    time: str
    commit: str | None


@dataclass
class Shown:
    id: str
    kind: str
    name: str
    state: State
    stale: bool
    body: dict[str, Any]
    edges: list[Fields]
    event: dict[str, Any] | None
    history: list[EventRow]
    labels: dict[str, str]


@reads
def show(view: View, reference: Reference) -> Shown:
    """Any record, with its edges, its state here and the events that speak of it."""
    record = view.facts.get(resolve(view, reference))
    state = mark_of(view, record.id)
    return Shown(
        record.id,
        record.kind,
        name_of(view.facts, record.id),
        state,
        is_stale(state),
        record.body,
        [Fields(edge._asdict()) for edge in record.edges],
        record.event or None,
        _rows(view, view.facts.about(record.id)),
        labels(view.facts, (end for edge in record.edges for end in edge[1:])),
    )


@reads
def history(
    view: View, reference: Reference | None = None, *, limit: int = 50, offset: int = 0
) -> Listing[EventRow]:
    """What was recorded, newest first: everything, or about one record."""
    if reference is None:
        events = view.facts.events(limit + 1, offset)
    else:
        record = view.facts.get(resolve(view, reference))
        concerning = [*([record] if record.event else []), *view.facts.about(record.id)]
        events = concerning[::-1][offset : offset + limit + 1]
    return Listing(_rows(view, events[:limit]), offset + limit if len(events) > limit else None)


def _rows(view: View, events: list[Record]) -> list[EventRow]:
    called = names(view.facts, {event.subject for event in events})
    return [
        EventRow(
            event.id,
            event.kind,
            event.subject,
            called[event.subject],
            ": ".join(
                str(event.body[k]) for k in ("status", "reason", "path") if event.body.get(k)
            ),
            event.event["author"],
            event.time,
            event.event["commit"],
        )
        for event in events
    ]
