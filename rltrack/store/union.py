"""Merging two stores. Facts only grow, so it is set union: a missing note is never a deletion."""

from __future__ import annotations

from rltrack.records.notices import notify
from rltrack.store.git import Repository
from rltrack.store.notes import STORE_REF, Note, diff_notes
from rltrack.store.objects import Objects
from rltrack.store.writer import Writer


def merge_into_store(repository: Repository, objects: Objects, writer: Writer, theirs: str) -> str:
    """Return the store's new tip, which contains `theirs`. Call it only under the store's lock."""
    ours = objects.resolve(STORE_REF)
    if ours is None:
        writer.point(STORE_REF, theirs, None)
        return theirs
    if ours == theirs or _contains(repository, ours, theirs):
        return ours
    only_theirs, only_ours = diff_notes(objects, ours, theirs)
    if (
        not only_ours
        and _contains(repository, theirs, ours)
        and writer.point(STORE_REF, theirs, ours)
    ):
        return theirs
    held = {note.target: note for note in only_ours}
    adopted = []
    for note in sorted(only_theirs):
        if note.target not in held or _preference(note) < _preference(held[note.target]):
            adopted.append(note)
        else:
            notify(f"note {note.target} was edited outside rltrack; the edit is ignored")
    return writer.commit(STORE_REF, [ours, theirs], {}, adopted=adopted)


def _preference(note: Note) -> tuple[bool, str]:
    """Every clone picks the same side: the true content, or else the lower id."""
    return note.blob != note.target, note.blob


def _contains(repository: Repository, tip: str, commit: str) -> bool:
    return repository.git("merge-base", "--is-ancestor", commit, tip, check=False).returncode == 0
