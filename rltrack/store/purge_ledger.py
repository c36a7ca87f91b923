"""How far this clone has carried its purges, so that an interrupted one is finished later."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable

from rltrack.store.disk import storage_faults
from rltrack.store.git import Repository
from rltrack.system import replace_file


class Entry:
    """A list of ids in a file, which is absent when there are none."""

    def __init__(self, repository: Repository, name: str) -> None:
        self._path = os.path.join(repository.home, "purges", name)

    def read(self) -> list[str]:
        try:
            with open(self._path, encoding="latin-1") as file:
                return file.read().split()
        except FileNotFoundError:
            return []

    @storage_faults()
    def write(self, ids: Iterable[str]) -> None:
        if text := "\n".join(ids):
            replace_file(self._path, text.encode())
        else:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._path)


class PurgeLedger:
    def __init__(self, repository: Repository) -> None:
        # The tombstones that the store's history is known to honour.
        self.applied = Entry(repository, "applied")
        # Blobs that are out of the history, but not yet out of the packs.
        self.unshredded = Entry(repository, "unshredded")
        # Refs that only erased records kept alive, and that are still to be deleted.
        self.released = Entry(repository, "released")
        # Blobs that something other than the store still refers to.
        self.held = Entry(repository, "held")
        # A fetched tip whose history holds purged content, and ours that has all the rest of it.
        self.replacement = Entry(repository, "replacement")
