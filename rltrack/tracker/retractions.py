"""Which corrections are in force. It depends on the facts alone, so every clone agrees."""

from __future__ import annotations

from rltrack.records.record import Record
from rltrack.store.facts import Facts


def open_retractions(facts: Facts, subject: str) -> list[Record]:
    """Those that no reinstatement follows."""
    return _open(facts.about(subject, "retraction", "reinstatement"))


def is_retracted(facts: Facts, subject: str) -> bool:
    return bool(open_retractions(facts, subject))


def all_retracted(facts: Facts) -> set[str]:
    return {event.subject for event in _open(facts.of_kind("retraction", "reinstatement"))}


def in_force(facts: Facts, subject: str, *kinds: str) -> list[Record]:
    """The events about a record that have not been retracted."""
    return [event for event in facts.about(subject, *kinds) if not is_retracted(facts, event.id)]


def _open(events: list[Record]) -> list[Record]:
    undone = {
        (event.subject, retraction)
        for event in events
        if event.kind == "reinstatement"
        for retraction in event.sources("follows")
    }
    return [e for e in events if e.kind == "retraction" and (e.subject, e.id) not in undone]
