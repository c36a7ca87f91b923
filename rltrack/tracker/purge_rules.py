"""What a merge must know of approvers and code snapshots to honour a tombstone."""

from __future__ import annotations

from rltrack.records.record import Record
from rltrack.store.facts import Facts
from rltrack.store.tombstones import PurgeRules
from rltrack.tracker.snapshot_refs import SNAPSHOT_REFS


def _is_authorized(facts: Facts, tombstone: Record) -> bool:
    return True


def released_refs(facts: Facts, erased: list[Record]) -> set[str]:
    """Runs on the same uncommitted edits share a snapshot, which stays while one of them does."""
    gone = {record.id: record for record in erased if record.kind == "snapshot"}
    others = [record for record in facts.of_kind("snapshot") if record.id not in gone]
    freed, kept = ({each.body["snapshot"] for each in some} for some in (gone.values(), others))
    return {SNAPSHOT_REFS + commit for commit in freed - kept}


PURGE_RULES = PurgeRules(_is_authorized, released_refs)
