"""What a merge must know of approvers and code snapshots to honour a tombstone."""

from __future__ import annotations

from rltrack.records.record import Record
from rltrack.store.facts import Facts
from rltrack.store.tombstones import PurgeRules
from rltrack.tracker.snapshot_refs import SNAPSHOT_REFS
from rltrack.tracker.trust import is_authorized


def released_refs(facts: Facts, erased: list[Record]) -> set[str]:
    """Runs on the same uncommitted edits share a snapshot, which stays while one of them does."""
    gone = {each.id: each for each in erased if each.kind == "snapshot" and each.body["dirty"]}
    freed = {each.body["snapshot"] for each in gone.values()}
    freed -= {each.body["snapshot"] for each in facts.of_kind("snapshot") if each.id not in gone}
    # A commit of the user's own is not ours to drop: clean runs name it without a record.
    freed -= {None, *(each.event.get("commit") for each in erased)}
    return {SNAPSHOT_REFS + commit for commit in freed}


PURGE_RULES = PurgeRules(is_authorized, released_refs)
