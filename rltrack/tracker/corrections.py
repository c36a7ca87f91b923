"""Retracting a record that was wrong, and taking that back."""

from __future__ import annotations

from rltrack.records.edges import Edge, about
from rltrack.records.record import kind_of, short
from rltrack.records.refusals import Refusal
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.results import Written
from rltrack.tracker.retractions import is_retracted, open_retractions
from rltrack.tracker.view import View
from rltrack.tracker.workspace import writes

# Retracting one of these would hide where something came from, or undo a correction twice over.
_INSTEAD = {
    "declaration": "retract",
    "save": "retract",
    "retraction": "reinstate",
    "reinstatement": "retract",
}


@writes
def retract(view: View, reference: Reference, *, reason: str) -> Written:
    """Record that something was wrong. It and all that rests on it are invalid on every branch."""
    from rltrack.records.models.corrections import Retraction

    body, subject = Retraction.checked({"reason": reason}), resolve(view, reference)
    if command := _INSTEAD.get(kind_of(subject)):
        raise Refusal(
            "wrong_item_type",
            f"a {kind_of(subject)} cannot be retracted",
            f"Run `rltrack {command} {short(view.facts.get(subject).subject)}` instead.",
        )
    if known := open_retractions(view.facts, subject):
        return Written(known[-1].id, False)
    return view.add(body, [about(subject)])


@writes
def reinstate(view: View, reference: Reference, *, reason: str | None = None) -> Written:
    """Take back the retractions of a record that this clone knows of."""
    from rltrack.records.models.corrections import Reinstatement

    body = Reinstatement.checked({"reason": reason})
    subject = resolve(view, reference, prefer=lambda found: is_retracted(view.facts, found))
    retractions = open_retractions(view.facts, subject)
    if not retractions:
        raise Refusal(
            "not_retracted",
            f"{short(subject)} is not retracted",
            f"`rltrack why {short(subject)}` says what its state comes from.",
        )
    return view.add(body, [about(subject), *(Edge("follows", each.id) for each in retractions)])
