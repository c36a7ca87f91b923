"""The files that a version can pin, as the worktree or one commit has them."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable
from typing import Protocol

from rltrack.records.documents import MAX_DOCUMENT_BYTES
from rltrack.records.refusals import BadInput
from rltrack.store.git import Repository
from rltrack.store.objects import Objects
from rltrack.tracker.digests import file_digest, pin_digest
from rltrack.tracker.local import remember
from rltrack.tracker.stamps import Stamp, fresh_stamp, is_settled, stamp_of

# For a process that looks again and again, as a sweep or a server does.
_last_hashed: dict[str, tuple[Stamp, str]] = {}


class Files(Protocol):
    """Paths are relative to the repository's root. A missing file gives None."""

    repository: Repository
    is_worktree: bool

    def digest(self, path: str) -> str | None: ...
    def read(self, path: str) -> bytes | None: ...
    def expand(self, pattern: str) -> list[str]: ...


class WorktreeFiles:
    """With `copy`, a folder that stands in for the worktree, such as the one that jobs get."""

    is_worktree = True

    def __init__(self, repository: Repository, copy: str | None = None) -> None:
        self.repository, self.root = repository, copy or repository.root
        self._digests: dict[str, str | None] = {}
        self._expanded: dict[str, list[str]] = {}

    def relative(self, path: str) -> str | None:
        """None for a path that leads out of the checkout, by a link or otherwise."""
        real = os.path.realpath(os.path.join(self.root, path))
        inside = real.removeprefix(os.path.join(self.root, ""))
        return None if inside == real or ".git" in inside.split("/") else inside

    def digest(self, path: str) -> str | None:
        if path not in self._digests:
            self._digests[path] = self._digest_now(path)
        return self._digests[path]

    def _digest_now(self, path: str) -> str | None:
        whole = os.path.join(self.root, path)
        if (known := _last_hashed.get(whole)) and known[0] == fresh_stamp(whole):
            return known[1]
        found = self._regular_file(path)
        stamp = stamp_of(whole) if found == whole else None  # A link can lead elsewhere later.
        is_telling = stamp is not None and is_settled(stamp)
        try:
            digest = found and file_digest(self.repository, found, pin_digest)
        except OSError as error:
            raise unreadable(path, error) from None
        if digest and is_telling:
            _last_hashed[whole] = stamp, digest
        return digest

    def read(self, path: str) -> bytes | None:
        found = self._regular_file(path)
        return read_document_bytes(found) if found else None

    def expand(self, pattern: str) -> list[str]:
        """Globs and folders skip hidden files, and what git ignores unless it ignores them all."""
        if pattern not in self._expanded:
            self._expanded[pattern] = self._expand(pattern)
        return self._expanded[pattern]

    def _expand(self, pattern: str) -> list[str]:
        root = self.root
        if os.path.isfile(os.path.join(root, pattern)):
            return [pattern]
        import glob

        globs = (pattern, f"{pattern}/**", f"{glob.escape(pattern)}/**")
        matched = {
            os.path.normpath(path)
            for each in globs
            for path in glob.glob(each, root_dir=root, recursive=True)
        }
        found = {p for p in matched if os.path.isfile(os.path.join(root, p)) and _is_source(p)}
        return sorted(found - self.ignored(found) or found)

    def ignored(self, paths: Iterable[str]) -> set[str]:
        asked = b"".join(os.fsencode(f"./{path}\0") for path in paths)
        found = self.repository.git("check-ignore", "-z", "--stdin", stdin=asked, check=False)
        return {path.removeprefix("./") for path in _paths(found.stdout)}

    def outside_git(self, paths: Iterable[str], data_files: Iterable[str]) -> set[str]:
        """What no commit will hold: files ignored, in submodules or linked, and untracked data."""
        listed = self.repository.git("ls-files", "-z", "--stage").stdout
        modes = {path: m[:6] for m, _, path in (line.partition("\t") for line in _paths(listed))}
        submodules = tuple(f"{path}/" for path, mode in modes.items() if mode == "160000")
        wanted = set(paths)
        found = {p for p in wanted if p.startswith(submodules) or self.relative(p) != p}
        untracked = wanted - found - modes.keys()
        return found | (untracked & set(data_files)) | self.ignored(untracked)

    def _regular_file(self, path: str) -> str | None:
        inside = self.relative(path)
        found = inside and os.path.join(self.root, inside)
        return found if found and os.path.isfile(found) else None


class CommitFiles:
    """Without a commit, there are no files."""

    is_worktree = False

    def __init__(self, repository: Repository, objects: Objects, commit: str | None) -> None:
        self.repository, self._objects, self.commit = repository, objects, commit
        self._trees: dict[str, dict[bytes, tuple[bool, str]]] = {}
        self._digests: dict[str, str | None] = {}

    def digest(self, path: str) -> str | None:
        if path not in self._digests:
            oid = self.blob_id(path)
            self._digests[path] = oid and remember(
                self.repository, f"blob {oid}", "", lambda: self._blob_digest(oid)
            )
        return self._digests[path]

    def read(self, path: str) -> bytes | None:
        oid = self.blob_id(path)
        return self._objects.blob(oid) if oid else None

    def blob_id(self, path: str) -> str | None:
        """Of a submodule, its commit."""
        return self._entry(path, want_folder=False)

    def expand(self, pattern: str) -> list[str]:
        if self.blob_id(pattern):
            return [pattern]
        if self.commit is None:
            return []
        empty = self.repository.git("hash-object", "-t", "tree", "--stdin").stdout.decode().strip()
        options = ("-r", "-z", "--name-only", empty, self.commit, "--", *pathspecs([pattern]))
        listed = _paths(self.repository.git("diff-tree", *options).stdout)
        named = {part for part in pattern.split("/") if part.startswith(".")}
        return [
            path
            for path in listed
            if _is_source(path) and all(p[0] != "." or p in named for p in path.split("/"))
        ]

    def _blob_digest(self, oid: str) -> str | None:
        data = self._objects.blob(oid)
        return None if data is None else pin_digest(io.BytesIO(data))

    def _entry(self, path: str, *, want_folder: bool) -> str | None:
        if not path:
            return self.commit and self._objects.commit(self.commit)[0]
        folder, _, name = path.rpartition("/")
        if folder not in self._trees:
            tree = self._entry(folder, want_folder=True)
            self._trees[folder] = self._objects.tree(tree) if tree else {}
        is_folder, oid = self._trees[folder].get(os.fsencode(name), (None, None))
        return oid if is_folder == want_folder else None


def pathspecs(patterns: Iterable[str]) -> list[str]:
    """What git must be given to match a spec's `sources`."""
    forms = (":(literal){}", ":(glob){}", ":(glob){}/**")
    return [form.format(pattern) for pattern in patterns for form in forms]


def read_document_bytes(path: str) -> bytes:
    """One byte more than a document may hold, so that the parser can refuse it."""
    try:
        with open(path, "rb") as file:
            data = file.read(1 << 16)
            return data + file.read(MAX_DOCUMENT_BYTES) if len(data) == 1 << 16 else data
    except OSError as error:
        raise unreadable(path, error) from None


def unreadable(path: str, error: OSError) -> BadInput:
    return BadInput(
        "file_read_failed",
        f"cannot read {path}: {error.strerror or error}",
        "Check the path and its permissions.",
        {"file": path},
    )


def _is_source(path: str) -> bool:
    return "__pycache__" not in path.split("/") and not path.endswith("~")


def _paths(listed: bytes) -> list[str]:
    return os.fsdecode(listed).split("\0")[:-1]
