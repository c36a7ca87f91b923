"""Which tags are on, whatever order the facts came in."""

from __future__ import annotations

from rltrack.records.order import latest
from rltrack.records.record import Record
from rltrack.store.facts import Facts
from rltrack.tracker.retractions import is_retracted


def taggings(facts: Facts, events: list[Record]) -> list[Record]:
    """Of some `tag` events, those that put a tag on and that nothing has followed."""
    retracted = {event.id for event in events if is_retracted(facts, event.id)}
    return [event for event in latest(events, retracted) if not event.body["removed"]]


def tags_of(facts: Facts, subject: str) -> list[str]:
    return sorted({event.body["tag"] for event in taggings(facts, facts.about(subject, "tag"))})


def tagged(facts: Facts, tag: str) -> list[str]:
    events = [event for event in facts.of_kind("tag") if event.body["tag"] == tag]
    return sorted(filter(facts.has, {event.subject for event in taggings(facts, events)}))
