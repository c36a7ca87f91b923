"""A log's points as the store holds them, and how they stand to those of an earlier import."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from rltrack.formats.model import ImportedRun
from rltrack.metrics.curves import Piece, curve
from rltrack.metrics.points import Points, SeriesKey, as_column, join, series_key, spell
from rltrack.records.refusals import BadInput

Place: TypeAlias = tuple[int, SeriesKey]  # An attempt, and a series in it.


def points_of(log: ImportedRun) -> dict[Place, Points]:
    parts: dict[Place, list[Points]] = {}  # Names that differ only in a secret become one.
    try:
        for place, points in _points(log):
            parts.setdefault(place, []).append(points)
    except BadInput as refusal:
        message = f"{log.files[0]}: {refusal.message}"
        raise BadInput(refusal.code, message, refusal.hint, {"file": str(log.files[0])}) from None
    return {place: join(own).in_step_order() for place, own in parts.items()}


def _points(log: ImportedRun) -> Iterator[tuple[Place, Points]]:
    for number, attempt in enumerate(log.attempts, 1):
        for series in attempt.series:
            times = series.wall_clock_ms and as_column(series.wall_clock_ms)
            points = Points(as_column(series.steps), as_column(series.values), times or None)
            key = series_key(series.metric, series.tags, series.axis)
            yield (number, key), points


def time_span(points: dict[Place, Points]) -> tuple[int | None, int | None]:
    columns = [each.times for each in points.values() if each.times is not None]
    return (
        min((min(filter(None, times), default=0) for times in columns), default=0) or None,
        max((max(filter(None, times), default=0) for times in columns), default=0) or None,
    )


def growth(stored: list[Piece], points: dict[Place, Points]) -> dict[Place, Points] | None:
    """What a log adds to a run: nothing if it is an older copy. None if it is another log."""
    pieces: dict[Place, list[Piece]] = {}
    for piece in stored:
        pieces.setdefault((piece.attempt, piece.key), []).append(piece)
    shared = pieces.keys() & points.keys()
    if not shared or not all(_begin_alike(curve(pieces[at]), points[at]) for at in sorted(shared)):
        return None
    counts = {at: sum(piece.summary.points for piece in own) for at, own in pieces.items()}
    added = {at: tail for at, own in points.items() if (tail := own[counts.get(at, 0) :])}
    has_lost_some = any(len(points.get(at, ())) < count for at, count in counts.items())
    return None if added and has_lost_some else added


def _begin_alike(first: Points, second: Points) -> bool:
    length = min(len(first), len(second))
    first, second = first[:length], second[:length]
    return (
        first.steps == second.steps
        and _equal(first.values, second.values)
        and (first.times is None or second.times is None or _equal(first.times, second.times))
    )


def _equal(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """With NaN equal to itself."""
    return first == second or list(map(spell, first)) == list(map(spell, second))
