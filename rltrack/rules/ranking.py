"""Scores against a benchmark's criteria, and against each other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction


def mean_score(scores: Sequence[float]) -> float:
    """Exact on the decimals as written, so that 0.7 and 0.9 tie with 0.8 and cannot overflow."""
    if len(scores) == 1:
        return scores[0]
    return float(sum(Fraction(repr(score)) for score in scores) / len(scores))


def passes(score: float, criteria: Mapping[str, float | None]) -> bool | None:
    """None if the benchmark sets no criteria."""
    at_least, at_most = criteria.get("at_least"), criteria.get("at_most")
    if at_least is None and at_most is None:
        return None
    return (at_least is None or score >= at_least) and (at_most is None or score <= at_most)


def shared_ranks(scores: Mapping[str, float], direction: str) -> dict[str, int]:
    """Best first. Equal scores share a rank (1, 1, 3), and are listed by id."""
    sign = -1 if direction == "maximize" else 1
    first_with: dict[float, int] = {}
    ordered = sorted(scores, key=lambda entry: (sign * scores[entry], entry))
    return {e: first_with.setdefault(scores[e], place) for place, e in enumerate(ordered, 1)}
