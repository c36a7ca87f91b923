"""Generations of a policy, and their promotion."""

from __future__ import annotations

from typing import Any

from rltrack.records.models.base import Body, Name, RecordId, Text


class Generation(Body):
    """Weights with a place in a lineage. Its edges name its parent and its collection runs."""

    kind = "generation"
    needs = (("weights", "checkpoint"),)

    name: Name
    config: dict[str, Any]


class Promotion(Body):
    """A generation met an approval's rule. Its figures are derived from the results it names."""

    kind = "promotion"
    needs = (
        ("about", "generation"),
        ("cites", "approval"),
        ("cites", "spend"),
        ("held_out", "eval"),
        ("proxy", "eval"),
        ("incumbent", "eval"),
    )

    retracted: list[RecordId]  # Results that had been withdrawn, and were left out.
    reason: Text | None
