"""Reading transfers: the list of them, and the gap over a run's checkpoints."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rltrack.records.record import Record, short
from rltrack.records.refusals import Refusal
from rltrack.rules.staleness import State, is_stale
from rltrack.tracker.labels import labels, name_of, names
from rltrack.tracker.left_out import LeftOut, left_out
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.results import Listing
from rltrack.tracker.standing import Standing, marks
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads


@dataclass
class Gap:
    """`gap` is positive where the source flatters: the checkpoint did worse in the target."""

    metric: str
    direction: str
    source: float
    target: float
    gap: float


@dataclass
class TransferRow:
    id: str
    name: str
    run: str | None
    checkpoint: str
    step: int | None
    source: str
    target: str
    gaps: list[Gap]
    state: State
    stale: bool


@dataclass
class Transfers(Listing[TransferRow]):
    labels: dict[str, str] | None = None


@dataclass
class GapSeries:
    """One metric between two environments. A pair's series are aligned, with None for holes."""

    source: str
    target: str
    metric: str
    direction: str
    transfers: list[str]
    steps: list[int | None]
    source_values: list[float | None]
    target_values: list[float | None]
    gaps: list[float | None]


@dataclass
class TransferGap:
    id: str
    name: str
    rows: list[TransferRow]
    series: list[GapSeries]
    stale: list[LeftOut]
    labels: dict[str, str]


def gaps_of(body: Mapping[str, Any]) -> list[Gap]:
    def gap(direction: str, source: float, target: float, metric: str) -> Gap:
        lost = source - target if direction == "maximize" else target - source
        return Gap(metric, direction, source, target, lost)

    return [gap(**measurement) for measurement in body["gaps"]]


@reads
def transfers(view: View) -> Transfers:
    """Every transfer that was not retracted, newest first."""
    marked, records = marks(view), view.facts.of_kind("transfer")[::-1]
    rows = _rows(view, records, [marked.get(record.id, "current") for record in records])
    rows = [row for row in rows if row.state != "retracted"]
    return Transfers(rows, labels=_labels(view, rows))


@reads
def transfer_gap(view: View, reference: Reference) -> TransferGap:
    """The gaps of a run's checkpoints, or of one checkpoint, in order of step."""
    subject = resolve(view, reference, "run", "checkpoint")
    view.facts.require_readable([subject])
    found = [r for r in view.facts.holding_edges_from(subject, "measured") if r.kind == "transfer"]
    found.sort(key=lambda record: (record.body["step"] is None, record.body["step"], record.id))
    ids = [record.id for record in found]
    standing = Standing(view, ids)
    for record in found:
        if standing.state(record.id) != "retracted":
            _require_its_edges(record)
    rows = [row for row in _rows(view, found, [*map(standing.state, ids)]) if not row.stale]
    stale = left_out(view, standing, ids)
    called = name_of(view.facts, subject)
    return TransferGap(subject, called, rows, _series(rows), stale, _labels(view, rows))


def _require_its_edges(transfer: Record) -> None:
    """Another clone's transfer could name an environment that it would never go stale with."""
    if set(transfer.sources("environment")) != {transfer.body["source"], transfer.body["target"]}:
        raise Refusal(
            "transfer_unreadable",
            f"the edges of {short(transfer.id)} do not lead from its source and its target",
            f"Retract it: `rltrack retract {short(transfer.id)} --reason TEXT`.",
            {"id": transfer.id},
        )


def _rows(view: View, records: Sequence[Record], states: Sequence[State]) -> list[TransferRow]:
    called = names(view.facts, [record.id for record in records])
    return [
        TransferRow(
            record.id,
            called[record.id],
            record.source("measured", "run"),
            str(record.source("measured", "checkpoint")),
            record.body["step"],
            record.body["source"],
            record.body["target"],
            gaps_of(record.body),
            state,
            is_stale(state),
        )
        for record, state in zip(records, states, strict=True)
    ]


def _labels(view: View, rows: Sequence[TransferRow]) -> dict[str, str]:
    ends = ((row.run, row.checkpoint, row.source, row.target) for row in rows)
    return labels(view.facts, (end for each in ends for end in each if end))


def _series(rows: Sequence[TransferRow]) -> list[GapSeries]:
    by_pair: dict[tuple[str, str], list[TransferRow]] = defaultdict(list)
    for row in rows:
        by_pair[row.source, row.target].append(row)
    series = []
    for pair, members in by_pair.items():
        measured = [{(each.metric, each.direction): each for each in row.gaps} for row in members]
        for metric in sorted(set[tuple[str, str]]().union(*measured)):
            points = [each.get(metric) for each in measured]
            series.append(
                GapSeries(
                    *pair,
                    *metric,
                    [row.id for row in members],
                    [row.step for row in members],
                    [point.source if point else None for point in points],
                    [point.target if point else None for point in points],
                    [point.gap if point else None for point in points],
                )
            )
    return series
