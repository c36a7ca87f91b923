"""What the logged components of a reward did over training."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import mean

_STILL = 0.05  # A move within this share of a component's size is no move.
_DOMINANT = 0.8


@dataclass
class Component:
    """`start` and `end` are means over the first and last quarter of training, over the seeds."""

    name: str
    start: float | None
    end: float | None
    trend: str  # rising, falling, flat, or diverged.
    saturated: bool  # It stopped moving in the second half, and is not zero.
    share: float | None  # Of all the components' size, at the end.
    dominates: bool


def reflect(curves: Mapping[str, Sequence[Sequence[float]]]) -> list[Component]:
    """`curves` has, for each component, its values in step order for each seed."""
    finite = {
        name: [mean(_quarter(values, part) for values in seeds) for part in range(4)]
        for name, seeds in curves.items()
        if all(math.isfinite(value) for values in seeds for value in values)
    }
    total = sum(abs(quarters[-1]) for quarters in finite.values())
    found = []
    for name in sorted(curves):
        if name not in finite:
            found.append(Component(name, None, None, "diverged", False, None, False))
            continue
        start, _, late, end = finite[name]
        still = _STILL * max(map(abs, finite[name]))
        trend = "flat" if abs(end - start) <= still else "rising" if end > start else "falling"
        share = abs(end) / total if total else None
        dominates = len(finite) > 1 and (share or 0) >= _DOMINANT
        is_saturated = bool(end) and abs(end - late) <= still
        found.append(Component(name, start, end, trend, is_saturated, share, dominates))
    return found


def _quarter(values: Sequence[float], part: int) -> float:
    first = len(values) * part // 4
    return float(mean(values[first : max(first + 1, len(values) * (part + 1) // 4)]))


def hacking_risks(components: Sequence[Component]) -> list[str]:
    falling = [each.name for each in components if each.trend == "falling"]
    return [
        f"{each.name} is {each.share:.0%} of the reward"
        + (
            f", and rises while {', '.join(falling)} falls"
            if each.trend == "rising" and falling
            else ""
        )
        for each in components
        if each.dominates
    ]
