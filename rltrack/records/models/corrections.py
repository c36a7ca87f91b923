"""Nothing is edited: a correction is one more record."""

from __future__ import annotations

from rltrack.records.models.base import Body, Text


class Retraction(Body):
    """The record was wrong."""

    kind = "retraction"
    needs = (("about", None),)

    reason: Text


class Reinstatement(Body):
    """The retractions that this follows no longer hold."""

    kind = "reinstatement"
    needs = (("about", None), ("follows", "retraction"))

    reason: Text | None
