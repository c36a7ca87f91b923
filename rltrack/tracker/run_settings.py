"""A run's settings: those that it started with, and what was added later."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rltrack.records.record import Record
from rltrack.store.facts import Facts
from rltrack.tracker.retractions import in_force

if TYPE_CHECKING:
    from rltrack.tracker.run_state import RunState

SETTINGS = ("algorithm", "config", "seed", "group", "receipt", "reset_seeds")


def settings_of(facts: Facts, run: str) -> dict[str, Any]:
    """The run's body as amended. The script knows best, so its word replaces the command line's."""
    record = facts.get(run)
    body = dict(record.body)
    for added in sorted(
        in_force(facts, run, "addendum"), key=lambda a: (a.body["attempt"], a.time)
    ):
        said = {key: added.body[key] for key in SETTINGS if added.body[key] is not None}
        if "config" in said:
            said["config"] = body["config"] | said["config"]
        seeds = said.pop("reset_seeds", None)
        if added.sources("trained_on"):
            body["reset_seeds"] = None  # One list cannot speak for two environments.
        elif seeds and body["reset_seeds"]:
            body["reset_seeds"] = list(dict.fromkeys([*body["reset_seeds"], *seeds]))
        if added.body["attempt"] == 1:
            body |= said
    return body


def environments_of(facts: Facts, run: str) -> list[str]:
    """The one that it started on, then any that its script named."""
    events = [facts.get(run), *in_force(facts, run, "addendum")]
    return list(dict.fromkeys(e for event in events for e in event.sources("trained_on", "env")))


def input_of(facts: Facts, run: str, role: str) -> str | None:
    """Its `base` or `policy` weights at its start: by its script's word, or else as given."""
    said = [each for each in in_force(facts, run, "addendum") if each.body["attempt"] == 1]
    events = [*sorted(said, key=lambda each: each.time, reverse=True), facts.get(run)]
    return next(filter(None, (event.source(role) for event in events)), None)


def opening_of(facts: Facts, state: RunState) -> Record:
    """The run or the resume that began the last attempt."""
    event = state.last
    while event.kind == "finish":
        event = facts.get(str(event.source("follows")))
    return event


def latest_receipt(facts: Facts, state: RunState) -> dict[str, Any] | None:
    """That of the last attempt, or if it has none, the run's."""
    added = [
        a for a in in_force(facts, state.run.id, "addendum") if a.body["attempt"] == state.attempt
    ]
    receipts = [
        settings_of(facts, state.run.id),
        opening_of(facts, state).body,
        *(each.body for each in added),
    ]
    return next((body["receipt"] for body in reversed(receipts) if body["receipt"]), None)
