"""Runs' curves, thinned for drawing."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike

from rltrack.metrics.curves import curve
from rltrack.metrics.points import Number, Points
from rltrack.metrics.prominence import prominence
from rltrack.metrics.thinning import extremes
from rltrack.records.refusals import BadInput
from rltrack.tracker.comparable import environment_classes, no_such_metric, require_one_axis
from rltrack.tracker.comparison import Curves, Side, curves_of, side_of
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads


@dataclass
class Line:
    run: Side
    tags: dict[str, str]
    points: int  # Before thinning.
    non_finite: int  # These cannot be drawn.
    steps: list[int]
    values: list[Number]


@dataclass
class Plot:
    metric: str
    axis: str
    lines: list[Line]
    mixes_environments: bool


@reads
def plot(
    view: View,
    runs: Reference | Iterable[Reference],
    *,
    metric: str | None = None,
    buckets: int = 200,
) -> Plot:
    """One metric of several runs. Each of a curve's buckets keeps its lowest and highest point."""
    given = [runs] if isinstance(runs, str | PathLike) else list(runs)
    if not given or buckets < 1:
        raise BadInput("missing_argument", "there is nothing to draw", "Give a run and a width.")
    records = [view.facts.get(i) for i in dict.fromkeys(resolve(view, run, "run") for run in given)]
    sides, curves = [side_of(view, r) for r in records], [curves_of(view, r.id) for r in records]
    metric = _likeliest(curves) if metric is None else metric
    axes = {}
    for side, each in zip(sides, curves, strict=True):
        if not (logged := {key.axis for key in each if key.metric == metric}):
            raise no_such_metric(side.name, metric, each)
        axes[side.name if side.name not in axes else side.id] = logged
    require_one_axis(metric, axes)
    axis = min(set.intersection(*axes.values()), key=lambda name: (name != "step", name))
    lines = [
        _line(side, dict(key.tags), curve(pieces), buckets)
        for side, each in zip(sides, curves, strict=True)
        for key, pieces in each.items()
        if (key.metric, key.axis) == (metric, axis)
    ]
    environments = {frozenset(environment_classes(view, run)) for run in records}
    return Plot(metric, axis, lines, len(environments) > 1)


def _likeliest(curves: list[Curves]) -> str:
    logged = [{key.metric for key in each} for each in curves]
    return min(set.intersection(*logged) or logged[0], key=prominence, default="return")


def _line(run: Side, tags: dict[str, str], points: Points, buckets: int) -> Line:
    import numpy

    values = numpy.asarray(points.values, dtype=float)
    finite = numpy.flatnonzero(numpy.isfinite(values))
    kept = finite[extremes(values[finite], buckets)].tolist()
    thinned = [points.steps[place] for place in kept], [points.values[place] for place in kept]
    return Line(run, tags, len(points), len(points) - len(finite), *thinned)
