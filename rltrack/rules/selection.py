"""Which arm of a sweep wins, and why none does yet."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from rltrack.rules.ranking import mean_score


class Scored(Protocol):
    name: str
    status: str
    step: int | None
    value: float | None


class Rule(NamedTuple):
    metric: str | None  # None under the rule `none`.
    sign: int

    @classmethod
    def parse(cls, text: str) -> Rule:
        kind, _, metric = text.partition(":")
        return cls(metric or None, -1 if kind == "min_final" else 1)


def best_configurations(arms: Sequence[Scored], seeds: int, rule: Rule) -> tuple[float, list[int]]:
    """The best mean over seeds, and the position of the first arm of each that reaches it.

    One that lacks a finite value for any seed cannot be best: the rest would flatter it.
    """
    best, found = -math.inf, list[int]()
    for first in range(0, len(arms), seeds):
        values = [
            arm.value
            for arm in arms[first : first + seeds]
            if arm.status == "finished" and arm.value is not None and math.isfinite(arm.value)
        ]
        if len(values) == seeds:
            mean = rule.sign * mean_score(values)
            if mean > best:
                best, found = mean, []
            found += [first] if mean == best else []
    return rule.sign * best, found


def unequal_budgets(arms: Sequence[Scored], tolerance: float) -> str | None:
    """Why these finished arms cannot be compared, if so."""
    shortest, longest = (pick(arms, key=lambda arm: arm.step or 0) for pick in (min, max))
    least, most = shortest.step or 0, longest.step or 0
    if most - least <= tolerance * most:
        return None
    return f"{shortest.name} ends at step {least:,} and {longest.name} at step {most:,}"
