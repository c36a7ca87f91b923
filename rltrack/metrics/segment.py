"""A segment: one zstd frame of NDJSON, with a header line and then a line per series."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import orjson
import zstandard
from blake3 import blake3

from rltrack.metrics.columns import decode_column, encode_counter, encode_values
from rltrack.metrics.contexts import zstd
from rltrack.metrics.header import MAX_HEADER_BYTES, MAX_SEGMENT_POINTS, MAX_SEGMENT_SERIES, Origin
from rltrack.metrics.points import DAMAGE, Column, Points, SeriesKey, join, spell
from rltrack.metrics.summary import summarize
from rltrack.records.record import FORMAT, MAX_RECORD_BYTES
from rltrack.records.refusals import BadInput

MAX_DECODED_BYTES = 128 << 20
# Series share a segment only while it is small, so reading one never costs reading much else.
_SHARED_POINTS = 1 << 14
_BUFFERED_POINTS = 1 << 20
_Counters = dict[tuple[bytes, int], Column]  # By their stored form and length.


class Body(NamedTuple):
    listed: list[dict[str, Any]]  # The header's `series`.
    lines: bytes


def build_segments(origin: Origin, batches: Iterable[tuple[SeriesKey, Points]]) -> Iterator[bytes]:
    """Cut a stream of points into segments, holding only a bounded number of them at once."""
    return with_origin(origin, encode_bodies(batches))


def encode_bodies(batches: Iterable[tuple[SeriesKey, Points]]) -> Iterator[Body]:
    """The slow half of `build_segments`, which needs nothing from the store."""
    return map(_encode_body, _groups(batches))


def with_origin(origin: Origin, bodies: Iterable[Body]) -> Iterator[bytes]:
    for part, body in enumerate(bodies):
        yield _frame(origin._replace(sequence=origin.sequence + part), *body)


def _groups(batches: Iterable[tuple[SeriesKey, Points]]) -> Iterator[dict[SeriesKey, Points]]:
    buffered: dict[SeriesKey, list[Points]] = {}
    count = 0
    for key, points in batches:
        if not points:
            continue
        buffered.setdefault(key, []).append(points)
        count += len(points)
        if count >= _BUFFERED_POINTS:
            yield from _packed(buffered)
            buffered, count = {}, 0
    yield from _packed(buffered)


def _packed(buffered: dict[SeriesKey, list[Points]]) -> Iterator[dict[SeriesKey, Points]]:
    group: dict[SeriesKey, Points] = {}
    count = key_bytes = 0
    for key in sorted(buffered):
        points, size = join(buffered.pop(key)), len(orjson.dumps(tuple(key)))
        for start in range(0, len(points), MAX_SEGMENT_POINTS):
            piece = points[start : start + MAX_SEGMENT_POINTS]
            if group and (
                count + len(piece) > _SHARED_POINTS
                or len(group) == MAX_SEGMENT_SERIES
                or key_bytes + size > MAX_HEADER_BYTES // 2  # The rest is for their summaries.
            ):
                yield group
                group, count, key_bytes = {}, 0, 0
            group[key] = piece
            count, key_bytes = count + len(piece), key_bytes + size
    if group:
        yield group


class _CounterEncoder:
    """Series that were logged together have the same steps and times, which are encoded once."""

    def __init__(self) -> None:
        self._column: Column | None = None
        self._text = b""

    def __call__(self, column: Column) -> bytes:
        if getattr(column, "typecode", None) != "q":  # Other columns may be equal, as 1 is to 1.0.
            return encode_counter(column)
        if column != self._column:
            self._column, self._text = column, encode_counter(column)
        return self._text


def _encode_body(series: dict[SeriesKey, Points]) -> Body:
    listed, lines = [], []
    encode_steps, encode_times = _CounterEncoder(), _CounterEncoder()
    for key, unordered in series.items():
        points = unordered.in_step_order()
        listed.append(key.as_json() | {"summary": [spell(figure) for figure in summarize(points)]})
        columns = encode_steps(points.steps), encode_values(points.values)
        times = b"" if points.times is None else b',"times":' + encode_times(points.times)
        lines.append(b'{"steps":%b,"values":%b%b}\n' % (*columns, times))
    return Body(listed, b"".join(lines))


def _frame(origin: Origin, listed: list[dict[str, Any]], body: bytes) -> bytes:
    header = {"format": FORMAT, **{k: v for k, v in origin._asdict().items() if v is not None}}
    if origin.key is not None:
        header["digest"] = blake3(orjson.dumps(listed) + body).hexdigest(16)
    text = orjson.dumps(header | {"series": listed}) + b"\n" + body
    data = zstd.compressor.compress(text)
    if len(data) > MAX_RECORD_BYTES or len(text) > MAX_DECODED_BYTES:  # Readers would refuse it.
        raise BadInput(
            "input_too_large",
            "the tags or integers of these series are too long to store together",
            "Shorten them, or log fewer at a time.",
        )
    return data


def header_line(data: bytes) -> bytes:
    """Without decompressing the rest. Raises ValueError if the frame is damaged."""
    try:
        stream: Any = zstd.decompressor.stream_reader(data)
        return io.BufferedReader(stream).readline(MAX_HEADER_BYTES + 1).removesuffix(b"\n")
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from None


def split_segment(data: bytes) -> list[bytes]:
    """The header line, then a line per series. Raises ValueError if the frame is damaged."""
    try:
        if not 0 < zstandard.frame_content_size(data) <= MAX_DECODED_BYTES:
            raise ValueError(f"its size is not stated, or above {MAX_DECODED_BYTES >> 20} MiB")
        text = zstd.decompressor.decompress(data, allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from None
    return text.removesuffix(b"\n").split(b"\n", MAX_SEGMENT_SERIES + 1)


def parse_series(line: bytes, count: int) -> Points:
    """Raises ValueError, with the cause, if the line is damaged."""
    return _parse_series(line, count, {})


def check_series(lines: Iterable[bytes], counts: Iterable[int]) -> None:
    """Parse a segment's series. Steps and times that several of them repeat are decoded once."""
    counters: _Counters = {}
    for line, count in zip(lines, counts, strict=True):
        _parse_series(line, count, counters)


def _parse_series(line: bytes, count: int, counters: _Counters) -> Points:
    try:
        # Parsing takes thirty times the memory, so first see that it could be three columns.
        if line.count(b",") + line.count(b"[") + line.count(b"{") > 3 * count + 64:
            raise ValueError("it holds more values than its header says")
        columns = orjson.loads(line)
        steps = _counter(columns["steps"], count, counters)
        if getattr(steps, "typecode", None) != "q":
            raise ValueError("its steps are not whole numbers")
        times = _counter(columns["times"], count, counters) if "times" in columns else None
        return Points(steps, decode_column(columns["values"], count), times)
    except DAMAGE as error:
        raise ValueError(f"bad series: {error}") from None


def _counter(form: Any, count: int, counters: _Counters) -> Column:
    """Steps are allowed gaps here too, and then fail as no whole numbers."""
    key = orjson.dumps(form), count
    if key not in counters:
        counters[key] = decode_column(form, count, gaps=True)
    return counters[key]
