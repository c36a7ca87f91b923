"""The writers' lock of one clone, shared by its worktrees."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rltrack.records.refusals import BadInput, TryAgain
from rltrack.system import host_name, in_forked_child, try_lock, unlock

_DEFAULT_WAIT_SECONDS = "30"
_LONGEST_PAUSE_SECONDS = 0.004
_LONG_HOLD_SECONDS = 0.05
_open_descriptors: set[int] = set()
_stand_back_until: dict[str, float] = {}


class Taken(NamedTuple):
    is_held: bool  # False only if it stopped being needed.
    was_busy: bool


@contextmanager
def locked(path: str, is_needed: Callable[[], object] = lambda: True) -> Iterator[Taken]:
    """The kernel frees the lock when its holder dies, so there is never one to clear."""
    if (left := _stand_back_until.pop(path, 0) - time.monotonic()) > 0:
        time.sleep(left)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    descriptor, pid = os.open(path, os.O_RDWR | os.O_CREAT, 0o666), os.getpid()
    _open_descriptors.add(descriptor)
    taken_at = None
    try:
        is_busy = not try_lock(descriptor)
        if is_held := not is_busy or _wait_for(descriptor, is_needed):
            os.write(descriptor, f"process {pid} on {host_name()}".ljust(128).encode())
            taken_at = time.monotonic()
        yield Taken(is_held, is_busy)
    finally:
        if pid == os.getpid():
            _open_descriptors.discard(descriptor)
            unlock(descriptor)
            os.close(descriptor)
            # Waiters poll, so slow writes that came back to back would keep them out for good.
            if taken_at and (now := time.monotonic()) - taken_at > _LONG_HOLD_SECONDS:
                _stand_back_until[path] = now + 1.5 * _LONGEST_PAUSE_SECONDS


def _wait_for(descriptor: int, is_needed: Callable[[], object]) -> bool:
    began, pause, patience = time.monotonic(), 0.0005, _patience()
    while not try_lock(descriptor):
        if not is_needed():
            return False
        waited = time.monotonic() - began
        if waited > patience:
            holder = os.read(descriptor, 128).decode(errors="replace").strip()
            raise TryAgain(
                "lock_conflict",
                f"{holder or 'another process'} has held the store's lock for {waited:.0f} s",
                "Try again when that process has finished, or stop it.",
                {"holder": holder, "waited_seconds": round(waited, 1)},
            )
        time.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
    return True


def _patience() -> float:
    given = os.environ.get("RLTRACK_LOCK_SECONDS") or _DEFAULT_WAIT_SECONDS
    try:
        return float(given)
    except ValueError:
        raise BadInput(
            "invalid_lock_seconds",
            f"RLTRACK_LOCK_SECONDS is {given!r:.40}",
            "Set it to a number of seconds, such as 120.",
        ) from None


def _let_go() -> None:
    """A forked child must not keep the lock alive after its parent dies."""
    while _open_descriptors:
        os.close(_open_descriptors.pop())


in_forked_child(_let_go)
