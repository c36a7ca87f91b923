"""Putting tasks' scores on one scale."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from rltrack.records.refusals import BadInput

_END_NAMES = (("low", "high"), ("min", "max"), ("random", "human"), ("random", "expert"))


def normalized(
    values: Sequence[float], scales: Mapping[str, Any], names: Sequence[str]
) -> list[float]:
    """0 at a task's `low` and 1 at its `high`. It may be listed under any of `names`."""
    name = next((name for name in names if name in scales), names[0])
    ends = scales.get(name)
    if isinstance(ends, dict):
        ends = next(([ends[a], ends[b]] for a, b in _END_NAMES if ends.keys() == {a, b}), None)
    if not (
        isinstance(ends, list)
        and len(ends) == 2
        and all(type(end) in (int, float) and abs(end) <= sys.float_info.max / 2 for end in ends)
        and float(ends[0]) != float(ends[1])
    ):
        raise BadInput(
            "invalid_normalization",
            f"the scale of {name!r} should be two different numbers, but is {scales[name]!r:.60}"
            if name in scales
            else f"there is no scale for the task {name!r}",
            f'Give each task its scores for 0 and 1, like "{name}": {{"low": 0, "high": 500}}.',
            {"task": name},
        )
    low, high = map(float, ends)
    return [(value - low) / (high - low) for value in values]
