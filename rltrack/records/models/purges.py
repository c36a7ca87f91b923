"""The one exception to a store that only grows."""

from __future__ import annotations

from pydantic import Field

from rltrack.records.models.base import Body, CommitId, Text


class Purge(Body):
    """A tombstone: these notes, by git's blob id, are in no history that holds this record.

    It is `about` each record that it erased, and repeats the edges by which they passed exposure.
    """

    kind = "purge"

    reason: Text
    notes: list[CommitId] = Field(min_length=1)
