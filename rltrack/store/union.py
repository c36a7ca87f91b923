"""Merging two stores. Facts only grow, so it is set union: a missing note is never a deletion.

A tombstone is the one exception. A history that holds what one condemns is never made a parent:
its other notes are carried over, and it is left behind.
"""

from __future__ import annotations

from rltrack.records.notices import notify
from rltrack.store.facts import Facts
from rltrack.store.git import NO_HOOKS, Repository, contains
from rltrack.store.index import Index
from rltrack.store.notes import STORE_REF, Note, diff_notes
from rltrack.store.objects import Objects
from rltrack.store.purge_ledger import PurgeLedger
from rltrack.store.shredding import SCRATCH_REF, reachable_among
from rltrack.store.tombstones import PurgeRules, Tombstones
from rltrack.store.writer import RefMoved, Writer


class Union:
    """One merge, under the store's lock: index `incoming`, then `publish` on those facts."""

    def __init__(
        self, repository: Repository, objects: Objects, writer: Writer, ours: str, theirs: str
    ) -> None:
        self._repository, self._objects, self._writer = repository, objects, writer
        self._ours, self._theirs = ours, theirs
        self._ledger = PurgeLedger(repository)
        self._is_known = contains(repository, ours, theirs)
        only_theirs, only_ours = (
            (set[Note](), set[Note]()) if self._is_known else diff_notes(objects, ours, theirs)
        )
        held = {note.target: note for note in only_ours}
        self.incoming: list[Note] = []
        for note in sorted(only_theirs):
            if note.target not in held or _preference(note) < _preference(held[note.target]):
                self.incoming.append(note)
            else:
                notify(f"note {note.target} was edited outside rltrack; the edit is ignored")
        arriving = {note.target for note in self.incoming}
        self._staying = sorted(note for note in only_ours if note.target not in arriving)
        # False if the result is not simply our notes plus the incoming ones.
        self.only_adds = arriving.isdisjoint(held)
        self.erased = 0  # Of the notes that our history held.

    def publish(self, facts: Facts, index: Index, rules: PurgeRules) -> str:
        """Return the store's new tip. Raises RefMoved if it is no longer where it was read."""
        tombstones = Tombstones(facts, rules)
        if not tombstones.ids:
            return self._join()
        stragglers = tombstones.stragglers(index)
        condemned = tombstones.listed | stragglers
        in_theirs = self._holds(condemned, self._theirs, f"^{self._ours}")
        # Our history was searched when we last met a new tombstone.
        must_search = tombstones.ids != self._ledger.applied.read() or stragglers - in_theirs
        in_ours = self._holds(condemned, self._ours) if must_search else set()
        erased = tombstones.erasable(self._objects, in_ours | in_theirs)
        if erased:
            records = [record for record in erased.values() if record]
            released = rules.released_refs(facts, records)
            self._ledger.released.write(released.union(self._ledger.released.read()))
            self._ledger.unshredded.write({*erased, *self._ledger.unshredded.read()})
            self.erased = len(in_ours & erased.keys())
            tip = self._leave_behind(set(erased), keeps_ours=not self.erased)
        else:
            tip = self._join()
        self._ledger.applied.write(tombstones.ids)
        return tip

    def _holds(self, blobs: set[str], *revisions: str) -> set[str]:
        return reachable_among(self._repository, blobs, *revisions)

    def _join(self) -> str:
        ours, theirs = self._ours, self._theirs
        if self._is_known:
            return ours
        if (
            not self._staying
            and contains(self._repository, theirs, ours)
            and self._writer.point(STORE_REF, theirs, ours)
        ):
            return theirs
        if not self.only_adds:  # Stock git may have moved the edited note, so start from theirs.
            return self._writer.commit(STORE_REF, [theirs, ours], {}, adopted=self._staying)
        return self._writer.commit(STORE_REF, [ours, theirs], {}, adopted=self.incoming)

    def _leave_behind(self, erased: set[str], *, keeps_ours: bool) -> str:
        self.only_adds = False
        self.incoming = [note for note in self.incoming if note.blob not in erased]
        keeps_theirs = not keeps_ours and not self._holds(erased, self._theirs)
        base = self._ours if keeps_ours else self._theirs if keeps_theirs else None
        ours = diff_notes(self._objects, base, self._ours)[0]
        # Where both sides have a note, the preferred one comes last, and so wins.
        notes = [note for note in sorted(ours) if note.blob not in erased]
        notes += [] if keeps_theirs and not notes else self.incoming
        tip = base if base and not notes else self._commit_aside(base, notes)
        if not keeps_theirs:
            self._ledger.replacement.write([self._theirs, tip])
        if not self._writer.point(STORE_REF, tip, self._ours):
            raise RefMoved(STORE_REF)
        return tip

    def _commit_aside(self, parent: str | None, notes: list[Note]) -> str:
        """The writer moves a ref only forwards."""
        self._repository.git(*NO_HOOKS, "update-ref", "-d", SCRATCH_REF)
        commit = self._writer.commit(SCRATCH_REF, [parent] if parent else [], {}, adopted=notes)
        self._writer.close()
        return commit


def _preference(note: Note) -> tuple[bool, str]:
    """Every clone picks the same side: the true content, or else the lower id."""
    return note.blob != note.target, note.blob
