"""Metric lines, as `run log` takes them: events and rows in NDJSON."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from itertools import repeat
from typing import IO, Any

import orjson

from rltrack.metrics.points import (
    Column,
    MixedColumn,
    Points,
    SeriesKey,
    as_column,
    series_key,
    step_column,
    unspell,
    value_column,
)
from rltrack.records.documents import unique_keys
from rltrack.records.notices import Advance
from rltrack.records.refusals import BadInput

MAX_LINE_BYTES = 1 << 20
MAX_SERIES = 100_000
_CHUNK_BYTES = 1 << 20
_NON_FINITE = ("NaN", "Infinity", "-Infinity")
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789-[, \t", b"000000000:::::")
_FORMS = (
    'Write each line as {"step": 3, "metric": "loss", "value": 0.5} or {"step": 3, "loss": 0.5}.'
)


def event_lines(key: SeriesKey, points: Points) -> Iterator[str]:
    """A series in the form that `read_events` takes."""
    shared = json.dumps(key.as_json(), separators=(",", ":"))[1:-1]
    times = repeat(None) if points.times is None else points.times
    for step, value, time in zip(points.steps, points.values, times, strict=False):
        number = value if math.isfinite(value) else f'"{json.dumps(value)}"'
        clock = "" if time is None else f',"wall_clock_ms":{time}'
        yield f'{{"step":{step},{shared},"value":{number}{clock}}}\n'


def read_events(
    stream: IO[bytes], source: str, advance: Advance = lambda amount: None
) -> Iterator[tuple[SeriesKey, Points]]:
    """Stream a file's points. A bad line is refused with its number."""
    number = 1
    seen: set[SeriesKey] = set()
    while chunk := stream.read(_CHUNK_BYTES):
        chunk += stream.readline(MAX_LINE_BYTES + 1)
        if number == 1:
            chunk = chunk.removeprefix(b"\xef\xbb\xbf")
        try:
            batches = _parse(chunk)
        except (BadInput, ValueError):
            raise _first_fault(chunk, source, number) from None
        seen.update(key for key, _ in batches)
        if len(seen) > MAX_SERIES:
            raise BadInput(
                "input_too_large",
                f"{source} holds more than {MAX_SERIES:,} series",
                "Each metric name and set of tags is a series: keep counters and ids out of them.",
            )
        yield from batches
        advance(len(chunk))
        number += chunk.count(b"\n")


def _first_fault(chunk: bytes, source: str, first_number: int) -> BadInput:
    """Whole chunks are checked for speed; only a bad one is gone through line by line."""
    for number, line in enumerate(chunk.split(b"\n"), first_number):
        try:
            _parse(line)
        except (BadInput, ValueError) as error:
            too_large = isinstance(error, BadInput) and error.code == "event_too_large"
            cause = getattr(error, "message", None) or getattr(error, "msg", None) or str(error)
            return BadInput(
                "event_too_large" if too_large else "malformed_line",
                f"{source}, line {number}: {cause}",
                f"Nothing was logged. {getattr(error, 'hint', _FORMS)}",
                {"file": source, "line": number},
            )
    raise AssertionError("a chunk was refused, but none of its lines")


def _parse(chunk: bytes) -> list[tuple[SeriesKey, Points]]:
    lines = list(filter(bytes.strip, chunk.split(b"\n")))
    if max(map(len, lines), default=0) > MAX_LINE_BYTES:
        raise BadInput(
            "event_too_large", "the line is longer than 1 MiB", "Put one event on each line."
        )
    # orjson is much quicker, but it keeps the last of two equal keys and rounds integers of 19
    # digits and more. Each key has a colon, so no colon to spare means no repeated key.
    if b":" + b"0" * 19 not in b":" + chunk.translate(_DIGITS_TO_ZERO):
        try:
            batches, keys = _collect(list(map(orjson.loads, lines)))
            if keys == chunk.count(b":"):
                return batches
        except orjson.JSONDecodeError:
            pass
    try:
        return _collect([_strict_json(line.decode()) for line in lines])[0]
    except RecursionError:
        raise ValueError("nested too deeply") from None
    except UnicodeDecodeError:
        raise BadInput("malformed_line", "not UTF-8 text", "Save the file as UTF-8.") from None


def _in_range(text: str) -> float:
    if math.isinf(value := float(text)):
        raise ValueError(f"{text:.40} is too large for a float")
    return value


_strict_json = json.JSONDecoder(object_pairs_hook=unique_keys, parse_float=_in_range).decode


def _collect(rows: list[Any]) -> tuple[list[tuple[SeriesKey, Points]], int]:
    """Sort rows into series, and count the keys that they held."""
    if set(map(type, rows)) - {dict}:
        raise ValueError("not a JSON object")
    keys = sum(map(len, rows))
    # Steps, values and times of a series are interleaved, since one append is the cheapest.
    found: dict[Any, list[Any]] = {}
    canonical: dict[SeriesKey, list[Any]] = {}

    def first_seen(name: Any, label: Any) -> list[Any]:
        tags, axis = label or (None, None)
        key = series_key(name, dict(tags) if isinstance(tags, tuple) else tags, axis)
        return found.setdefault((name, label), canonical.setdefault(key, []))

    try:
        for row in rows:
            step, label, time = row.pop("step"), None, None
            if len(row) != 2 or "metric" not in row:
                time, tags = row.pop("wall_clock_ms", None), row.pop("tags", None)
                if type(tags) is dict:
                    keys += len(tags)
                    tags = tuple(tags.items())
                label = tags, row.pop("axis", None)
                if not row:
                    raise ValueError("the line holds no metric")
                if len(row) == 1 and "value" in row:  # Far more often a broken event than a row.
                    raise KeyError("metric")
                if "metric" not in row:
                    for name, value in row.items():
                        points = found.get((name, label)) or first_seen(name, label)
                        points += step, value, time
                    continue
                if extra := sorted(row.keys() - {"metric", "value"}):
                    raise ValueError(f"an event has no key {extra[0]!r:.60}")
            points = found.get((row["metric"], label)) or first_seen(row["metric"], label)
            points += step, row["value"], time
    except KeyError as error:
        raise ValueError(f"{error} is missing") from None
    except TypeError:
        raise ValueError("the metric's name, its axis and its tags should be text") from None
    return [(key, _points(key, flat)) for key, flat in canonical.items()], keys


def _points(key: SeriesKey, flat: list[Any]) -> Points:
    values = as_column(flat[1::3])
    if isinstance(values, MixedColumn):
        values = value_column([unspell(v) if v in _NON_FINITE else v for v in values], key.metric)
    return Points(step_column(flat[::3]), values, _times(flat[2::3]))


def _times(times: list[Any]) -> Column | None:
    known = [time for time in times if time is not None]
    if not all(type(time) in (int, float) and 0 <= time < 2**63 for time in known):
        raise ValueError("wall_clock_ms should be a number that is not negative")
    return as_column(times) if known else None
