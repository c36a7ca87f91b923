"""Two runs side by side."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from rltrack.metrics.agreement import agreed, differ
from rltrack.metrics.curves import Piece, by_series, without_abandoned
from rltrack.metrics.points import Number, SeriesKey
from rltrack.records.record import Record
from rltrack.rules.differences import Difference, differences
from rltrack.rules.staleness import State, is_stale
from rltrack.tracker.comparable import (
    amended,
    environment_of,
    no_such_metric,
    require_one_axis,
    require_one_environment,
)
from rltrack.tracker.labels import label_of, name_of
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.run_metrics import all_pieces
from rltrack.tracker.run_settings import input_of
from rltrack.tracker.run_state import run_state
from rltrack.tracker.standing import mark_of
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads

Curves = dict[SeriesKey, list[Piece]]
_WEIGHTS = ("base", "policy")


@dataclass
class Side:
    id: str
    name: str
    env: str
    state: State
    stale: bool


@dataclass
class MetricComparison:
    """Within the common range of its axis, with no interpolation. A delta is B - A."""

    metric: str
    tags: dict[str, str]
    axis: str
    only_in: Literal["a", "b"] | None
    shared_steps: int = 0
    last_step: int | None = None  # The last shared one, at which `a`, `b` and `delta` are.
    a: Number | None = None
    b: Number | None = None
    delta: Number | None = None
    max_abs_delta: Number | None = None  # NaN if any delta is.
    steps: list[int] = field(default_factory=list)  # The shared ones at which the values differ.
    deltas: list[Number] = field(default_factory=list)
    only_a: list[int] = field(default_factory=list)
    only_b: list[int] = field(default_factory=list)
    conflicts: list[int] = field(default_factory=list)  # Left out, as a run's writers disagree.


@dataclass
class Comparison:
    a: Side
    b: Side
    common_range: dict[str, list[int] | None]  # The first and last step, for each axis.
    metrics: list[MetricComparison]
    differences: list[Difference]


@reads
def compare(view: View, a: Reference, b: Reference, *, metric: str | None = None) -> Comparison:
    """How B's metrics and configuration differ from A's. They must share an environment version."""
    runs = [amended(view, resolve(view, reference, "run")) for reference in (a, b)]
    require_one_environment(view, runs, "Compare runs on one version.")
    sides, curves = [side_of(view, run) for run in runs], [curves_of(view, run.id) for run in runs]
    keys = sorted({key for each in curves for key in each if metric in (None, key.metric)})
    if metric is not None and not keys:
        raise no_such_metric(sides[0].name, metric, curves[0])
    _require_shared_axes([side.name for side in sides], curves, {key.metric for key in keys})
    ranges = {key.axis: None for key in keys} | _common_ranges(curves)
    return Comparison(
        sides[0],
        sides[1],
        dict(ranges),
        [_compare_series(key, curves, ranges[key.axis]) for key in keys],
        list(differences(_settings(view, runs[0]), _settings(view, runs[1]))),
    )


def side_of(view: View, run: Record) -> Side:
    state, env = mark_of(view, run.id), label_of(view.facts, environment_of(view, run))
    return Side(run.id, name_of(view.facts, run.id), env, state, is_stale(state))


def curves_of(view: View, run: str) -> Curves:
    """As views see them: following resumes, with live points."""
    return by_series(without_abandoned(all_pieces(view, run), run_state(view.facts, run).resumes))


def _require_shared_axes(names: list[str], curves: list[Curves], metrics: Iterable[str]) -> None:
    axes: dict[str, dict[str, set[str]]] = {metric: {} for metric in sorted(metrics)}
    for side, name, each in zip("AB", names, curves, strict=True):
        for key in each:
            axes.get(key.metric, {}).setdefault(f"{name} ({side})", set()).add(key.axis)
    for metric, by_run in axes.items():
        require_one_axis(metric, by_run)


def _common_ranges(curves: list[Curves]) -> dict[str, list[int] | None]:
    def extent(each: Curves, axis: str) -> tuple[int, int]:
        found = [piece.summary for key in each if key.axis == axis for piece in each[key]]
        return min(s.first_step for s in found), max(s.last_step for s in found)

    ranges: dict[str, list[int] | None] = {}
    for axis in sorted({key.axis for key in curves[0]} & {key.axis for key in curves[1]}):
        firsts, lasts = zip(*(extent(each, axis) for each in curves), strict=True)
        ranges[axis] = [max(firsts), min(lasts)] if max(firsts) <= min(lasts) else None
    return ranges


def _compare_series(
    key: SeriesKey, curves: list[Curves], span: list[int] | None
) -> MetricComparison:
    found = MetricComparison(key.metric, dict(key.tags), key.axis, None)
    if key not in curves[0] or key not in curves[1]:
        found.only_in = "a" if key in curves[0] else "b"
        return found
    if span is None:
        return found
    (a, conflicts_a), (b, conflicts_b) = (agreed(each[key]) for each in curves)
    conflicts, (first, last) = conflicts_a | conflicts_b, span

    def within(steps: Iterable[int]) -> list[int]:
        return sorted(step for step in steps if first <= step <= last)

    shared = sorted(filter(b.__contains__, a))
    found.conflicts = within(conflicts)
    found.only_a, found.only_b = (
        within(a.keys() - b.keys() - conflicts),
        within(b.keys() - a.keys() - conflicts),
    )
    if shared:
        found.shared_steps, found.last_step = len(shared), shared[-1]
        found.a, found.b = a[shared[-1]], b[shared[-1]]
        found.steps = [step for step in shared if differ(a[step], b[step])]
        found.deltas = [b[step] - a[step] for step in found.steps]
        found.delta = found.deltas[-1] if differ(found.a, found.b) else 0
        is_undefined = any(map(math.isnan, found.deltas))
        found.max_abs_delta = math.nan if is_undefined else max(map(abs, found.deltas), default=0)
    return found


def _settings(view: View, run: Record) -> dict[str, Any]:
    settings = {key: run.body[key] for key in ("algorithm", "seed", "config")}
    return settings | {role: input_of(view.facts, run.id, role) for role in _WEIGHTS}
