"""Which recorded commands this clone may run unasked: those that it recorded itself.

A record's author, commit and nonce are whatever its writer chose. So the proof is a file in the
git directory, which no fetch can write, named by the record's hash.
"""

from __future__ import annotations

import contextlib
import os

from rltrack.store.git import Repository
from rltrack.tracker.view import View


def mark_own(view: View, record_id: str) -> None:
    """Call it in the transaction that adds a record with a command."""

    def mark() -> None:
        with contextlib.suppress(OSError):  # Then it is asked about, like a stranger's.
            os.makedirs(os.path.dirname(path := _path(view.repository, record_id)), exist_ok=True)
            open(path, "wb").close()

    view.transaction.after_commit.append(mark)


def is_own(repository: Repository, record_id: str) -> bool:
    return os.path.exists(_path(repository, record_id))


def _path(repository: Repository, record_id: str) -> str:
    return os.path.join(repository.home, "own-commands", record_id)
