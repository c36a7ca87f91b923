"""`sweep plan`, `sweep run` and `sweep status`."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from rltrack.cli.command import command, group, wants_json
from rltrack.cli.dispatching import dispatch_options
from rltrack.cli.executing import relayed
from rltrack.cli.text import cell, count, emit, line, paint, state, table
from rltrack.records.record import short
from rltrack.records.refusals import Refusal

if TYPE_CHECKING:
    from rltrack.api import Tracker
    from rltrack.execution.sweeping import Swept
    from rltrack.tracker.sweep_status import ArmRow, SweepStatus
    from rltrack.tracker.sweeps import Planned

_MOST_ROWS = 100

sweep = group("sweep", "Plan, run and judge a search over configurations.", "sweep status lr")


def _render_planned(planned: Planned) -> Iterator[str]:
    yield f"Planned {planned.name} ({short(planned.id)}): {count(planned.arms, 'arm')}"
    if planned.has_command:
        yield f"Run them with: rltrack sweep run {shlex.quote(planned.name)}"
    else:
        yield f"It has no command. Record each arm as a run: {planned.name}-arm-1, and so on."


@command(sweep, "plan", _render_planned, "sweep plan lr --file sweeps/lr.yaml", writes=True)
@click.argument("name")
@click.option("--file", required=True, type=click.Path(), help="Ours, or a W&B sweep; - is stdin.")
@click.option("--env", help="In place of the file's.")
@click.option("--algorithm", help="In place of the file's.")
@click.option("--count", type=int, help="Draws of a random search, in place of run_cap.")
@click.option("--seed", type=int, default=0, help="Of a random search's draws (0).")
def plan(tracker: Tracker, name: str, file: str, **options: Any) -> Planned:
    """Record a search, and the rule that will judge it.

    The file holds env, algorithm, search_space (name to list of values), selection_rule
    (max_final:METRIC, min_final:METRIC or none), and optionally seeds and command, a list in
    which {lr} stands for an arm's value.
    """
    return tracker.plan_sweep(name, file, **options)


def _settings(row: ArmRow) -> str:
    values = row.config | ({} if row.seed is None else {"seed": row.seed})
    return " ".join(f"{name}={cell(value)}" for name, value in values.items())


def _render_status(status: SweepStatus) -> Iterator[str]:
    counts = ", ".join(f"{number:,} {word}" for word, number in status.counts.items())
    mark = [] if status.state == "current" else [", ", state(status.state)]
    yield line(f"{status.name} ({status.selection_rule}): {counts}", *mark)
    metric = status.selection_rule.partition(":")[2] or "value"
    rows = [
        (row.name, state(row.status), row.attempt or None, row.step, row.value, _settings(row))
        for row in status.rows[:_MOST_ROWS]
    ]
    yield from table(rows, ("arm", "status", "attempt", "step", metric, "settings"), indent="  ")
    if len(status.rows) > _MOST_ROWS:
        yield f"  and {len(status.rows) - _MOST_ROWS:,} more; --json lists them all"
    if status.undecided:
        yield paint(f"No winner: {status.undecided}", "yellow")
    if best := next((row for row in status.rows if row.id and row.id == status.leader), None):
        over_seeds = "" if best.value == status.value else " as the mean over its seeds"
        said = f"{best.name} ({_settings(best)}), with {cell(status.value)}{over_seeds}"
        yield paint(f"Winner: {said}", "green") if status.winner else f"Ahead so far: {said}"
    if ids := set(status.tied):
        tied = [row.name for row in status.rows if row.id in ids]
        yield f"Tied with {', '.join(tied[:10])}{', ...' * (len(tied) > 10)}; the lowest id wins"
    yield from _next_steps(status)


def _next_steps(status: SweepStatus) -> Iterator[str]:
    from rltrack.tracker.sweep_status import MIXED_ENVIRONMENTS

    run = f"rltrack sweep run {shlex.quote(status.name)}"
    if status.replaced_by:
        yield f"A refresh replaced it: rltrack sweep status {shlex.quote(status.replaced_by)}"
    elif (status.undecided or "").endswith(" is stale"):
        yield "To see what would make it current: rltrack refresh"
    elif (status.undecided or "").startswith(MIXED_ENVIRONMENTS):
        yield "Score their checkpoints on one benchmark (`rltrack eval exec`), and see `eval list`."
    elif status.state == "current":
        retract = "rltrack retract ARM --reason TEXT"
        steps = {
            "failed": f"Run a failed arm again with `{run} --retry-failed`, or give it up with"
            f" `{retract}`.",
            "lost": "If a lost arm's submitter is gone: rltrack run recover",
            "conflicted": "Two clones went on with one arm: see `rltrack status`.",
        }
        yield from (text for word, text in steps.items() if word in status.counts)


@command(sweep, "status", _render_status, "sweep status lr")
@click.argument("name")
def status(tracker: Tracker, name: str) -> SweepStatus:
    """List a sweep's arms, and its winner once all have finished at an equal budget."""
    return tracker.sweep_status(name)


def _render_swept(swept: Swept) -> Iterator[str]:
    if swept.dry_run:
        yield f"Dry run: {count(swept.due, 'arm')} would run. Nothing was started or written."
        return
    if not swept.due:
        yield "No arm is waiting to run."
    yield from _render_status(swept)
    for ran in [each for each in swept.ran if each.status != "finished"][:_MOST_ROWS]:
        log = os.path.relpath(os.path.join(ran.folder, "output.log"))
        yield line(f"{ran.name} ", state(ran.status), f": {ran.reason}. See {log}")
    if swept.ran:
        yield f"What the jobs wrote is in {os.path.relpath(os.path.dirname(swept.ran[0].folder))}"


@command(sweep, "run", _render_swept, "sweep run lr --executor slurm --gpus 1 -o partition=gpu")
@click.argument("name")
@click.option("--arms", help="Only these, such as 1-4,9.")
@click.option("--retry-failed", is_flag=True, help="Failed and retracted arms too.")
@dispatch_options
@click.option("--dry-run", "only_check", is_flag=True, help="Give the verdict; start nothing.")
def run(tracker: Tracker, name: str, only_check: bool, **options: Any) -> Swept:
    """Run the arms that have not run, each from a snapshot in its own folder.

    Interrupting stops every job, and running this again carries on.
    """
    with relayed():
        swept = tracker.run_sweep(name, dry_run=only_check, **options)
    if not (left := [ran for ran in swept.ran if ran.status != "finished"]):
        return swept
    if not wants_json():
        emit(_render_swept(swept))
    flag = " with --retry-failed" * any(ran.status == "failed" for ran in left)
    raise Refusal(
        "command_failed",
        f"{count(len(left), 'arm')} of {swept.name} did not finish",
        f"Run it again{flag} to carry on.",
        {"ran": swept.ran},
    )
