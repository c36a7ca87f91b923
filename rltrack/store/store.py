"""Snapshots to read from, and the one transaction that every write goes through."""

from __future__ import annotations

import contextlib
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rltrack.records.notices import notify
from rltrack.records.refusals import BadInput, Refusal, TryAgain
from rltrack.store.disk import storage_faults
from rltrack.store.facts import Facts
from rltrack.store.git import GitError, Repository
from rltrack.store.index import Index, IndexDamaged, require_capable_sqlite
from rltrack.store.index_handle import IndexHandle
from rltrack.store.indexing import Indexer, Summarize
from rltrack.store.journal import Journal, Position
from rltrack.store.lock import locked
from rltrack.store.memo import Memo
from rltrack.store.notes import NOTES_REF, STORE_REF
from rltrack.store.objects import Objects
from rltrack.store.pace import Pace, can_act_later
from rltrack.store.packs import consolidate
from rltrack.store.purge_ledger import PurgeLedger
from rltrack.store.tombstones import PurgeRules, Tombstones
from rltrack.store.transaction import Transaction
from rltrack.store.writer import RefMoved, Writer

if TYPE_CHECKING:
    from rltrack.store.receiving import Received

SETTINGS_FILE = "rltrack.toml"
_MERGE_ATTEMPTS = 20
_CANNOT_WRITE = ("store_write_failed", "git_failed")  # Which must not stop a reader.
_RUSH = 200  # Transactions without a pause: a second or so of commits.
_MOST_JOURNAL_BYTES = 512 << 10


class Store:
    """For one thread of one process."""

    def __init__(self, repository: Repository, summarize: Summarize, rules: PurgeRules) -> None:
        self.repository, self._summarize, self.rules = repository, summarize, rules
        self.objects = Objects(repository)
        self.writer = Writer(repository, self.objects)
        self.indexer = Indexer(repository, self.objects, summarize)
        self._journal, self._pace = Journal(repository), Pace(delays_exit=True)
        self._journaled_to = 0
        self.memo: Memo | None = None  # For snapshots; a transaction derives everything anew.
        self.index_handle = IndexHandle(os.path.join(repository.home, "index"))
        self._holds_lock = self._waited_for_lock = self._has_warned = False
        self._pid = os.getpid()

    def exists(self) -> bool:
        return any(self.objects.resolve(ref) for ref in (STORE_REF, NOTES_REF))

    def require(self) -> None:
        """Refuse before `init`, without leaving so much as a lock file."""
        if not self.exists():
            raise self._no_store()

    def create(self) -> bool:
        """Start an empty store, unless there is one."""
        with self.lock():
            if self.exists():
                return False
            self.writer.commit(STORE_REF, [], {}, follower=NOTES_REF)
            return True

    @contextmanager
    def lock(self, is_needed: Callable[[], object] = lambda: True) -> Iterator[None]:
        """It stops waiting, and goes on without the lock, once that is no longer needed."""
        if self._holds_lock:
            yield
            return
        path = os.path.join(self.repository.home, "lock")
        with contextlib.ExitStack() as stack:
            with storage_faults():
                taken = stack.enter_context(locked(path, is_needed))
            self._holds_lock, self._waited_for_lock = taken
            try:
                yield
            finally:
                self._holds_lock = False

    @contextmanager
    def snapshot(self) -> Iterator[Facts]:
        with self.index_handle.in_use:
            index, tip = self._begin("BEGIN")
            try:
                yield Facts(index, self.objects, tip, self.memo)
            finally:
                index.db.rollback()

    @contextmanager
    def transaction(
        self, *, dry_run: bool = False, may_wait: bool = False
    ) -> Iterator[Transaction]:
        """Lock, read the tip, let the guards run, then publish all or nothing.

        Raises RefMoved if something that does not take our lock moved the tip meanwhile.
        In a rush, one that `may_wait` goes into the journal, and into git when the rush is over.
        """
        with self.lock(), self.index_handle.in_use:
            index, tip = self._begin("BEGIN IMMEDIATE", on_journal=may_wait)
            may_wait = may_wait and self._is_in_a_rush()
            transaction = Transaction(self.repository, index, self.objects, tip)
            transaction.is_dry_run = dry_run
            try:
                yield transaction
                if dry_run:
                    transaction.abort()
                    return
                if transaction.blobs:
                    self._publish(index, transaction, may_wait)
            except BaseException:
                transaction.abort()
                raise
            finally:
                index.db.rollback()
            for action in transaction.after_commit:
                action()

    def _is_in_a_rush(self) -> bool:
        is_busy = self._waited_for_lock or self._pace.streak >= _RUSH or self._journal.size()
        return bool(is_busy) and can_act_later()

    def _publish(self, index: Index, transaction: Transaction, may_wait: bool) -> None:
        for action in transaction.before_commit:
            action()
        self.summarize(transaction)
        tip, blobs = transaction.tip, transaction.blobs
        size = self._journal.size() + sum(map(len, blobs.values()))
        with storage_faults():
            try:
                if may_wait and size < _MOST_JOURNAL_BYTES:
                    reached = Position(tip, self._journal.append(blobs), next(reversed(blobs)))
                else:
                    reached = Position(self._commit(tip, blobs))
            except KeyboardInterrupt:
                transaction.after_abort.clear()  # It may have landed, so undo nothing.
                raise
        transaction.after_abort.clear()
        with contextlib.suppress(sqlite3.Error):  # It is on the disk, and the index will catch up.
            index.set_tip(str(reached))
            index.db.commit()
        self._pace.count()
        self._journaled_to = reached.size
        if reached.size:
            self._pace.after_rush(self._commit_journal_apart)

    def _commit(self, tip: str, blobs: dict[str, bytes]) -> str:
        """With whatever waits in the journal."""
        waiting = self._journal.blobs()
        tip = self.writer.commit(STORE_REF, [tip], waiting | blobs, follower=NOTES_REF)
        with contextlib.suppress(GitError, OSError):  # It has landed; the next write tries again.
            if self._journal.size():
                self._journal.clear()
            consolidate(self.repository)
        return tip

    def _commit_journal(self) -> None:
        """Call it under the lock."""
        while size := self._journal.size():
            tip = self.objects.resolve(STORE_REF) or self.objects.resolve(NOTES_REF)
            if tip is None:
                raise self._no_store()
            try:
                with storage_faults():
                    committed = self._commit(tip, {})
                    if self._journal.size():
                        self._journal.clear()  # To learn why that failed.
            except RefMoved:
                continue
            except IndexDamaged:
                self.index_handle.current()  # So that there is one to discard.
                self.discard_index()
            else:
                with contextlib.suppress(sqlite3.Error), self.index_handle.in_use:
                    self._advance_index((tip, size), committed)

    def _advance_index(self, expected: tuple[str, int], tip: str) -> None:
        """It has the journal's records already, and need not read them again."""
        if (index := self.index_handle.current()).try_begin_writing():
            with index.db:
                if _position(index) == expected:
                    index.set_tip(tip)

    @contextmanager
    def _without_journal(self) -> Iterator[bool]:
        """Commit what waits there, and keep the lock meanwhile. False if a reader cannot."""
        is_writer, is_stuck = self._holds_lock, False
        with contextlib.ExitStack() as stack:
            if self._journal.size() and not self.index_handle.is_mid_operation:
                try:
                    stack.enter_context(self.lock(self._journal.size))
                    if self._holds_lock:
                        self._commit_journal()
                except Refusal as refusal:
                    stack.close()
                    if is_writer or refusal.code not in (*_CANNOT_WRITE, "lock_conflict"):
                        raise
                    self._warn_once("the latest runs have not reached git", refusal)
                    is_stuck = True
            yield not is_stuck

    def _warn_once(self, cause: str, refusal: Refusal) -> None:
        if not self._has_warned:
            notify(f"{cause}, so this may lack records: {refusal.message}")
        self._has_warned = True

    def _commit_journal_apart(self) -> None:
        """For another thread, which needs a hold on the store of its own."""

        def is_ours() -> bool:  # Or else a later writer will do it.
            return self._journal.size() == self._journaled_to > 0

        if is_ours():
            apart = Store(self.repository, self._summarize, self.rules)
            # If it cannot, the next command will.
            with contextlib.closing(apart), contextlib.suppress(Refusal), apart.lock(is_ours):
                if apart._holds_lock:
                    apart._commit_journal()

    def summarize(self, transaction: Transaction) -> None:
        """Bring listings up to date with what the transaction has added."""
        self.indexer.write_summaries(self.index, transaction, transaction.touched)

    def prepare_retry(self, error: Exception) -> None:
        if isinstance(error, sqlite3.Error):
            require_capable_sqlite()
        if isinstance(error, sqlite3.OperationalError) and "no such" not in str(error):
            if self.index_handle.move_to_memory():
                return
            raise Refusal(
                "store_write_failed",
                f"cannot use the index in {self.repository.home}: {error}",
                "Check its permissions and free space. Deleting the index folder is always safe.",
            ) from None
        if isinstance(error, IndexDamaged | sqlite3.DatabaseError):
            self.discard_index()

    def discard_index(self) -> None:
        self.index_handle.discard()

    def close(self) -> None:
        if self._pid != os.getpid():
            return
        self.writer.close()
        self.objects.close()
        self.index_handle.close_if_idle()

    @property
    def index(self) -> Index:
        return self.index_handle.opened

    def _begin(self, statement: str, *, on_journal: bool = False) -> tuple[Index, str]:
        """Open an SQLite transaction in which the index holds the store's tip."""
        if on_journal and self._journal.size():
            tip, index = self._reconciled_tip(), self.index_handle.current()
            index.db.execute(statement)
            if _position(index) == (tip, self._journal.size()):
                return index, tip
            index.db.rollback()
        while True:
            with self._without_journal() as is_committed:
                tip, index = self._reconciled_tip(), self.index_handle.current()
                index.db.execute(statement)
                indexed = index.tip()
                # If it is ahead of the tip that we read, a writer has published since.
                if indexed is not None and (indexed == tip or indexed == self.tip()):
                    return index, indexed
                index.db.rollback()
                # A writer that holds the index is about to bring it up to date itself.
                if index.try_begin_writing():
                    with index.db:
                        if not (is_committed and self._journal.size()):
                            self.indexer.catch_up(index, self._own_tip())

    def _own_tip(self) -> str:
        if (tip := self.objects.resolve(STORE_REF)) is None:
            raise self._no_store()
        return tip

    def tip(self) -> str:
        """The commit that holds every write so far."""
        with self._without_journal():
            return self._reconciled_tip()

    def _reconciled_tip(self) -> str:
        """After taking in whatever changed the notes ref behind our back."""
        published, tip = self.objects.resolve(NOTES_REF), self.objects.resolve(STORE_REF)
        if tip is None and published is None:
            raise self._no_store()
        if tip is not None and (published == tip or self.index_handle.is_mid_operation):
            return tip
        if tip is not None and not self._holds_lock and published in self.objects.commit(tip)[1]:
            return tip  # A writer is between its two refs.
        try:
            return self.receive(published or str(tip)).tip
        except Refusal as refusal:
            if tip is None or self._holds_lock or refusal.code not in _CANNOT_WRITE:
                raise
            self._warn_once(f"{NOTES_REF} is not merged in", refusal)
            return tip

    def merge(self, commit: str) -> str:
        """Make the store the union of itself and a fetched tip, and return its new tip.

        That contains `commit`, unless `commit`'s history holds content that was purged.
        """
        return self.receive(commit).tip

    def receive(self, commit: str) -> Received:
        """As `merge`. Call it outside any snapshot or transaction."""
        from rltrack.store.receiving import reconcile

        if self.index_handle.is_mid_operation:
            raise RuntimeError("the store cannot be merged inside a read, batch() or dry_run()")
        if not self.objects.has_commit(commit):
            raise Refusal(
                "not_a_store",
                f"{commit} is not a commit, so it is no copy of the store",
                f"Delete the {NOTES_REF} that points at it; the next push restores it.",
            )
        with self.lock(), storage_faults(), self.index_handle.in_use:
            self._commit_journal()
            for _ in range(_MERGE_ATTEMPTS):
                try:
                    return reconcile(self, commit)
                except (RefMoved, IndexDamaged, sqlite3.DatabaseError) as error:
                    self.prepare_retry(error)
        raise interrupted()

    def has_new_tombstones(self, facts: Facts) -> bool:
        return bool(
            set(Tombstones(facts, self.rules).ids)
            - set(PurgeLedger(self.repository).applied.read())
        )

    def _no_store(self) -> Refusal:
        if os.path.exists(os.path.join(self.repository.root, SETTINGS_FILE)):
            return Refusal(
                "store_not_fetched",
                f"{SETTINGS_FILE} says that this project has a store, but this clone lacks it",
                "Run `rltrack init` to fetch it, or `rltrack init --empty` to start afresh.",
            )
        return BadInput(
            "not_initialized", "this repository has no rltrack store yet", "Run `rltrack init`."
        )


def _position(index: Index) -> tuple[str, int] | None:
    """The commit and the size of journal that it holds."""
    return Position.parse(indexed)[:2] if (indexed := index.tip()) else None


def interrupted() -> TryAgain:
    return TryAgain(
        "store_changed",
        "the store or its index was changed from outside while this ran; nothing was written",
        "Try again.",
    )
