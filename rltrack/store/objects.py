"""Reading objects and refs, through git's plumbing or pygit2."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from typing import IO, cast

from rltrack.store.git import Repository, git_failed, require_recent_git, spawn_git

# `git cat-file` starts in 2 ms and pygit2 takes 60 ms to import, but then reads several times
# faster. So a process changes over once its round trips have cost about as much as the import.
_READS_BEFORE_PYGIT2 = 1000
_ANY_SIZE = 2**63
_LOOSE_REF = re.compile(r"([0-9a-f]{40}|[0-9a-f]{64})\n")


class TooLarge(ValueError):
    pass


class Objects:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._plumbing = Plumbing(repository)
        self._libgit2: Libgit2 | None = None
        self._reads = 0
        self._id_bytes = 32 if repository.hash_name == "sha256" else 20

    def resolve(self, ref: str) -> str | None:
        """What a ref, given in full, or `HEAD` points at now."""
        return _loose_ref(self._repository, ref) or self._plumbing.resolve(ref)

    def blob(self, oid: str, limit: int = _ANY_SIZE) -> bytes | None:
        """None if there is no such blob. Raises TooLarge, without reading it, past `limit`."""
        return self._read(oid, "blob", limit)

    def read_ahead(self, oids: Sequence[str], limit: int) -> Iterator[bytes | None]:
        """Many blobs, which git unpacks on another core. None leaves one for `blob` to judge."""
        done = 0
        if len(oids) > _READS_BEFORE_PYGIT2:
            for data in _streamed(self._repository, oids, limit):
                done += 1
                yield data
        yield from [None] * (len(oids) - done)

    def has_commit(self, oid: str) -> bool:
        return self._read(oid, "commit", _ANY_SIZE) is not None

    def commit(self, oid: str) -> tuple[str, list[str]]:
        """Its tree and its parents."""
        lines = self._required(oid, "commit").partition(b"\n\n")[0].split(b"\n")
        return lines[0][5:].decode(), [x[7:].decode() for x in lines if x.startswith(b"parent ")]

    def tree(self, oid: str) -> dict[bytes, tuple[bool, str]]:
        """For each name, whether it is a folder, and its id."""
        data, entries, at = self._required(oid, "tree"), {}, 0
        while at < len(data):
            end = data.index(b"\0", at)
            mode, _, name = data[at:end].partition(b" ")
            at = end + 1 + self._id_bytes
            if mode != b"160000":  # A submodule's commit is not in this repository.
                entries[name] = (mode == b"40000", data[end + 1 : at].hex())
        return entries

    def close(self) -> None:
        self._plumbing.close()
        self._libgit2 = None

    def _required(self, oid: str, kind: str) -> bytes:
        data = self._read(oid, kind, _ANY_SIZE)
        if data is None:
            raise git_failed("cat-file", f"{kind} {oid} is missing; run `git fsck`".encode())
        return data

    def _read(self, oid: str, kind: str, limit: int) -> bytes | None:
        self._reads += 1
        if self._reads == _READS_BEFORE_PYGIT2 and self._repository.hash_name == "sha1":
            # It only saves time, and its import fails on a machine without TLS certificates.
            with contextlib.suppress(Exception):
                self._libgit2 = Libgit2(self._repository)
        data = self._libgit2.read(oid, kind, limit) if self._libgit2 else None
        return self._plumbing.read(oid, kind, limit) if data is None else data


def _loose_ref(repository: Repository, ref: str) -> str | None:
    """A ref's own file overrides all else, and reading it wakes no process while we hold a lock."""
    folder = repository.git_dir if ref == "HEAD" else repository.common_dir
    try:
        descriptor = os.open(f"{folder}/{ref}", os.O_RDONLY | os.O_NOFOLLOW)
        try:
            text = os.fsdecode(os.read(descriptor, 4096))
        finally:
            os.close(descriptor)
    except (OSError, ValueError):
        return None
    if ref == "HEAD" and text.startswith("ref: refs/heads/"):
        return _loose_ref(repository, text[5:-1])
    return text[:-1] if _LOOSE_REF.fullmatch(text) else None


def _streamed(repository: Repository, oids: Sequence[str], limit: int) -> Iterator[bytes]:
    """It stops at the first that is no blob within the limit."""
    import threading

    mapping = ("-c", "core.packedGitWindowSize=2m", "-c", "core.packedGitLimit=128m")
    command = (*mapping, "cat-file", "--batch", "--buffer")
    with spawn_git(repository.root, *command, stderr=subprocess.DEVNULL, bufsize=1 << 16) as git:
        stdin, stdout = cast("tuple[IO[bytes], ...]", (git.stdin, git.stdout))

        def ask() -> None:
            with contextlib.suppress(BrokenPipeError), stdin:
                stdin.write("\n".join([*oids, ""]).encode())

        (asking := threading.Thread(target=ask, daemon=True)).start()
        try:
            while (found := stdout.readline().split())[1:2] == [b"blob"] and int(found[2]) <= limit:
                data = stdout.read(int(found[2]))
                if not stdout.read(1):
                    break
                yield data
        finally:
            git.kill()
            asking.join()


class Plumbing:
    """One `git cat-file` process, which reads every kind of repository."""

    def __init__(self, repository: Repository) -> None:
        self._root = repository.root
        self._process: subprocess.Popen[bytes] | None = None
        self._pid = os.getpid()

    def resolve(self, name: str) -> str | None:
        found = self._ask("info", name)
        return found[0] if found else None

    def read(self, oid: str, kind: str, limit: int) -> bytes | None:
        found = self._ask("contents", oid)
        if found is None or self._process is None:
            return None
        size = int(found[2])
        if size > limit:
            self.close()
            raise TooLarge(f"{size:,} bytes is above the limit of {limit:,}")
        stdout = cast("IO[bytes]", self._process.stdout)
        try:
            data, end = stdout.read(size), stdout.read(1)
        except BaseException:
            self.close()  # Or the next answer would be the rest of this one.
            raise
        if not end:
            self.close()
            return None
        return data if found[1] == kind else None

    def _ask(self, command: str, name: str) -> list[str] | None:
        for _ in range(2):  # Git's maintenance can take a pack from under the process.
            if self._process is None:
                self._process = spawn_git(
                    self._root,
                    "cat-file",
                    "--batch-command",
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,  # Ctrl-C is for us to handle.
                )
            stdin, stdout = cast(
                "tuple[IO[bytes], ...]", (self._process.stdin, self._process.stdout)
            )
            try:
                os.write(stdin.fileno(), f"{command} {name}\n".encode())
                answer = stdout.readline().decode().split()
            except BrokenPipeError:
                answer = []
            except BaseException:
                self.close()
                raise
            if answer:
                return answer if len(answer) == 3 else None
            self.close()
        require_recent_git()
        raise git_failed("cat-file", f"cannot read {name}; run `git fsck`".encode())

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None and self._pid == os.getpid():
            with process:
                process.kill()


class Libgit2:
    """It opens the objects alone, so no setting, extension or owner of the repository stops it."""

    def __init__(self, repository: Repository) -> None:
        import pygit2

        # Left alone it maps whole packs, so that reading a store takes as much memory as it has.
        pygit2.settings.mwindow_size, pygit2.settings.mwindow_mapped_limit = 2 << 20, 128 << 20
        self._odb = pygit2.Odb(os.path.join(repository.common_dir, "objects"))
        self._errors = (pygit2.GitError, KeyError, OSError)

    def read(self, oid: str, kind: str, limit: int) -> bytes | None:
        """None leaves it to git: libgit2 can miss an object while packs are being replaced."""
        with contextlib.suppress(*self._errors):
            if limit == _ANY_SIZE or self._odb.read_header(oid)[1] <= limit:
                found_kind, data = self._odb.read(oid)
                return data if found_kind == _KIND_CODES[kind] else None
        return None


_KIND_CODES = {"commit": 1, "tree": 2, "blob": 3}
