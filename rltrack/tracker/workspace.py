"""Where operations run: on one snapshot if they read, in one transaction if they write."""

from __future__ import annotations

import functools
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Concatenate, ParamSpec, TypeVar

from rltrack.store.git import Repository, absolute
from rltrack.store.index import IndexDamaged
from rltrack.store.memo import Memo
from rltrack.store.store import Store, interrupted
from rltrack.store.transaction import Transaction
from rltrack.store.writer import RefMoved
from rltrack.tracker.purge_rules import PURGE_RULES
from rltrack.tracker.run_state import summarize_runs
from rltrack.tracker.spools import SpoolSealed, list_spools
from rltrack.tracker.view import View

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
_ATTEMPTS = 8


class _Session:
    """One thread's hold on the store."""

    def __init__(self, repository: Repository) -> None:
        self.pid = os.getpid()
        self.store = Store(repository, summarize_runs, PURGE_RULES)
        self.transaction: Transaction | None = None
        self.block: object = None  # Stands for the innermost `batch()` or `dry_run()`.
        self.reading: View | None = None
        weakref.finalize(self, self.store.close)


class Workspace:
    """A checkout and its store. Threads and forked children may share it."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._folder = None if path is None else absolute(path)
        self.repository = Repository(self._folder or ".")
        self._local = threading.local()

    @property
    def store(self) -> Store:
        return self._session.store

    def locate(self, path: str | os.PathLike[str]) -> str:
        """Relative paths start at the folder that was opened, or else at the working directory."""
        return absolute(os.path.join(self._folder or "", path))

    def reuse_answers(self) -> None:
        """For a server: this thread's reads keep their slow steps until the store changes.

        The checkout is still read every time. Results may now share parts, so do not change them.
        """
        self.store.memo = self.store.memo or Memo()

    def batch(self) -> AbstractContextManager[None]:
        """Make the block's writes one transaction: all land, or none. It holds the store's lock."""
        return self._block(dry_run=False)

    def dry_run(self) -> AbstractContextManager[None]:
        """Give the block's writes their verdicts, and write nothing."""
        self.require_no_transaction("dry_run")
        return self._block(dry_run=True)

    @property
    def open_block(self) -> object:
        """The same object for all that is written, or taken back, together; None outside one."""
        return self._session.block

    def require_no_transaction(self, operation: str) -> None:
        """For what reaches past the store, and so could not be taken back with it."""
        if self._session.transaction is not None:
            raise RuntimeError(f"{operation}() cannot be used inside batch() or dry_run()")

    def read(self, operation: Callable[[View], Result]) -> Result:
        session = self._session
        if session.transaction is not None:
            try:
                return operation(View(self, session.transaction))
            finally:
                session.transaction.forget()
        if session.reading is not None:
            return operation(session.reading)

        def attempt() -> Result:
            spools = list_spools(self.repository)  # First, so that none is sealed unseen.
            with session.store.snapshot() as facts:
                session.reading = View(self, facts, spools)
                try:
                    return operation(session.reading)
                finally:
                    session.reading = None

        return self._with_retries(attempt)

    def write(
        self, operation: Callable[[View], Result], *, recover: bool = True, may_wait: bool = False
    ) -> Result:
        """The operation's guards and writes see one tip; if that moves, it runs again.

        One that `may_wait` must not ask git what the store holds: see `Store.transaction`.
        """
        if (transaction := self._session.transaction) is not None:
            with transaction.step():
                return operation(View(self, transaction))

        def attempt() -> Result:
            with self._transaction(dry_run=False, recover=recover, may_wait=may_wait) as opened:
                return operation(View(self, opened))

        return self._with_retries(attempt)

    @contextmanager
    def _block(self, *, dry_run: bool) -> Iterator[None]:
        session = self._session
        outer, session.block = session.block, object()
        try:
            with self._all_or_nothing(dry_run=dry_run):
                yield
        finally:
            session.block = outer

    @contextmanager
    def _all_or_nothing(self, *, dry_run: bool) -> Iterator[None]:
        if (transaction := self._session.transaction) is not None:
            with transaction.step():
                yield
            return
        try:
            with self._transaction(dry_run=dry_run, recover=not dry_run):
                yield
        except (RefMoved, IndexDamaged, sqlite3.DatabaseError) as error:
            if isinstance(error, sqlite3.DatabaseError) and not _raised_by_the_store(error):
                raise
            self.store.prepare_retry(error)
            raise interrupted() from None

    @contextmanager
    def _transaction(
        self, *, dry_run: bool, recover: bool, may_wait: bool = False
    ) -> Iterator[Transaction]:
        from rltrack.tracker.sealing import recover_dead_spools

        session = self._session
        if session.reading is not None:
            raise RuntimeError("an operation that reads cannot start a write")
        session.store.require()
        _ = self.repository.author, session.store.index  # Slow once; others need not wait.
        with session.store.lock():
            if recover:
                recover_dead_spools(self)
            with session.store.transaction(dry_run=dry_run, may_wait=may_wait) as transaction:
                session.transaction = transaction
                try:
                    yield transaction
                finally:
                    session.transaction = None

    def _with_retries(self, attempt: Callable[[], Result]) -> Result:
        for _ in range(_ATTEMPTS):
            try:
                return attempt()
            except (RefMoved, SpoolSealed, IndexDamaged, sqlite3.DatabaseError) as error:
                self.store.prepare_retry(error)
        raise interrupted()

    @property
    def _session(self) -> _Session:
        session: _Session | None = getattr(self._local, "session", None)
        if session is None or session.pid != os.getpid():
            session = self._local.session = _Session(self.repository)
        return session


def _raised_by_the_store(error: BaseException) -> bool:
    """A block may use SQLite for ends of its own."""
    import traceback

    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return str(frame.f_globals["__name__"]).startswith("rltrack.")


def reads(
    operation: Callable[Concatenate[View, Arguments], Result],
) -> Callable[Concatenate[Workspace, Arguments], Result]:
    @functools.wraps(operation)
    def run(workspace: Workspace, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return workspace.read(lambda view: operation(view, *args, **kwargs))

    return run


def writes(
    operation: Callable[Concatenate[View, Arguments], Result],
) -> Callable[Concatenate[Workspace, Arguments], Result]:
    @functools.wraps(operation)
    def run(workspace: Workspace, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return workspace.write(lambda view: operation(view, *args, **kwargs))

    return run
