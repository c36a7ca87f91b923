"""How a worktree differs from its commit. It only reads: not even the index is refreshed."""

from __future__ import annotations

import contextlib
import os
import stat
from collections import deque
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from rltrack.store.git import Repository
from rltrack.store.objects import Objects
from rltrack.tracker import snapshot_policy as policy
from rltrack.tracker.files import CommitFiles, WorktreeFiles
from rltrack.tracker.loaded_code import Outdated

GITLINK = "160000"
_MOST_UNTRACKED_ENTRIES = 10_000
_MOST_ENTRIES_IN_A_FOLDER = 1_000  # Beyond that it holds data, not code.
_STATUS = (
    *("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"),
    *("--untracked-files=normal", "--ignore-submodules=none"),
)


class File(NamedTuple):
    mode: str
    data: bytes


@dataclass
class Edits:
    repository: Repository = field(compare=False)
    commit: str | None
    files: dict[str, File | None] = field(default_factory=dict)  # None stands for a deletion.
    submodules: dict[str, Edits] = field(default_factory=dict)
    masked: set[str] = field(default_factory=set)
    omitted: set[str] = field(default_factory=set)
    size: int = 0

    def copy(self) -> Edits:
        return replace(self, files={**self.files}, masked={*self.masked}, omitted={*self.omitted})

    def take(self, objects: Objects, path: str, blob: str | None, mode: str | None = None) -> None:
        """Add the worktree's `path`, unless the commit's `blob` and `mode` say the same."""
        try:
            room = min(policy.LARGEST_FILE_BYTES, policy.LARGEST_SNAPSHOT_BYTES - self.size)
            file = _read(os.path.join(self.repository.root, path), room)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            if blob:
                self.files[path] = None
            return
        except OSError:
            file = None
        self._put(objects, path, file, blob, mode)

    def _put(
        self,
        objects: Objects,
        path: str,
        file: File | None,
        blob: str | None,
        mode: str | None = None,
    ) -> None:
        if file and self.repository.blob_id(file.data) == blob and mode in (None, file.mode):
            return
        if file is None or policy.is_secret_file(path, is_committed=bool(blob)):
            self.omitted.add(path)
            return
        data = policy.masked(path, file.data, (blob and objects.blob(blob)) or b"")
        if data is None:
            self.omitted.add(path)
            return
        if data != file.data:
            self.masked.add(path)
        self.files[path], self.size = File(file.mode, data), self.size + len(data)

    def as_loaded(self, objects: Objects, outdated: Outdated) -> Edits:
        """With each module as this process runs it. Where that is not known, it is omitted."""
        edits, committed = self.copy(), CommitFiles(self.repository, objects, self.commit)
        for path, text in outdated.items():
            blob, was_taken = committed.blob_id(path), edits.files.pop(path, None) is not None
            edits.masked.discard(path)
            if text is None or not (blob or was_taken):  # What git ignores stays out.
                edits.omitted.add(path)
            else:
                is_program = os.access(os.path.join(self.repository.root, path), os.X_OK)
                edits._put(objects, path, File("100755" if is_program else "100644", text), blob)
        return edits

    def leave_out_filtered(self) -> None:
        """Git would not store these as they are: a filter encrypts them, or hands them to LFS."""
        if asked := b"".join(os.fsencode(f"./{p}\0") for p, file in self.files.items() if file):
            said = self.repository.git("check-attr", "-z", "--stdin", "filter", stdin=asked).stdout
            words = os.fsdecode(said).split("\0")
            for path, value in zip(words[::3], words[2::3], strict=False):
                if value not in ("unspecified", "unset"):
                    del self.files[path := path.removeprefix("./")]
                    self.masked.discard(path)
                    self.omitted.add(path)


def read_edits(repository: Repository, objects: Objects) -> Edits:
    edits, untracked = Edits(repository, None), []
    committed: dict[str, tuple[str | None, str | None]] = {}
    for entry in os.fsdecode(repository.git(*_STATUS).stdout).split("\0"):
        if entry.startswith("# branch.oid ") and "(" not in entry:
            edits.commit = entry.split()[2]
        elif entry.startswith("? "):
            untracked.append(entry[2:])
        elif entry.startswith(("1 ", "u ")):
            words = entry.split(" ", 8 if entry[0] == "1" else 10)
            # Of an unmerged file, the second stage is HEAD's.
            mode, now, blob = (words[i] for i in ((3, 5, 6) if entry[0] == "1" else (4, 6, 8)))
            if now == GITLINK:
                _take_submodule(edits, words[-1], blob)
            else:
                committed[words[-1]] = (blob, mode) if blob.strip("0") else (None, None)
    new = dict.fromkeys(_untracked_code(edits, untracked), (None, None))
    for path in sorted(new | committed, key=lambda path: (not policy.is_code(path), path)):
        edits.take(objects, path, *committed.get(path, (None, None)))
    return edits


def _take_submodule(edits: Edits, path: str, committed: str) -> None:
    folder = os.path.join(edits.repository.root, path)
    if os.path.exists(os.path.join(folder, ".git")):
        repository = Repository(folder)
        with contextlib.closing(Objects(repository)) as objects:
            inner = read_edits(repository, objects)
        inner.leave_out_filtered()
        if inner != Edits(repository, committed):
            edits.submodules[path] = inner
            edits.masked |= {f"{path}/{each}" for each in inner.masked}
            edits.omitted |= {f"{path}/{each}" for each in inner.omitted}


def _untracked_code(edits: Edits, listed: list[str]) -> list[str]:
    """Git names only the top of a new folder. Walking it ourselves can stop short in bulk data."""
    found, inside = [p for p in listed if policy.is_code(os.path.basename(p))], []
    folders = deque(path[:-1] for path in listed if path.endswith("/"))
    budget = _MOST_UNTRACKED_ENTRIES
    while folders and budget > 0:
        if not policy.may_hold_code(os.path.basename(folder := folders.popleft())):
            continue
        with contextlib.suppress(OSError), os.scandir(f"{edits.repository.root}/{folder}") as scan:
            entries = list(islice(scan, _MOST_ENTRIES_IN_A_FOLDER))
            budget -= len(entries) + 1
            if policy.is_foreign([entry.name for entry in entries]):
                continue
            code = [f"{folder}/{entry.name}" for entry in entries if policy.is_code(entry.name)]
            if len(entries) == _MOST_ENTRIES_IN_A_FOLDER:
                edits.omitted |= {f"{folder}/"} if code else set()
                continue
            inside += code
            folders += [f"{folder}/{e.name}" for e in entries if e.is_dir(follow_symlinks=False)]
    ignored = WorktreeFiles(edits.repository).ignored(inside) if inside else set()
    return [*found, *(path for path in inside if path not in ignored)]


def _read(path: str, most_bytes: int) -> File | None:
    """None if it is too large, or a device or pipe. A link is never followed."""
    seen = os.lstat(path)
    if stat.S_ISLNK(seen.st_mode):
        return File("120000", os.fsencode(os.readlink(path)))
    if stat.S_ISDIR(seen.st_mode):
        raise IsADirectoryError(path)
    if not stat.S_ISREG(seen.st_mode) or seen.st_size > most_bytes:
        return None
    with open(path, "rb") as file:
        return File("100755" if seen.st_mode & stat.S_IXUSR else "100644", file.read())
