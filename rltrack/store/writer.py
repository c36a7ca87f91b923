"""The one write path: `git fast-import`, whose packs no maintenance command can prune midway."""

from __future__ import annotations

import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from typing import IO, cast

from rltrack.store.git import NO_HOOKS, Repository, git_failed, spawn_git
from rltrack.store.git_locks import clear_if_abandoned, taking_git_locks
from rltrack.store.notes import Note, note_path
from rltrack.store.objects import Objects
from rltrack.store.pace import Pace, can_act_later
from rltrack.store.packs import DURABLE, pack_list_path, release_kept_packs, release_newest_pack
from rltrack.system import sync_folder

_SETTINGS = (
    *DURABLE,
    *NO_HOOKS,
    *("-c", "core.logAllRefUpdates=false"),
    *("-c", "fastimport.unpackLimit=0"),
)
_ATTEMPTS = 6  # Git's maintenance can lock the ref, or delete an unfinished pack.
_BULK_BYTES = 256 << 10
_DISK_FAULTS = (b"No space left", b"Read-only file", b"quota exceeded", b"Permission denied")
_CRASH_REPORT = "fast_import_crash_"
_SIGNATURE = b"progress rltrack\n"


class RefMoved(Exception):
    """The ref is no longer where the transaction read it."""


class Writer:
    """Call it only under the store's lock.

    Starting git costs more than a small commit, so one process serves a burst of them.
    """

    def __init__(self, repository: Repository, objects: Objects) -> None:
        self._repository, self._objects = repository, objects
        self._process: subprocess.Popen[bytes] | None = None
        self._mutex = threading.RLock()
        self._last_commit: str | None = None
        self._pace = Pace(delays_exit=False)
        self._pid = os.getpid()

    def commit(
        self,
        ref: str,
        parents: Sequence[str],
        blobs: Mapping[str, bytes],
        *,
        adopted: Sequence[Note] = (),
        follower: str | None = None,
    ) -> str:
        """Add blobs, by id, and notes that git already has, to the first parent's tree.

        `ref` moves only if the commit contains what it points at; otherwise this raises RefMoved.
        """
        lines = []
        for position, parent in enumerate(parents):
            lines.append(f"{'merge' if position else 'from'} {parent}\n".encode())
        for note in adopted:
            lines.append(f"M 644 {note.blob} {note_path(note.target)}\n".encode())
        for oid in sorted(blobs):
            lines += f"M 644 inline {note_path(oid)}\ndata {len(blobs[oid])}\n".encode(), blobs[oid]
        lines.append(b"\nget-mark :1\n")
        # Deflating large segments again would take longer than all the rest.
        sizes = [len(blob) for blob in blobs.values()]
        is_bulk = sum(sizes) > _BULK_BYTES and sum(sizes) > 4096 * len(sizes)
        with self._mutex:
            in_burst = self._pace.streak > 0 and not is_bulk and can_act_later()
            if not in_burst or list(parents[:1]) != [self._last_commit]:
                self.close()  # Another writer may have merged the packs that it has open.
            try:
                commit = self._publish(ref, lines, is_bulk)
                if follower:
                    self._checkpoint([f"reset {follower}\nfrom {commit}\n\n".encode()], follower)
            except BaseException:
                self.close(abort=True)
                raise
            if not in_burst:
                self.close()
            self._last_commit = commit
            self._pace.count()
            if in_burst:
                self._pace.after_rush(self.close)
        return commit

    def point(self, ref: str, commit: str, expected: str | None) -> bool:
        """Compare and swap a ref."""
        command = (*_SETTINGS, "update-ref", ref, commit, expected or "")
        done = self._repository.git(*command, check=False)
        if any(cause in done.stderr for cause in _DISK_FAULTS):  # Not a rival, so say so.
            raise git_failed("update-ref", done.stderr)
        return done.returncode == 0 or (
            self._clear_abandoned_lock(ref) and self.point(ref, commit, expected)
        )

    def _publish(self, ref: str, lines: list[bytes], is_bulk: bool) -> str:
        for attempt in range(_ATTEMPTS):
            # Each attempt has its own time, as git refuses to write a pack that it half wrote.
            committer = f"{self._repository.author} {max(0, int(time.time())) + attempt} +0000"
            opening = f"commit {ref}\nmark :1\ncommitter {committer}\ndata 7\nrecord\n".encode()
            before = self._objects.resolve(ref)
            if self._process is None:
                self._start(is_bulk)
            commit, now = self._checkpoint([opening, *lines], ref), self._objects.resolve(ref)
            if now is not None and now == commit:
                release_newest_pack(self._repository)
                folders = ("objects/pack", "reftable", os.path.dirname(ref))
                for folder in folders:
                    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                        sync_folder(os.path.join(self._repository.common_dir, folder))
                return now
            stderr = self.close()
            if now != before or b"does not contain" in stderr:
                raise RefMoved(ref)
            self._clear_abandoned_lock(ref)
            release_kept_packs(self._repository)
        raise git_failed("fast-import", stderr)

    def _start(self, is_bulk: bool) -> None:
        self._remove_crash_reports()
        self._process = spawn_git(
            self._repository.root,
            *_SETTINGS,
            *(("-c", "pack.compression=0") if is_bulk else ()),
            "fast-import",
            "--quiet",
            "--done",  # So that the end of a killed writer's stream commits nothing.
            "--big-file-threshold=16k",
            f"--export-pack-edges={pack_list_path(self._repository)}",
            start_new_session=True,
        )
        self._send([], None)

    def _checkpoint(self, lines: list[bytes], ref: str) -> str | None:
        """Return the commit that git made, which it names even if it then dies."""
        with taking_git_locks(self._repository.common_dir) as mark:
            commit, mark.ended_well = self._send(lines, ref)
        return commit

    def _send(self, lines: list[bytes], ref: str | None) -> tuple[str | None, bool]:
        """Run commands to a checkpoint, and return what they printed and whether git lives."""
        if self._process is None:
            return None, False
        stdin, stdout = cast("tuple[IO[bytes], ...]", (self._process.stdin, self._process.stdout))
        # The reset makes git forget the ref, which it would otherwise write at each checkpoint.
        ending = f"checkpoint\n\nreset {ref}\n\n".encode() if ref else b""
        try:
            stdin.writelines([*lines, ending, _SIGNATURE])
            stdin.flush()
        except BrokenPipeError:
            return None, False
        printed = None
        while (line := stdout.readline()) not in (_SIGNATURE, b""):
            printed = line.decode().strip()
        return printed, bool(line)

    def close(self, *, abort: bool = False) -> bytes:
        """End the process, and return its complaints."""
        if self._pid != os.getpid():
            return b""
        with self._mutex:
            process, self._process = self._process, None
            if process is None:
                return b""
            if abort:
                process.kill()
            with contextlib.suppress(BrokenPipeError), process:
                with contextlib.suppress(BrokenPipeError):
                    os.write(cast("IO[bytes]", process.stdin).fileno(), b"" if abort else b"done\n")
                stderr = cast("IO[bytes]", process.stderr).read()
            return stderr

    def _clear_abandoned_lock(self, ref: str) -> bool:
        """No other rltrack can be writing, and git's own commands hold a ref for moments."""
        return clear_if_abandoned(os.path.join(self._repository.common_dir, f"{ref}.lock"))

    def _remove_crash_reports(self) -> None:
        """Git writes one whenever a writer is killed."""
        for name in os.listdir(self._repository.git_dir):
            if name.startswith(_CRASH_REPORT):
                path = os.path.join(self._repository.git_dir, name)
                with contextlib.suppress(OSError), open(path, "rb") as report:
                    text = report.read(1 << 16)
                    if _SIGNATURE in text or b"refs/rltrack/" in text:
                        os.unlink(path)
