"""The notes tree. Each note annotates its own blob, so nothing that git prunes can orphan it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from rltrack.store.objects import Objects

NOTES_REF = "refs/notes/rltrack"
STORE_REF = "refs/rltrack/store"  # Transactions commit here, and the notes ref follows.
TRACKING_REFS = "refs/rltrack/remotes/"

_OBJECT_ID = re.compile(rb"[0-9a-f]{40}|[0-9a-f]{64}")
_FANOUT = re.compile(rb"[0-9a-f]{2}")


class Note(NamedTuple):
    target: str
    blob: str


class Change(NamedTuple):
    note: Note
    added: bool


def tracking_ref(remote: str) -> str:
    """Where git leaves a remote's store when it fetches."""
    return f"{TRACKING_REFS}{remote}/rltrack"


def fetched_tip(objects: Objects, remote: str | None) -> str | None:
    """The remote's store as this clone last saw it."""
    tip = objects.resolve(tracking_ref(remote)) if remote else None
    return tip if tip and objects.has_commit(tip) else None


def note_path(target: str) -> str:
    return f"{target[:2]}/{target[2:4]}/{target[4:]}"


def diff_notes(objects: Objects, old: str | None, new: str) -> tuple[set[Note], set[Note]]:
    """The notes added and removed between two commits, in any fanout, skipping equal subtrees."""
    trees = objects.commit(old)[0] if old else None, objects.commit(new)[0]
    added: set[Note] = set()
    removed: set[Note] = set()
    for note, is_added in _changes(objects, *trees, b"", set()):
        (added if is_added else removed).add(note)
    return added - removed, removed - added


def count_added(objects: Objects, old: str | None, new: str, most: int | None = None) -> int:
    """With `most`, it reads no further than it takes to count that many."""
    trees = objects.commit(old)[0] if old else None, objects.commit(new)[0]
    added = (change for change in _changes(objects, *trees, b"", set()) if change.added)
    return sum(1 for _ in islice(added, most))


def _changes(
    objects: Objects, old: str | None, new: str | None, prefix: bytes, seen: set[object]
) -> Iterator[Change]:
    # True notes never repeat a subtree, and a few that did could spell billions of paths.
    if old == new or len(prefix) > 8 or (old, new) in seen:
        return
    seen.add((old, new))
    before, after = (objects.tree(tree) if tree else {} for tree in (old, new))
    for name in sorted({name for name, _ in before.items() ^ after.items()}):
        folders: list[str | None] = []
        for entries, is_added in ((before, False), (after, True)):
            is_folder, oid = entries.get(name, (False, None))
            folders.append(oid if is_folder else None)
            if oid and not is_folder and _OBJECT_ID.fullmatch(prefix + name):
                yield Change(Note((prefix + name).decode(), oid), is_added)
        if _FANOUT.fullmatch(name):
            yield from _changes(objects, folders[0], folders[1], prefix + name, seen)
