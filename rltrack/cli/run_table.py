"""The table of `run list`: seeds under their group, and only the parameters that differ."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from rltrack.cli.text import cell, paint, state, table
from rltrack.metrics.prominence import prominence
from rltrack.records.record import short
from rltrack.rules.staleness import WORSENING

if TYPE_CHECKING:
    from rltrack.tracker.run_views import RunListing, RunRow
    from rltrack.tracker.seed_groups import SeedGroup

_METRIC_COLUMNS = 3
_PARAMETER_COLUMNS = 6
_LONGEST_VALUE = 32


def run_table(listing: RunListing, asked: str, *, grouped: bool, collapse: bool) -> Iterator[str]:
    """Columns that `asked` mentions come first."""
    runs = {run.id: run for run in listing}
    logged = sorted({name for run in listing for name in run.metrics}, key=prominence)
    metrics = _first(logged, "metrics", asked)[:_METRIC_COLUMNS]
    paths = _first(listing.parameters, "config", asked)
    columns = [(path, listing.parameters[path]) for path in paths[:_PARAMETER_COLUMNS]]
    if len({run.algorithm for run in listing}) > 1:
        columns.insert(0, ("algorithm", [run.algorithm for run in listing]))
    tags = ["tags"] * any(run.tags for run in listing)
    group_of = {run: group for group in listing.groups for run in group.runs} if grouped else {}

    def run_row(run: RunRow, settings: list[str], indent: str = "") -> tuple[Any, ...]:
        return (
            *(indent + run.name, short(run.id), state(run.status), state(run.state)),
            *(_environments(run), run.seed, *settings),
            *(run.metrics[metric].last if metric in run.metrics else None for metric in metrics),
            *(", ".join(run.tags) for _ in tags),
        )

    def group_row(group: SeedGroup, settings: list[str]) -> tuple[Any, ...]:
        members = [runs[run] for run in group.runs]
        statuses, states = {run.status for run in members}, {run.state for run in members}
        spreads = map(group.metrics.get, metrics)
        return (
            *(paint(group.name, bold=True), f"{len(members)} seeds"),
            state(statuses.pop() if len(statuses) == 1 else "mixed"),
            state(next((each for each in reversed(WORSENING) if each in states), "current")),
            *(_environments(members[0]), "", *settings),
            *(spread and f"{spread.mean:.4g} ± {spread.sd:.2g}" for spread in spreads),
            *("" for _ in tags),
        )

    rows = []
    for place, run in enumerate(listing):
        settings = [_brief(values[place]) for _, values in columns]
        if (group := group_of.get(run.id)) is None:
            rows.append(run_row(run, settings))
        elif run.id == group.runs[0]:
            rows.append(group_row(group, settings))
            seeds = sorted((runs[each] for each in group.runs), key=lambda seed: seed.seed or 0)
            rows += [run_row(seed, [""] * len(columns), "  ") for seed in seeds if not collapse]
    fixed = ("name", "id", "status", "state", "env", "seed")
    yield from table(rows, (*fixed, *(name for name, _ in columns), *metrics, *tags))
    if hidden := paths[_PARAMETER_COLUMNS:]:
        yield f"They also differ in {len(hidden):,} more, such as {hidden[0]}; --json has them all."


def _environments(run: RunRow) -> str:
    return " + ".join([run.env, *run.other_envs])


def _first(names: Iterable[str], area: str, asked: str) -> list[str]:
    return sorted(names, key=lambda name: f"{area}.{name}" not in asked)


def _brief(value: Any) -> str:
    text = cell(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 1]}…"
