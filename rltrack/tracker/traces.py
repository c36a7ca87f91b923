"""Curves for a page that zooms and smooths: what can be drawn, and the points to draw."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rltrack.metrics.curves import curve
from rltrack.metrics.points import Column, Points, SeriesKey
from rltrack.metrics.prominence import prominence
from rltrack.metrics.thinning import Floats, bucket_means, extremes
from rltrack.records.refusals import BadInput
from rltrack.tracker.comparable import environment_classes
from rltrack.tracker.comparison import Curves, curves_of
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.results import Listing
from rltrack.tracker.run_views import RunRow, run_details, runs
from rltrack.tracker.seed_groups import SeedGroup, parameters_and_groups
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads

ELAPSED = "@seconds"
AGAINST = "@metric:"
MOST_RUNS = 100


@dataclass
class Drawable:
    run: RunRow
    axes: dict[str, list[str]]  # For each metric, those that it was logged along.
    environments: list[str]  # Equal for runs whose numbers may stand side by side.


@dataclass
class Drawables:
    rows: list[Drawable]
    metrics: list[str]  # Likeliest first.
    groups: list[SeedGroup]


@dataclass
class Trace:
    """`x` and `y` keep each bucket's extremes; `mean_x` and `mean_y` hold each bucket's mean."""

    run: str
    metric: str
    tags: dict[str, str]
    axis: str
    points: int  # In the window, before thinning.
    non_finite: int  # Of those; they cannot be drawn.
    x: list[float]
    y: list[float]
    mean_x: list[float]
    mean_y: list[float]


@reads
def drawable_runs(view: View, wanted: Iterable[Reference] = (), *, newest: int = 40) -> Drawables:
    """Some runs and the newest ones, with their metrics and which of them are seeds of a group."""
    recent = {row.id: row for row in runs(view.workspace, limit=newest)}
    older = [run_details(view.workspace, i) for i in _resolved(view, wanted) if i not in recent]
    rows, found = [*older, *recent.values()], []
    for row in rows:
        axes: dict[str, list[str]] = {}
        for metric, axis in sorted({(key.metric, key.axis) for key in curves_of(view, row.id)}):
            axes.setdefault(metric, []).append(axis)
        found.append(Drawable(row, axes, sorted(environment_classes(view, view.facts.get(row.id)))))
    metrics = sorted({metric for each in found for metric in each.axes}, key=prominence)
    return Drawables(found, metrics, parameters_and_groups(view.facts, rows)[1])


@reads
def traces(
    view: View,
    wanted: Iterable[Reference],
    *,
    metric: str | None = None,
    axis: str | None = None,
    window: tuple[float, float] | None = None,
    buckets: int = 1000,
) -> Listing[Trace]:
    """Runs' series, thinned within a window. What a run did not log is left out.

    `axis` is one that they were logged along, `@seconds` since a run's first point, or
    `@metric:NAME` for another metric's value at the same step. Without one, each series comes
    along its own axis and in seconds.
    """
    if buckets < 1:
        raise BadInput("invalid_limit", "a curve needs a bucket or more", "Try 1000.")
    found = []
    for run in _resolved(view, wanted):
        curves = curves_of(view, run)
        for key in (key for key in curves if metric in (None, key.metric)):
            points = curve(curves[key])
            for name in [key.axis, ELAPSED] if axis is None else [axis]:
                for x in _abscissa(curves, key, points, name):
                    thinned = _thinned(x, _floats(points.values), window, buckets)
                    found.append(Trace(run, key.metric, dict(key.tags), name, *thinned))
    return Listing(found)


def _resolved(view: View, wanted: Iterable[Reference]) -> list[str]:
    given = list(dict.fromkeys([wanted] if isinstance(wanted, str) else wanted))
    if len(given) > MOST_RUNS:
        raise BadInput(
            "invalid_limit", f"{len(given):,} runs are too many to draw", f"Choose {MOST_RUNS}."
        )
    return list(dict.fromkeys(resolve(view, run, "run") for run in given))


def _floats(column: Column) -> Floats:
    import numpy

    return numpy.asarray(column, dtype=float)  # An unknown time becomes NaN.


def _abscissa(curves: Curves, key: SeriesKey, points: Points, axis: str) -> Iterator[Floats]:
    """Nothing, if the series cannot be put on that axis. NaN where one point cannot."""
    import numpy

    if axis == key.axis:
        yield _floats(points.steps)
    elif axis == ELAPSED and points.times is not None:
        times = _floats(points.times)
        yield (times - numpy.fmin.reduce(times)) / 1000
    elif axis.startswith(AGAINST):
        tagged = key._replace(metric=axis.removeprefix(AGAINST))
        if pieces := curves.get(tagged) or curves.get(tagged._replace(tags=())):
            other = curve(pieces)
            ours, theirs = numpy.asarray(points.steps), numpy.asarray(other.steps)
            latest = theirs.searchsorted(ours, side="right") - 1
            yield numpy.where(theirs[latest] == ours, _floats(other.values)[latest], numpy.nan)


def _thinned(
    x: Floats, y: Floats, window: tuple[float, float] | None, buckets: int
) -> tuple[int, int, list[float], list[float], list[float], list[float]]:
    import numpy

    order = numpy.flatnonzero(numpy.isfinite(x))
    order = order[x[order].argsort(kind="stable")]
    if window is not None:  # With a point beyond each end, so that the line reaches the edge.
        start, end = x[order].searchsorted(window[0]), x[order].searchsorted(window[1], "right")
        order = order[max(int(start) - 1, 0) : end + 1]
    finite = order[numpy.isfinite(y[order])]
    x, y = x[finite], y[finite]
    kept = extremes(y, buckets)
    means = bucket_means(x, buckets), bucket_means(y, buckets)
    return len(order), len(order) - len(finite), x[kept].tolist(), y[kept].tolist(), *means
