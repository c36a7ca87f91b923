"""`refresh`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from rltrack.cli.command import command, wants_json
from rltrack.cli.dispatching import dispatch_options
from rltrack.cli.executing import relayed
from rltrack.cli.text import count, emit, line, paint, state, table
from rltrack.records.refusals import Refusal

if TYPE_CHECKING:
    from rltrack.api import Tracker
    from rltrack.execution.refreshing import Refresh
    from rltrack.tracker.refresh_plan import Step

_MOST_ROWS = 100


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    if seconds < 90:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def _planned(number: int, step: Step) -> Iterator[str]:
    if step.kind == "sweep":
        yield f"{number:>3}. sweep {step.name}: plan it again on the new version"
    else:
        yield f"{number:>3}. {step.kind} {step.name}, {_duration(step.seconds)}"
    if step.command and (step.kind != "sweep" or not step.is_own):
        origin = "" if step.is_own else paint("  (from another clone)", "yellow")
        yield line("       ", step.command, origin)


def _executed(number: int, step: Step) -> Iterator[str]:
    heading = f"{number:>3}. {step.kind} {step.name}"
    if step.status == "finished":
        yield f"{heading} → {step.replaced_by_name}"
        yield from (f"       {location}" for location in step.checkpoints[-3:])
        yield from [paint(f"       {step.reason}", "yellow")] if step.reason else []
    else:
        yield line(heading, " ", state(step.status), f": {step.reason}" if step.reason else "")
        if step.folder:
            yield f"       See {os.path.relpath(os.path.join(step.folder, 'output.log'))}"


def _render(plan: Refresh) -> Iterator[str]:
    if not plan.rows and not plan.manual:
        yield paint("Nothing is stale.", "green")
    if plan.rows and plan.executed:
        done = sum(step.status == "finished" for step in plan.rows)
        yield f"Refreshed {done:,} of {count(len(plan.rows), 'result')}"
    elif plan.rows:
        more = f", and {plan.unestimated:,} of unknown cost" if plan.unestimated else ""
        yield f"{count(len(plan.rows), 'step')}: about {_duration(plan.seconds)}{more}"
    for number, step in enumerate(plan.rows, 1):
        yield from (_executed if plan.executed else _planned)(number, step)
    if plan.manual:
        yield paint(f"{count(len(plan.manual), 'result')} to redo by hand, and retract", "yellow")
        yield from table(
            [(m.kind, m.name, m.reason) for m in plan.manual[:_MOST_ROWS]], indent="  "
        )
        if len(plan.manual) > _MOST_ROWS:
            yield f"  and {len(plan.manual) - _MOST_ROWS:,} more; --json lists them all"
    if plan.rows and not plan.executed:
        yield "Nothing was run. To run it: rltrack refresh --execute"


@command(None, "refresh", _render, "refresh --execute")
@click.option("--execute", is_flag=True, help="Run the plan. Without this, it is only printed.")
@click.option(
    "--input", "inputs", type=click.Path(), multiple=True, help="Data that git lacks and jobs need."
)
@dispatch_options
def refresh(tracker: Tracker, **options: Any) -> Refresh:
    """Plan the commands that make stale results current.

    Each runs from a snapshot in its own folder, so nothing in the checkout is overwritten.
    """
    with relayed():
        plan = tracker.refresh(**options)
    left = [step for step in plan.rows if plan.executed and step.status != "finished"]
    if not left:
        return plan
    if not wants_json():
        emit(_render(plan))
    raise Refusal(
        "command_failed",
        f"{count(len(left), 'step')} did not finish: {left[0].name}, {left[0].reason or 'not run'}",
        "Mend that, and run this again: what has finished is kept.",
        vars(plan),
    )
