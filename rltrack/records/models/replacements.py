"""What a refresh made in place of a stale result."""

from __future__ import annotations

from rltrack.records.models.base import Body


class Replacement(Body):
    """Its `replaced` edge leads from the old result to the new one, which it is about."""

    kind = "replacement"
    needs = (("about", None), ("replaced", None))
