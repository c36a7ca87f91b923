"""One controller for each loop. The kernel frees the lease when its holder dies; age never does."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rltrack.records.record import Record
from rltrack.records.refusals import Refusal
from rltrack.store.git import Repository
from rltrack.system import host_name, try_lock

_TRIES = 20  # `is_leased` takes the lock for an instant, too.


def _path(repository: Repository, loop: Record) -> str:
    return os.path.join(repository.home, "leases", loop.id)


@contextmanager
def leased(repository: Repository, loop: Record) -> Iterator[None]:
    os.makedirs(os.path.dirname(path := _path(repository, loop)), exist_ok=True)
    with open(path, "a+b", buffering=0) as file:
        for _ in range(_TRIES):
            if try_lock(file.fileno()):
                break
            time.sleep(0.025)
        else:
            file.seek(0)
            holder = file.read(200).decode(errors="replace")
            raise Refusal(
                "loop_held",
                f"{holder or 'another process'} is running {loop.body['name']}",
                "Watch it with `rltrack loop status`, or stop that process.",
            )
        file.truncate(0)
        file.write(f"process {os.getpid()} on {host_name()}".encode())
        yield


def is_leased(repository: Repository, loop: Record) -> bool:
    try:
        with open(_path(repository, loop), "rb") as file:
            return not try_lock(file.fileno(), shared=True)
    except OSError:
        return False
