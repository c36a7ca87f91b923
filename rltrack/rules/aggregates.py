"""Scores over seeds and tasks, with stratified bootstrap intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rltrack.records.refusals import BadInput
from rltrack.rules.statistics import require_confidence, require_finite

if TYPE_CHECKING:
    import numpy
    from numpy.typing import NDArray

    Floats = NDArray[numpy.float64]

RESAMPLES = range(100, 1_000_001)
_SCORES_AT_ONCE = 1 << 20


@dataclass
class Estimate:
    value: float
    low: float
    high: float


@dataclass
class Aggregates:
    iqm: Estimate
    mean: Estimate
    median: Estimate
    optimality_gap: Estimate


def aggregates(
    scores: Sequence[Sequence[float]],
    *,
    target: float,
    confidence: float,
    resamples: int,
    seed: int,
) -> Aggregates:
    """`scores` has a row for each task, all equally long. Seeds are resampled within each task."""
    import numpy

    require_confidence(confidence)
    if resamples not in RESAMPLES or seed < 0 or target - target != 0:
        raise BadInput(
            "invalid_bootstrap",
            f"cannot use {resamples} resamples, the seed {seed} and the target {target}",
            f"Give {RESAMPLES[0]} to {RESAMPLES[-1]:,} resamples, a seed from 0 and a finite"
            " target.",
        )
    table, random = numpy.array(scores, float), numpy.random.default_rng(seed)
    tasks, seeds = table.shape
    rows, at_once = numpy.arange(tasks)[:, None], max(1, _SCORES_AT_ONCE // table.size)
    sizes = (min(at_once, resamples - done) for done in range(0, resamples, at_once))
    drawn = (table[rows, random.integers(seeds, size=(size, tasks, seeds))] for size in sizes)
    with numpy.errstate(over="ignore", invalid="ignore"):  # Refused below.
        values = _statistics(table[None], target)[:, 0]
        resampled = numpy.hstack([_statistics(tables, target) for tables in drawn])
        lows, highs = numpy.quantile(
            resampled, [(1 - confidence) / 2, (1 + confidence) / 2], axis=1
        )
    require_finite([*values, *lows, *highs])
    return Aggregates(*map(Estimate, values.tolist(), lows.tolist(), highs.tolist()))


def _statistics(tables: Floats, target: float) -> Floats:
    """From tables of tasks by seeds, a row for each field of `Aggregates`."""
    import numpy

    pooled = numpy.sort(tables.reshape(len(tables), -1))
    quarter = pooled.shape[1] // 4
    # The median is over tasks. Of a single task that would only repeat its mean.
    units = tables.mean(axis=2) if tables.shape[1] > 1 else pooled
    return numpy.array(
        [
            pooled[:, quarter : pooled.shape[1] - quarter].mean(axis=1),
            pooled.mean(axis=1),
            numpy.median(units, axis=1),
            numpy.maximum(target - pooled, 0).mean(axis=1),
        ]
    )
