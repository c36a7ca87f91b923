"""What the tombstones among some facts condemn, and what no tombstone may."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from rltrack.records.edges import Edge, carrying
from rltrack.records.record import MAX_RECORD_BYTES, Record
from rltrack.store.facts import Facts
from rltrack.store.index import Index
from rltrack.store.objects import Objects

# Erasing one of these would refund a budget, hide a score or change who may approve.
NEVER_PURGED = frozenset(
    {
        *("approval", "spend", "amendment", "move", "revocation", "approver", "signature"),
        *("promotion", "eval", "checkpoint", "leak", "purge", "settlement"),
    }
)
CORRECTIONS = ("retraction", "reinstatement")


class PurgeRules(NamedTuple):
    """What the store must ask of the layers above it."""

    is_authorized: Callable[[Facts, Record], bool]
    released_refs: Callable[[Facts, list[Record]], set[str]]  # Those only erased records kept.


def exposure_edges(record: Record) -> set[Edge]:
    return {edge for edge in record.edges if edge.type in carrying("exposure")}


class Tombstones:
    def __init__(self, facts: Facts, rules: PurgeRules) -> None:
        self._facts = facts
        self._records = [
            each for each in facts.of_kind("purge") if rules.is_authorized(facts, each)
        ]
        self.ids = sorted(each.id for each in self._records)
        self.purged = {target for each in self._records for target in each.targets("about")}
        self.listed = {note for each in self._records for note in each.body["notes"]}

    def stragglers(self, index: Index) -> set[str]:
        """The blobs of purged records that the facts hold, and of what old clones added to them."""
        events = (event for target in self.purged for event in self._facts.about(target))
        late = {e.id for e in events if e.kind not in NEVER_PURGED and e.kind not in CORRECTIONS}
        return index.blobs_of(self.purged | late)

    def erasable(self, objects: Objects, blobs: set[str]) -> dict[str, Record | None]:
        """A tombstone may come from anywhere, so its list is checked against each note."""
        from rltrack.records.models.envelope import validate_record

        repeated = {edge for each in self._records for edge in exposure_edges(each)}
        found: dict[str, Record | None] = {}
        for blob in blobs:
            record = None
            with contextlib.suppress(ValueError):
                record = validate_record(objects.blob(blob, MAX_RECORD_BYTES) or b"")
            if record is None or not (
                record.kind in NEVER_PURGED
                or (record.kind in CORRECTIONS and record.subject not in self.purged)
                or exposure_edges(record) - repeated
            ):
                found[blob] = record
        return found
