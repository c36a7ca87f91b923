"""`run`: the verbs that read."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from rltrack.cli.command import command, offset_option, wants_json
from rltrack.cli.text import fields, line, next_page, paint, sparkline, state, table, when
from rltrack.records.record import short

if TYPE_CHECKING:
    from rltrack.api import Tracker
    from rltrack.tracker.run_metrics import RunMetrics
    from rltrack.tracker.run_views import RunDetails, RunListing, RunRow


def _render_list(listing: RunListing) -> Iterator[str]:
    from rltrack.cli.run_table import run_table

    options = click.get_current_context().params
    if listing.rows:
        # Sorted runs stay in their order, unless only the groups are wanted.
        grouped = options["collapse"] or not (options["flat"] or options["sort"])
        asked = f"{options['where']} {options['sort']}"
        yield from run_table(listing, asked, grouped=grouped, collapse=options["collapse"])
        yield from next_page(listing.next)
        yield from _idle_sort_keys(listing, options["sort"]) if options["sort"] else ()
    elif options["where"]:
        yield "No runs match."
    else:
        yield "No runs. Start one with `rltrack run start` or `rltrack.start_run()`."


def _idle_sort_keys(listing: RunListing, order: str) -> Iterator[str]:
    """Otherwise a misspelt key would pass the newest run off as the best."""
    from rltrack.tracker.where import field_reader, parse_order

    def has(run: RunRow, field: str) -> bool:
        area, _, key = field.partition(".")
        if area == "metrics":
            return key in run.metrics or key.rpartition(".")[0] in run.metrics
        return area != "config" or field_reader(field)({"config": run.config}) is not None

    for field, _ in parse_order(order):
        if not any(has(run, field) for run in listing):
            yield paint(f"None of these runs has {field}, so it does not order them.", "yellow")


@command(None, "list", _render_list, "run list --where 'config.lr<1e-3' --sort -metrics.return")
@click.option("--where", multiple=True, help="Such as 'config.lr<1e-3 and tag=best'.")
@click.option("--sort", help="Fields such as group,-metrics.return.max; a leading - descends.")
@click.option("--limit", type=click.IntRange(0, 2**31), metavar="N", help="Rows to show (all).")
@offset_option
@click.option("--retracted", is_flag=True, help="Include retracted runs.")
@click.option("--flat", is_flag=True, help="Do not gather the seeds of a group.")
@click.option("--collapse", is_flag=True, help="Show each group as one row.")
def list_runs(tracker: Tracker, flat: bool, collapse: bool, **options: Any) -> RunListing:
    """List runs, with the parameters that differ and the last value of their metrics."""
    return tracker.runs(**options)


def _receipt_fields(receipt: dict[str, Any]) -> dict[str, Any]:
    shown = {key.replace("_", " "): value for key, value in receipt.items()}
    if isinstance(versions := shown.get("library versions"), dict):
        shown["library versions"] = ", ".join(f"{name} {v}" for name, v in versions.items())
    return shown


def _render_details(run: RunDetails) -> Iterator[str]:
    heading = paint(run.name, bold=True)
    yield line(heading, f"  {short(run.id)}  ", state(run.status), "  ", state(run.state))
    others = zip(run.other_envs, run.other_env_ids, strict=True)
    yield from fields(
        {
            "environment": f"{run.env} ({short(run.env_id)})",
            "its script names": ", ".join(f"{name} ({short(i)})" for name, i in others),
            **{key: getattr(run, key) for key in ("algorithm", "group", "seed", "config")},
            "its log names": run.reported_env,
            "reset seeds": run.reset_seeds,
            "tags": ", ".join(run.tags),
            "command": run.command and shlex.join(run.command["arguments"]),
            "base": run.base and short(run.base),
            "policy": run.policy and short(run.policy),
            "commit": run.commit and run.commit[:12] + ", with uncommitted edits" * bool(run.dirty),
            "started": f"{when(run.started) or 'at an unknown time'} by {run.author}",
            "ended": when(run.ended),
            "reason": run.reason,
            "exit code": run.exit_code,
            "evidence": run.evidence,
            "attempt": run.attempt if run.attempt > 1 else None,
        }
    )
    if run.receipt:
        yield "  receipt"
        yield from (line("  ", text) for text in fields(_receipt_fields(run.receipt)))
    if run.metrics:
        columns = ("count", "first", "last", "min", "max")
        rows = [(name, *(summary[c] for c in columns)) for name, summary in run.metrics.items()]
        yield ""
        yield from table(rows, ("metric", *columns), indent="  ")
    if run.checkpoints:
        yield ""
        saved = [(each.name, short(each.id), each.step) for each in run.checkpoints]
        yield from table(saved, ("checkpoint", "id", "step"), indent="  ")


@command(None, "show", _render_details, "run show ppo-7")
@click.argument("reference", metavar="RUN")
def show(tracker: Tracker, reference: str) -> RunDetails:
    """Show a run's inputs, status, metrics and checkpoints."""
    return tracker.run(reference)


def _render_metrics(found: RunMetrics) -> Iterator[str]:
    if not found.series:
        yield "No metrics yet."
        return
    rows = [
        (
            " ".join([each.metric, *(f"{tag}={value}" for tag, value in each.tags.items())]),
            f"{each.axis} {each.steps[0]}–{each.steps[-1]}",
            len(each.steps),
            each.values[0],
            sparkline(each.values),
            each.values[-1],
        )
        for each in found.series
    ]
    yield from table(rows, ("metric", "over", "points", "first", "curve", "last"))


@command(None, "metrics", _render_metrics, "run metrics ppo-7 --metric loss --format csv")
@click.argument("reference", metavar="RUN")
@click.option("--metric", help="Only this one.")
@click.option("--attempt", type=int, help="All that one attempt logged, even if resumed over.")
@click.option("--format", "form", type=click.Choice(["ndjson", "csv"]), help="Stream every event.")
def metrics(tracker: Tracker, reference: str, form: str | None, **options: Any) -> RunMetrics:
    """Show a run's curves, or stream them unsampled."""
    if form and wants_json():
        raise click.UsageError("--format and --json cannot be used together")
    found = tracker.run_metrics(reference, **options)
    if form:
        found.write(sys.stdout, form)
        sys.stdout.flush()
        click.get_current_context().exit()
    return found
