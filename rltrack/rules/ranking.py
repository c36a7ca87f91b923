"""Scores against a benchmark's criteria, and against each other."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction


def exact(number: float) -> Fraction:
    """The decimal as it was written, so that 0.7 and 0.9 tie with 0.8 and no sum overflows."""
    return Fraction(Decimal(repr(number)))


def exact_mean(scores: Sequence[float]) -> Fraction:
    if len(scores) == 1:
        return exact(scores[0])
    return sum(map(exact, scores), Fraction()) / len(scores)


def mean_score(scores: Sequence[float]) -> float:
    return scores[0] if len(scores) == 1 else float(exact_mean(scores))


def saturated(number: Fraction) -> float:
    """A difference of two finite scores may be beyond every float."""
    try:
        return float(number)
    except OverflowError:
        return sys.float_info.max if number > 0 else -sys.float_info.max


def sign_of(direction: str) -> int:
    return 1 if direction == "maximize" else -1


def passes(score: float, criteria: Mapping[str, float | None]) -> bool | None:
    """None if the benchmark sets no criteria."""
    at_least, at_most = criteria.get("at_least"), criteria.get("at_most")
    if at_least is None and at_most is None:
        return None
    return (at_least is None or score >= at_least) and (at_most is None or score <= at_most)


def shared_ranks(scores: Mapping[str, float], direction: str) -> dict[str, int]:
    """Best first. Equal scores share a rank (1, 1, 3), and are listed by id."""
    sign = -sign_of(direction)
    first_with: dict[float, int] = {}
    ordered = sorted(scores, key=lambda entry: (sign * scores[entry], entry))
    return {e: first_with.setdefault(scores[e], place) for place, e in enumerate(ordered, 1)}
