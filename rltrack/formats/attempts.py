"""Cutting a log into attempts where its steps fall, as they do after a resume."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rltrack.formats.model import Attempt, Series
from rltrack.formats.parsed import Curve, CurveKey, Log
from rltrack.formats.source import Source
from rltrack.metrics.points import MAX_STEP

MAX_ATTEMPTS = 10_000
Integers = NDArray[np.int64]


def split_attempts(log: Log) -> tuple[Attempt, ...]:
    source = Source(log.files[0], notices=log.notices)
    curves = _without_negative_steps(source, log.curves)
    if not curves:
        return ()
    if log.stated_attempts is None:
        from_steps, attempt_numbers = _inferred(source, list(curves.values()), log.interleaved)
    else:
        stated = sorted(log.stated_attempts)
        from_steps = [None, *(log.stated_attempts[number] for number in stated[1:])]
        attempt_numbers = [np.searchsorted(stated, curve.positions) for curve in curves.values()]
    series: list[list[Series]] = [[] for _ in from_steps]
    for (key, curve), numbers in zip(curves.items(), attempt_numbers, strict=True):
        order = np.argsort(numbers, kind="stable")
        for indices in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
            series[numbers[indices[0]]].append(_series(key, _part(curve, indices)))
    return tuple(map(Attempt, from_steps, map(tuple, series)))


def _inferred(
    source: Source, curves: list[Curve], interleaved: bool
) -> tuple[list[int | None], list[Integers]]:
    """Each attempt's first step, and the attempt of each point of each curve."""
    steps = [np.asarray(curve.steps) for curve in curves]
    # Where curves have no common order, the n-th fall of each is taken for the same resume.
    positions = (
        [np.asarray(curve.positions) for curve in curves]
        if interleaved
        else [_falls_so_far(column) for column in steps]
    )
    starts, from_steps = _resumes(source, steps, positions)
    numbers = [np.searchsorted(starts, column, side="right") for column in positions]
    if not starts:
        return [None], numbers
    source.notice(
        "rewind",
        f"the step falls back {len(starts)} time(s), first to {from_steps[0]}; each fall starts a "
        "new attempt (if these are separate runs, name their column with --split-by)",
    )
    if not (interleaved and _share_a_counter(steps, positions, len(starts))):
        numbers = [_kept_in_view(*pair, from_steps) for pair in zip(steps, numbers, strict=True)]
    return [None, *from_steps], numbers


def _falls_so_far(steps: Integers) -> Integers:
    return np.cumsum(np.diff(steps, prepend=steps[:1]) < 0)


def _resumes(
    source: Source, steps: list[Integers], positions: list[Integers]
) -> tuple[list[int], list[int]]:
    """Where each resume starts, and from which step. One resume makes many curves fall."""
    falls = sorted(
        (int(places[index + 1]), int(places[index]), int(column[index + 1]))
        for column, places in zip(steps, positions, strict=True)
        for index in np.flatnonzero(np.diff(column) < 0)[: MAX_ATTEMPTS + 1]
    )
    starts: list[int] = []
    from_steps: list[int] = []
    for position, position_before, step in falls:
        if starts and position_before < starts[-1]:
            from_steps[-1] = min(from_steps[-1], step)
        else:
            starts.append(position)
            from_steps.append(step)
    if len(starts) >= MAX_ATTEMPTS:
        raise source.refusal(
            "input_too_large",
            f"the step falls back {MAX_ATTEMPTS:,} times or more",
            "Sort the rows by step, or use --step-column or --split-by.",
        )
    return starts, from_steps


def _share_a_counter(steps: list[Integers], positions: list[Integers], resumes: int) -> bool:
    """Whether the steps of all curves together, as written, fall only at the resumes."""
    as_written = np.concatenate(steps)[np.argsort(np.concatenate(positions), kind="stable")]
    return bool(_falls_so_far(as_written)[-1] <= resumes)


def _kept_in_view(steps: Integers, numbers: Integers, from_steps: list[int]) -> Integers:
    """Move into a later attempt each point that it would hide and its own curve never rewrote.

    With a counter for each curve, a fall to epoch 10 must not hide the steps from 10 on.
    """
    stretch = _falls_so_far(steps)
    first_steps = steps[np.flatnonzero(np.diff(stretch, prepend=-1))]
    rewritten_from = _least_from_here([*first_steps[1:], MAX_STEP])[stretch]
    last_to_hide = np.searchsorted(_least_from_here(from_steps), steps, side="right")
    return np.where(steps < rewritten_from, np.maximum(numbers, last_to_hide), numbers)


def _least_from_here(numbers: Sequence[Any]) -> Integers:
    return np.minimum.accumulate(np.array(numbers[::-1], dtype=np.int64))[::-1]


def _without_negative_steps(source: Source, curves: dict[CurveKey, Curve]) -> dict[CurveKey, Curve]:
    kept, dropped = {}, 0
    for key in sorted(curves):
        indices = np.flatnonzero(np.asarray(curves[key].steps) >= 0)
        dropped += len(curves[key].steps) - len(indices)
        if len(indices):
            kept[key] = _part(curves[key], indices)
    if dropped:
        source.notice("rows_skipped", f"{dropped} point(s) at a negative step left out")
    return kept


def _part(curve: Curve, indices: Integers) -> Curve:
    return curve if len(indices) == len(curve.steps) else curve.picked(indices.tolist())


def _series(key: CurveKey, curve: Curve) -> Series:
    clocks = curve.clocks if any(clock is not None for clock in curve.clocks) else None
    return Series(key.metric, curve.steps, curve.values, dict(key.tags), key.axis, clocks)
