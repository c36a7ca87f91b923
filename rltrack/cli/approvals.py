"""`approval`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from rltrack.cli.approvers import approver as approver
from rltrack.cli.command import command, group
from rltrack.cli.text import count, fields, line, paint, state, table, when
from rltrack.records.record import short

if TYPE_CHECKING:
    from rltrack.api import Tracker
    from rltrack.tracker.approvals import ApprovalChanged, ApprovalDetails, ApprovalRow, ChainEvent
    from rltrack.tracker.results import Listing

_GRANT = "approval grant q1 --promotions 3 --proxy train-score --held-out holdout"
approval = group("approval", "Budgets and rules for promotion.", _GRANT)
_reason_option = click.option("--reason", help="Why; it is kept with the record.")


def _numbers(
    ctx: click.Context, parameter: click.Parameter, text: str | None
) -> Iterator[int] | None:
    if text is None:
        return None
    parts = [re.fullmatch(r"\s*([0-9]{1,40})(?:-([0-9]{1,40}))?\s*", p) for p in text.split(",")]
    ranges = [range(int(p[1]), int(p[2] or p[1]) + 1) if p else range(0) for p in parts]
    if not all(ranges):
        raise click.BadParameter("write whole numbers or rising ranges, as in 1-100,205")
    return chain.from_iterable(ranges)


def _compute_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for flag, kind, text in (
        ("--disk-bytes", int, "The most that all its jobs may write."),
        ("--gpu-hours", float, "The most GPU time for all its jobs."),
        ("--wall-seconds", float, "The most running time for all its jobs."),
        ("--env-steps", int, "The most environment steps for all its jobs."),
    ):
        function = click.option(flag, type=kind, help=text)(function)
    return function


def compute_use(used: Mapping[str, int], limits: Mapping[str, int]) -> dict[str, str]:
    from rltrack.tracker.reservations import UNITS

    def amount(units: int, factor: int) -> str:
        return f"{units:,}" if factor == 1 else f"{units / factor:,.3f}".rstrip("0").rstrip(".")

    return {
        unit.replace("_", " "): amount(used.get(resource, 0), factor)
        + (f" of {amount(limits[resource], factor)}" if resource in limits else "")
        for unit, (resource, factor) in UNITS.items()
        if resource in limits or used.get(resource)
    }


def _home(home: Mapping[str, str]) -> str:
    return f"{home['type']} {home['label']}"


def _terms(row: ApprovalRow) -> dict[str, Any]:
    if (terms := row.terms) is None:
        return {"home": _home(row.home)}
    demands = {"a passing score": terms.require_pass, "measured scores": terms.require_measured}
    return {
        "held-out": row.labels[terms.held_out],
        "proxy": row.labels[terms.proxy],
        "rule": terms.rule + ("" if terms.rule == "gain" else f", alpha {terms.alpha:g}"),
        "looks at": terms.plan and f"{', '.join(map(str, terms.plan['looks']))} seeds",
        "min gain": terms.min_gain or None,
        "max gap": terms.max_gap,
        "min samples": terms.min_samples if terms.min_samples > 1 else None,
        "demands": ", ".join(filter(demands.get, demands)),
        "home": _home(row.home),
    }


def _summary(row: ApprovalRow) -> Iterator[str]:
    budget = f"  {row.spent} of {count(row.promotions, 'promotion')} spent"
    yield line(paint(row.name, bold=True), f"  {short(row.id)}  ", state(row.status), budget)
    yield from fields(_terms(row) | compute_use(row.used, row.limits))


def _render_changed(done: ApprovalChanged) -> Iterator[str]:
    yield f"Recorded {short(done.id)}." if done.created else "Nothing to change."
    yield from _summary(done.approval)


@command(approval, "grant", _render_changed, _GRANT, writes=True, signs=True)
@click.argument("name")
@click.option("--promotions", required=True, type=int, help="How many it permits.")
@click.option("--proxy", required=True, help="The benchmark that training is tuned on.")
@click.option("--held-out", required=True, help="The benchmark that decides.")
@click.option(
    "--rule",
    type=click.Choice(["gain", "paired-t", "hoeffding", "sequential"]),
    default="gain",
    show_default=True,
    help="How a candidate must beat its parent.",
)
@click.option("--min-gain", default=0.0, help="The least gain, in the held-out score's unit.")
@click.option("--max-gap", type=float, help="The most that the proxy may flatter, after scaling.")
@click.option("--alpha", default=0.05, show_default=True, help="The risk of a false promotion.")
@click.option("--min-samples", default=1, help="The fewest results, seeds or samples.")
@click.option("--require-pass", is_flag=True, help="Demand the held-out pass criteria too.")
@click.option("--require-measured", is_flag=True, help="Demand scores that rltrack measured.")
@click.option("--seeds", callback=_numbers, metavar="1-200", help="A sequential plan's, in order.")
@click.option("--looks", callback=_numbers, metavar="50,200", help="After how many to decide.")
@_compute_options
@click.option("--home", help="`here` for this git directory. By default, the store's remote.")
@_reason_option
def grant(tracker: Tracker, name: str, **options: Any) -> ApprovalChanged:
    """Permit some promotions, on terms that cannot change."""
    return tracker.grant_approval(name, **options)


@command(
    approval, "amend", _render_changed, "approval amend q1 --promotions 5", writes=True, signs=True
)
@click.argument("ref")
@click.option("--promotions", type=int, help="The new total, counting those already spent.")
@_compute_options
@click.option("--pick", metavar="ID", help="The side of a fork to keep, by its last event.")
@click.option("--excuse", metavar="EVAL", multiple=True, help="A retracted result to leave out.")
@_reason_option
def amend(tracker: Tracker, ref: str, **options: Any) -> ApprovalChanged:
    """Change a budget, settle its fork, or excuse a result."""
    return tracker.amend_approval(ref, **options)


@command(approval, "revoke", _render_changed, "approval revoke q1", writes=True)
@click.argument("ref")
@_reason_option
def revoke(tracker: Tracker, ref: str, reason: str | None) -> ApprovalChanged:
    """End an approval. The promotions made under it stand."""
    return tracker.revoke_approval(ref, reason=reason)


@command(approval, "move", _render_changed, "approval move q1 --to origin", writes=True, signs=True)
@click.argument("ref")
@click.option("--to", required=True, help="A remote's name, or `here` for this git directory.")
@_reason_option
def move(tracker: Tracker, ref: str, to: str, reason: str | None) -> ApprovalChanged:
    """Give a budget another home, through its present one."""
    return tracker.move_approval(ref, to=to, reason=reason)


def _detail(event: ChainEvent, labels: Mapping[str, str]) -> str:
    body = event.body
    parts = [f"{resource}: {limit}" for resource, limit in body.get("limits", {}).items()]
    parts += [body["outcome"]] if "outcome" in body else []
    amounts = body.get("amounts") or body.get("used") or {}
    parts += [f"{amount} {unit}" for unit, amount in compute_use(amounts, {}).items()]
    parts += [f"for {labels[body['purpose']]}"] if "purpose" in body else []
    parts += [f"home: {_home(body['home'])}"] if "home" in body else []
    parts += [f"{key} {short(i)}" for key in ("dropped", "excused") for i in body.get(key, ())]
    return ", ".join(filter(None, [*parts, body.get("reason")]))


def _render_details(shown: ApprovalDetails) -> Iterator[str]:
    yield from _summary(shown)
    yield "Chain"
    rows = [
        (
            when(e.time),
            short(e.id),
            _detail(e, shown.labels),
            e.author.partition(" <")[0],
            paint(e.fault, "red") if e.fault else "",
        )
        for e in shown.events
    ]
    yield from table(rows, indent="  ")
    if shown.sides:
        yield f"It forks. Keep one side with `amend --pick`: {', '.join(map(short, shown.sides))}"


@command(approval, "show", _render_details, "approval show q1")
@click.argument("ref")
def show(tracker: Tracker, ref: str) -> ApprovalDetails:
    """Show an approval's terms, and its chain of spends."""
    return tracker.approval(ref)


def _render_list(listing: Listing[ApprovalRow]) -> Iterator[str]:
    if not listing.rows:
        yield "None yet. Add one with `rltrack approval grant`."
        return
    shown = ("rule", "held-out", "home")
    rows = [
        (
            a.name,
            short(a.id),
            state(a.status),
            f"{a.spent}/{a.promotions}",
            *map(_terms(a).get, shown),
        )
        for a in listing
    ]
    yield from table(rows, ("name", "id", "status", "spent", *shown))


@command(approval, "list", _render_list, "approval list")
def list_approvals(tracker: Tracker) -> Listing[ApprovalRow]:
    """List the approvals, with what each has spent."""
    return tracker.approvals()
