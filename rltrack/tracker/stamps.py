"""Telling that a file is as it was, without reading it."""

from __future__ import annotations

import os
import time

Stamp = tuple[int, int, int, int, int] | None  # Changed, inode, size, mode and written.


def stamp_of(path: str) -> Stamp:
    try:
        return stamp_from(os.lstat(path))
    except OSError:
        return None


def fresh_stamp(path: str) -> Stamp:
    """Of what a path leads to. It is opened, since NFS may answer `stat` from its cache."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except (OSError, ValueError):
        return None
    try:
        return stamp_from(os.fstat(descriptor))
    finally:
        os.close(descriptor)


def stamp_from(seen: os.stat_result) -> Stamp:
    return seen.st_ctime_ns, seen.st_ino, seen.st_size, seen.st_mode, seen.st_mtime_ns


def is_settled(stamp: Stamp) -> bool:
    """A file that changed within the last tick of its clock could change again unseen."""
    if stamp is None:
        return True
    return time.time_ns() - stamp[0] > (50_000_000 if stamp[0] % 10**9 else 2 * 10**9)
