"""Following the NDJSON file that a command appends its metrics to."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable, Iterator

from rltrack.metrics.events import MAX_LINE_BYTES, read_events
from rltrack.metrics.points import Points, SeriesKey
from rltrack.records.notices import notify
from rltrack.records.refusals import BadInput

_CHUNK_BYTES = 4 << 20
Batches = list[tuple[SeriesKey, Points]]


class MetricLines:
    """How far it has read is kept beside the file, so that a killed reader can be replaced."""

    def __init__(self, path: str, mend: Callable[[bytes], bytes] | None = None) -> None:
        """`mend` gets a second try at each line that is refused."""
        self.path, self._mend = path, mend
        self._offset = self._lines = self.skipped = 0
        self._tail = b""
        with contextlib.suppress(OSError, ValueError), open(f"{path}.read", "rb") as file:
            self._offset = int(file.read())

    def read(
        self, *, is_last: bool = False, may_repeat: bool = False
    ) -> Iterator[tuple[SeriesKey, Points]]:
        """The points of the whole lines that are new. A bad line is skipped, and reported.

        With `may_repeat`, as in a transaction that may not land, no progress is kept.
        """
        with contextlib.suppress(FileNotFoundError), open(self.path, "rb") as file:
            file.seek(self._offset - len(self._tail))
            if file.read(len(self._tail)) != self._tail:  # It was opened with "w" again.
                self._offset, self._tail = 0, b""
            file.seek(self._offset)
            while chunk := file.read(_CHUNK_BYTES) + file.readline(MAX_LINE_BYTES + 1):
                if not is_last and len(chunk) <= _CHUNK_BYTES:
                    chunk = chunk[: chunk.rfind(b"\n") + 1]
                if not chunk:
                    break
                yield from self._parse(chunk)
                self._offset, self._tail = file.seek(self._offset + len(chunk)), chunk[-256:]
                if not may_repeat:
                    self._note_offset()
        if is_last and self.skipped > 1:
            notify(f"skipped {self.skipped:,} lines of RLTRACK_METRICS in all; the rest were read")

    def _note_offset(self) -> None:
        with contextlib.suppress(OSError), open(f"{self.path}.read", "wb", buffering=0) as file:
            file.write(b"%d" % self._offset)

    def _parse(self, chunk: bytes) -> Batches:
        first, self._lines = self._lines + 1, self._lines + chunk.count(b"\n")
        with contextlib.suppress(BadInput):
            return _events(chunk)
        batches: Batches = []
        for number, line in enumerate(chunk.split(b"\n"), first):
            line = line.strip(b"\0")
            try:
                batches += _events(self._mend(line) if self._mend else line)
            except BadInput as refusal:
                self.skipped += 1
                if self.skipped == 1:
                    cause = refusal.message.removeprefix(", line 1: ")
                    notify(f"skipped line {number} of RLTRACK_METRICS: {cause}")
        return batches


def _events(lines: bytes) -> Batches:
    return list(read_events(io.BytesIO(lines), ""))
