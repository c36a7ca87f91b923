"""Any record as it is stored, and the events in the store."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from rltrack.records.order import in_order
from rltrack.records.record import Record, kind_of
from rltrack.rules.staleness import State, is_stale
from rltrack.tracker.labels import labels, name_of, names
from rltrack.tracker.pins import VERSION_KINDS
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.results import Fields, Listing
from rltrack.tracker.retractions import is_retracted
from rltrack.tracker.standing import mark_of, void_reasons
from rltrack.tracker.tags import tags_of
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
    void: str | None  # Why a generation or promotion is void.
    other_names: list[str]  # Given at the same time in other clones.
    tags: list[str]
    notes: list[EventRow]
    body: dict[str, Any]
    edges: list[Fields]
    event: dict[str, Any] | None
    history: list[EventRow]
    labels: dict[str, str]


@reads
def show(view: View, reference: Reference) -> Shown:
    """Any record, with its edges, its state here and the events that speak of it."""
    record = view.facts.get(resolve(view, reference))
    state, name = mark_of(view, record.id), name_of(view.facts, record.id)
    events = _events(view.facts.about(record.id))
    notes = [e for e in events if e.kind == "note" and not is_retracted(view.facts, e.id)]
    return Shown(
        record.id,
        record.kind,
        name,
        state,
        is_stale(state),
        void_reasons(view, [record.id]).get(record.id),
        sorted({each.body["name"] for each in view.facts.latest_renames(record.id)} - {name}),
        tags_of(view.facts, record.id),
        _rows(view, notes),
        record.body,
        [Fields(edge._asdict()) for edge in record.edges],
        record.event or None,
        _rows(view, events),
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
        concerning = [record, *view.facts.about(record.id)]
        events = _events(concerning)[::-1][offset : offset + limit + 1]
    return Listing(_rows(view, events[:limit]), offset + limit if len(events) > limit else None)


def _events(records: list[Record]) -> list[Record]:
    """A definition, such as a version's task index, has no author or time to list."""
    return in_order([record for record in records if record.event])


def _rows(view: View, events: list[Record]) -> list[EventRow]:
    subjects = {event.id: _subject(event) for event in events}
    called = names(view.facts, set(subjects.values()))
    return [
        EventRow(
            event.id,
            event.kind,
            subjects[event.id],
            called[subjects[event.id]],
            _detail(event),
            event.event["author"],
            event.time,
            event.event["commit"],
        )
        for event in events
    ]


def _subject(event: Record) -> str:
    """A purge is about all that it erased: a run or version, with the events that spoke of it."""
    erased = event.targets("about") if event.kind == "purge" else []
    return next((i for i in erased if kind_of(i) in ("run", *VERSION_KINDS)), event.subject)


def _detail(event: Record) -> str:
    body = event.body
    if event.kind == "rename":
        return f"renamed to {body['name']}"
    if event.kind == "tag":
        return f"{'untagged' if body['removed'] else 'tagged'} {body['tag']}"
    if event.kind == "addendum":
        return "settings given by the script"
    if event.kind == "snapshot":
        return "uncommitted edits" if body["dirty"] else ""
    return ": ".join(str(body[k]) for k in ("status", "reason", "path", "text") if body.get(k))
