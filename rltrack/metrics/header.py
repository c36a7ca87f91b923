"""A segment's first line: whose points it holds, and a summary of each series."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from math import isfinite
from typing import Any, NamedTuple

from rltrack.metrics.points import DAMAGE, Number, SeriesKey, as_step, checked_key, stored_number
from rltrack.metrics.summary import Summary
from rltrack.records.record import FORMAT, ID_PATTERN

MAX_SEGMENT_POINTS = 1 << 17
MAX_SEGMENT_SERIES = 1024
MAX_HEADER_BYTES = 4 << 20
SPOOL_SUFFIX = ".ndjson"


class Origin(NamedTuple):
    """Which append a segment belongs to. The fields that are None are not stored."""

    run: str
    attempt: int
    writer: str
    sequence: int  # Above that of every segment that the writer had seen.
    nonce: str  # Keeps equal appends apart.
    key: str | None = None
    spool: tuple[str, int, int] | None = None  # Its id, and the range of bytes sealed.


class Header(NamedTuple):
    origin: Origin
    digest: str | None  # Of the series, under a key: tells a retry from other content.
    series: dict[SeriesKey, Summary]


def spool_prefix(run: str) -> str:
    """How the file names of a run's spools begin."""
    return run[4:20]


def checked_run(run: str) -> str:
    if not re.fullmatch(ID_PATTERN, run) or not run.startswith("run-"):
        raise ValueError("it names no run")
    return run


@lru_cache(maxsize=8)  # A new segment's is read several times over as its run ends.
def parse_header(line: bytes) -> Header:
    """Raises ValueError, with the cause, unless the header can be relied on."""
    try:
        if len(line) > MAX_HEADER_BYTES:
            raise ValueError(f"it is longer than {MAX_HEADER_BYTES >> 20} MiB")
        fields = json.loads(line)
        if fields["format"] != FORMAT:
            raise ValueError(f"segment format {fields['format']!r:.20} is unknown to this rltrack")
        key, spool = fields.get("key"), fields.get("spool")
        origin = Origin(
            checked_run(fields["run"]),
            as_step(fields["attempt"]),
            str(fields["writer"]),
            as_step(fields["sequence"]),
            str(fields["nonce"]),
            None if key is None else str(key),
            None if spool is None else (str(spool[0]), as_step(spool[1]), as_step(spool[2])),
        )
        series = {_key(entry): _summary(entry["summary"]) for entry in fields["series"]}
        if not 0 < len(series) == len(fields["series"]) <= MAX_SEGMENT_SERIES:
            raise ValueError("its series are repeated, too many or missing")
        # A few bytes can stand for a whole series, so bytes alone do not bound the work.
        if sum(summary.points for summary in series.values()) > MAX_SEGMENT_POINTS:
            raise ValueError("it holds too many points")
        return Header(origin, None if key is None else str(fields["digest"]), series)
    except DAMAGE as error:
        raise ValueError(f"bad segment header: {error}") from None


def _key(entry: dict[str, Any]) -> SeriesKey:
    if "tags" in entry:
        return checked_key(entry["metric"], entry["tags"], entry.get("axis"))
    return _untagged_key(entry["metric"], None, entry.get("axis"))


_untagged_key = lru_cache(maxsize=4096)(checked_key)  # Every run has much the same metrics.


def _summary(figures: list[Any]) -> Summary:
    count, first_step, last_step, first, last, lowest, highest = figures
    if not 0 < (count := as_step(count)) <= MAX_SEGMENT_POINTS:
        raise ValueError("a series is empty or too long")
    return Summary(
        count,
        as_step(first_step),
        as_step(last_step),
        stored_number(first),
        stored_number(last),
        None if lowest is None else _bound(lowest),
        None if highest is None else _bound(highest),
    )


def _bound(figure: Any) -> Number:
    if not isfinite(number := stored_number(figure)):
        raise ValueError("a series' lowest or highest value is not finite")
    return number
