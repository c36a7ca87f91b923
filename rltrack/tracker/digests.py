"""SHA-256 digests of files: exact for weights, and blind to line ends for pinned text."""

from __future__ import annotations

import errno
import hashlib
import os
import re
import stat
from collections.abc import Callable
from io import BufferedIOBase

from rltrack.records.refusals import BadInput
from rltrack.store.git import Repository
from rltrack.tracker.local import remember
from rltrack.tracker.stamps import is_settled, stamp_from

_CHUNK_BYTES = 1 << 20
_LFS_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\r?\noid sha256:([0-9a-f]{64})\r?\nsize \d+\s*"
)


def pin_digest(file: BufferedIOBase) -> str:
    chunk = file.read(_CHUNK_BYTES)
    if pointer := _LFS_POINTER.fullmatch(chunk):
        return pointer[1].decode()
    is_text, digest = b"\0" not in chunk[:8000], hashlib.sha256()  # Git's own test for text.
    while chunk:
        following = file.read(_CHUNK_BYTES)
        if chunk.endswith(b"\r") and following.startswith(b"\n"):
            chunk, following = chunk[:-1], b"\r" + following
        digest.update(chunk.replace(b"\r\n", b"\n") if is_text else chunk)
        chunk = following
    return digest.hexdigest()


def exact_digest(file: BufferedIOBase) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()


def file_digest(
    repository: Repository | None, path: str, method: Callable[[BufferedIOBase], str]
) -> str:
    """A large file is read once, until it changes, if there is a repository."""
    if not stat.S_ISREG(os.stat(path).st_mode):  # A pipe or a device may never end.
        raise OSError(errno.EINVAL, "not a regular file", path)
    with open(path, "rb") as file:
        seen = os.fstat(file.fileno())
        stamp = stamp_from(seen)
        if repository is None or seen.st_size < _CHUNK_BYTES or not is_settled(stamp):
            return method(file)
        return remember(repository, f"{method.__name__} {path}", str(stamp), lambda: method(file))


def weights_digest(repository: Repository | None, path: str) -> str:
    """A file's SHA-256; for a folder, that of its `sha256sum` listing, sorted by path."""
    if not os.path.isdir(path):
        return file_digest(repository, path, exact_digest)

    def refuse(error: OSError) -> None:
        raise error

    files = []
    for folder, _, names in os.walk(path, onerror=refuse, followlinks=True):
        for name in names:
            files.append(os.path.join(folder, name))
            os.stat(files[-1])  # Fails on links in a circle, which the walk would never leave.
    if not files:
        raise BadInput("empty_checkpoint", f"the folder {path} is empty", "Save the weights first.")
    listed = sorted((os.fsencode(os.path.relpath(file, path)), file) for file in files)
    lines = [
        b"%b  %b\n" % (file_digest(repository, file, exact_digest).encode(), name)
        for name, file in listed
    ]
    return hashlib.sha256(b"".join(lines)).hexdigest()
