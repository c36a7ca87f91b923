"""`transfer`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from rltrack.cli.command import command, group
from rltrack.cli.text import cell, count, line, paint, sparkline, state, table
from rltrack.records.record import short

if TYPE_CHECKING:
    from rltrack.api import Tracker
    from rltrack.tracker.left_out import LeftOut
    from rltrack.tracker.transfer_gaps import TransferGap, Transfers
    from rltrack.tracker.transfers import Transferred

Measured = tuple[tuple[str, float, float], ...]
_RECORD = (
    "transfer record --checkpoint model.pt --source sim --target robot --maximize success .9 .6"
)
_MEASUREMENT: dict[str, Any] = {
    "type": (str, float, float),
    "multiple": True,
    "metavar": "METRIC SOURCE TARGET",
}
_MOST_LEFT_OUT = 10
transfer = group("transfer", "Measurements of one checkpoint in two environments.", _RECORD)


def _render_recorded(done: Transferred) -> Iterator[str]:
    yield f"Recorded {short(done.id)}" + ("" if done.step is None else f" at step {done.step}")
    rows = [(g.metric, g.direction, g.source, g.target, f"{g.gap:+.6g}") for g in done.gaps]
    yield from table(rows, ("metric", "direction", "source", "target", "gap"), indent="  ")


@command(transfer, "record", _render_recorded, _RECORD, writes=True)
@click.argument("name", required=False)
@click.option("--checkpoint", required=True, help="A file, a folder, a name or sha256:HEX.")
@click.option("--source", required=True, metavar="ENV", help="Where it came from: the simulator.")
@click.option("--target", required=True, metavar="ENV", help="Where it moved to: the real thing.")
@click.option("--maximize", **_MEASUREMENT, help="A metric where higher is better.")
@click.option("--minimize", **_MEASUREMENT, help="A metric where lower is better.")
@click.option("--run", help="The run that made the checkpoint, if that is not yet known.")
@click.option("--step", type=int, help="The checkpoint's step, if that is not yet known.")
def record(tracker: Tracker, maximize: Measured, minimize: Measured, **options: Any) -> Transferred:
    """Record how one checkpoint did in a source and a target environment."""
    measurements = [
        {"metric": metric, "direction": direction, "source": source, "target": target}
        for direction, given in (("maximize", maximize), ("minimize", minimize))
        for metric, source, target in given
    ]
    return tracker.record_transfer(measurements=measurements, **options)


def render_left_out(left_out: Sequence[LeftOut], noun: str) -> Iterator[str]:
    if left_out:
        yield paint(f"Held out: {count(len(left_out), noun)}", bold=True)
        rows = [(each.name, state(each.state), each.reason) for each in left_out[:_MOST_LEFT_OUT]]
        yield from table(rows, indent="  ")
    if len(left_out) > _MOST_LEFT_OUT:
        yield f"  and {len(left_out) - _MOST_LEFT_OUT:,} more, which --json lists"


def _render_gap(found: TransferGap) -> Iterator[str]:
    by_id = {row.id: row for row in found.rows}
    for series in found.series:
        way = f"{found.labels[series.source]} → {found.labels[series.target]}"
        yield line(
            paint(series.metric, bold=True),
            f" ({series.direction})  {way}  ",
            sparkline([gap for gap in series.gaps if gap is not None]),
        )
        points = zip(
            series.transfers, series.source_values, series.target_values, series.gaps, strict=True
        )
        rows = [
            (row.step, found.labels[row.checkpoint], left, entered, f"{gap:+.6g}", state(row.state))
            for transfer_id, left, entered, gap in points
            if gap is not None and (row := by_id[transfer_id])
        ]
        headers = ("step", "checkpoint", "source", "target", "gap", "state")
        yield from table(rows, headers, indent="  ")
    if found.series:
        yield "A positive gap means that it did worse in the target."
    else:
        yield f"{found.name} has no transfer that stands. Add one with `rltrack transfer record`."
    yield from render_left_out(found.stale, "transfer")


@command(transfer, "gap", _render_gap, "transfer gap ppo-7")
@click.argument("ref", metavar="RUN")
def gap(tracker: Tracker, ref: str) -> TransferGap:
    """Show each metric's gap over the checkpoints of RUN, in order of step.

    RUN may also be one checkpoint. Stale transfers are held out, with the reason.
    """
    return tracker.transfer_gap(ref)


def _render_list(listing: Transfers) -> Iterator[str]:
    if not listing.rows:
        yield "None yet. Add one with `rltrack transfer record`."
        return
    called = listing.labels or {}
    rows = [
        (
            row.name,
            called.get(row.run or ""),
            called[row.checkpoint],
            row.step,
            f"{called[row.source]} → {called[row.target]}",
            ", ".join(f"{each.metric} {cell(each.gap)}" for each in row.gaps),
            state(row.state),
        )
        for row in listing
    ]
    yield from table(rows, ("transfer", "run", "checkpoint", "step", "from → to", "gaps", "state"))


@command(transfer, "list", _render_list, "transfer list")
def list_transfers(tracker: Tracker) -> Transfers:
    """List every transfer, newest first."""
    return tracker.transfers()
