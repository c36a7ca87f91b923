"""Which corrections are in force. It depends on the facts alone, so every clone agrees."""

from __future__ import annotations

from rltrack.records.record import Record, kind_of
from rltrack.store.facts import Facts
from rltrack.tracker.trust import CORRECTIONS, RUN_EVENTS, Trust, is_authorized


def open_retractions(facts: Facts, subject: str) -> list[Record]:
    """Those that no reinstatement follows."""
    events = facts.about(subject, *CORRECTIONS)
    return _open(facts, [event for event in events if is_authorized(facts, event)])


def is_retracted(facts: Facts, subject: str) -> bool:
    return bool(open_retractions(facts, subject))


def all_retracted(facts: Facts) -> set[str]:
    events = list(filter(Trust(facts).authorizes, facts.of_kind(*CORRECTIONS)))
    return {event.subject for event in _open(facts, events)}


def in_force(facts: Facts, subject: str, *kinds: str) -> list[Record]:
    """The events about a record that have not been retracted, and are signed if they must be."""
    events = facts.about(subject, *kinds)
    return [e for e in events if not is_retracted(facts, e.id) and is_authorized(facts, e)]


def _open(facts: Facts, events: list[Record]) -> list[Record]:
    undone = {
        (event.subject, retraction)
        for event in events
        if event.kind == "reinstatement"
        for retraction in event.sources("follows")
    }
    retractions = (e for e in events if e.kind == "retraction" and (e.subject, e.id) not in undone)
    return [e for e in retractions if kind_of(e.subject) not in RUN_EVENTS or _forks(facts, e)]


def _forks(facts: Facts, retraction: Record) -> bool:
    """Otherwise retracting a run's finish would reopen it, and let late metrics count."""
    event = facts.find(retraction.subject)
    previous = event.source("follows") if event else None
    return previous is not None and len(facts.holding_edges_from(previous, "follows")) > 1
