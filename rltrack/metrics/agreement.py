"""One value for each step of a series, whatever order its writers' points arrived in."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from rltrack.metrics.curves import Piece
from rltrack.metrics.points import Number


class Agreed(NamedTuple):
    values: dict[int, Number]
    conflicts: set[int]  # The steps at which writers disagree, which have no value.


def agreed(pieces: Iterable[Piece]) -> Agreed:
    """A writer that repeats a step replaces its own value, but never another writer's."""
    by_writer: dict[str, dict[int, Number]] = {}
    for piece in pieces:
        points = piece.load()
        by_writer.setdefault(piece.writer, {}).update(zip(points.steps, points.values, strict=True))
    values, *others = by_writer.values() or [{}]
    conflicts: set[int] = set()
    for other in others:
        conflicts.update(s for s in other.keys() & values.keys() if differ(other[s], values[s]))
        values |= other
    for step in conflicts:
        del values[step]
    return Agreed(values, conflicts)


def differ(a: Number, b: Number) -> bool:
    """NaN does not differ from NaN."""
    return a != b and (a == a or b == b)
