"""Following the logs that a command writes for itself."""

from __future__ import annotations

import hashlib
import os
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rltrack.formats.model import ImportedRun
from rltrack.metrics.points import Points, SeriesKey, as_column, series_key, step_column
from rltrack.records.notices import notify
from rltrack.records.refusals import Refusal

_SHORTEST_PAUSE_SECONDS = 1.0
_PAUSE_PER_SECOND_READ = 50  # Logs are read whole, so long ones are read seldom.
_COMPARED_BYTES = 1 << 16


class _Stamp(NamedTuple):
    inode: int
    size: int
    modified: int


class _Followed:
    """One run's worth of logs, and how many points it has given at each step of each series."""

    def __init__(self, files: set[Path]) -> None:
        self.files = files
        self.seen: dict[SeriesKey, Counter[int]] = {}

    def take(self, log: ImportedRun) -> Iterator[tuple[SeriesKey, Points]]:
        self.files |= set(log.files)
        met: dict[SeriesKey, Counter[int]] = {}
        for series in (each for attempt in log.attempts for each in attempt.series):
            key = series_key(series.metric, series.tags, series.axis)
            seen, counts, new = (
                self.seen.setdefault(key, Counter()),
                met.setdefault(key, Counter()),
                [],
            )
            for point in series.points():
                counts[step := point[0]] += 1
                if counts[step] > seen[step]:
                    seen[step] += 1
                    new.append(point)
            if new:
                steps, values, clocks = zip(*new, strict=True)
                times = as_column(clocks) if any(clock is not None for clock in clocks) else None
                yield key, Points(step_column(steps), as_column(values), times)


class LogWatcher:
    """Make it before the command starts: what the logs hold by then is an earlier run's."""

    def __init__(self, paths: list[str], step_column: str | None) -> None:
        self._paths, self._step_column = paths, step_column
        self._before = self._read_at = self._stamps()
        self._followed: list[_Followed] = []
        self._owners: dict[SeriesKey, _Followed] = {}
        self._due = 0.0
        for log in self._read(growing=True):
            self._followed.append(earlier := _Followed(set(log.files)))
            for _ in earlier.take(log):
                pass
        self._ends = {
            path: _end_of(path, self._before[path].size)
            for each in self._followed
            for path in each.files & self._before.keys()
        }

    def poll(self) -> Iterator[tuple[SeriesKey, Points]]:
        if (began := time.monotonic()) < self._due:
            return
        if (stamps := self._stamps()) != self._read_at:
            yield from self._new_points(stamps, growing=True, is_last=False)
        pause = (time.monotonic() - began) * _PAUSE_PER_SECOND_READ
        self._due = time.monotonic() + max(pause, _SHORTEST_PAUSE_SECONDS)

    def drain(self, *, may_be_torn: bool) -> Iterator[tuple[SeriesKey, Points]]:
        yield from self._new_points(self._stamps(), growing=may_be_torn, is_last=True)
        if not self._owners:
            notify(f"the command wrote no metrics under {', '.join(self._paths)}")

    def _new_points(
        self, stamps: dict[Path, _Stamp], *, growing: bool, is_last: bool
    ) -> Iterator[tuple[SeriesKey, Points]]:
        self._read_at = stamps
        changed = {path for path, stamp in stamps.items() if stamp != self._before.get(path)}
        self._forget_rewritten(changed, stamps)
        for log in self._read(growing=growing, aloud=is_last):
            if changed.isdisjoint(log.files):
                continue
            for notice in log.notices if is_last else ():
                notify(notice.message)
            followed = next((f for f in self._followed if not f.files.isdisjoint(log.files)), None)
            if followed is None:
                self._followed.append(followed := _Followed(set()))
            for key, points in followed.take(log):
                if self._owners.setdefault(key, followed) is not followed:  # Two workers, say.
                    key = series_key(key.metric, dict(key.tags) | {"log": log.name}, key.axis)
                yield key, points

    def _forget_rewritten(self, changed: set[Path], stamps: dict[Path, _Stamp]) -> None:
        """A file that was begun afresh is this run's, even where it repeats the old values."""
        for path in changed & self._ends.keys():
            was, now = self._before[path], stamps[path]
            is_longer = now.inode == was.inode and now.size > was.size
            if not is_longer or _end_of(path, was.size) != self._ends[path]:
                for followed in [each for each in self._followed if path in each.files]:
                    self._followed.remove(followed)
                    self._ends = {
                        p: end for p, end in self._ends.items() if p not in followed.files
                    }
                self._forget_rewritten(changed, stamps)
                return

    def _read(self, *, growing: bool, aloud: bool = False) -> Iterator[ImportedRun]:
        from rltrack.formats.logs import read_logs

        for path in filter(os.path.exists, self._paths):
            try:
                yield from read_logs(path, step_column=self._step_column, growing=growing)
            except Refusal as refusal:  # Until its first rows are there, that is to be expected.
                if aloud:
                    notify(f"{refusal.message}. {refusal.hint}")

    def _stamps(self) -> dict[Path, _Stamp]:
        below = (
            Path(folder, name)
            for path in self._paths
            for folder, _, names in os.walk(path)
            for name in names
        )
        stamps = {}
        for path in [*map(Path, filter(os.path.isfile, self._paths)), *below]:
            try:
                seen = path.stat()
            except OSError:
                continue  # A checkpoint's draft, which has just been renamed.
            stamps[path] = _Stamp(seen.st_ino, seen.st_size, seen.st_mtime_ns)
        return stamps


def _end_of(path: Path, size: int) -> bytes:
    """A digest of what comes last in the first `size` bytes."""
    try:
        with open(path, "rb") as file:
            file.seek(start := max(0, size - _COMPARED_BYTES))
            return hashlib.sha256(file.read(size - start)).digest()
    except OSError:
        return b""
