"""Compute: a job reserves its allowance before it is launched, and settles once.

A reservation is a spend in the approval's chain, so it counts in full until it is settled.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction

from rltrack.metrics.points import plain_scalar
from rltrack.records.edges import Edge, about
from rltrack.records.record import Record, short
from rltrack.records.refusals import BadInput, Refusal
from rltrack.rules.budget import COMPUTE, Budget, charge_of, require_settled
from rltrack.store.facts import Facts
from rltrack.tracker.budgets import Purchase, change_budget, spend
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.results import Written
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace

# For each unit that people give: the resource, and how many of its whole units that is.
UNITS = {
    "env_steps": ("env_steps", 1),
    "wall_seconds": ("wall_ms", 1000),
    "gpu_hours": ("gpu_ms", 3_600_000),
    "disk_bytes": ("disk_bytes", 1),
}


@dataclass
class Reserved(Written):
    """`id` is the spend's."""

    approval: str
    purpose: str
    amounts: dict[str, int]


@dataclass
class Settled(Written):
    reservation: str
    outcome: str
    charged: dict[str, int]


def compute_amounts(**given: float | None) -> dict[str, int]:
    """From the keys of `UNITS` to whole units of each resource, rounded up."""
    amounts = {}
    for unit, value in given.items():
        if (number := plain_scalar(value)) is not None:
            resource, factor = UNITS[unit]
            if type(number) not in (int, float) or not 0 <= number * factor < 2**63:
                raise BadInput(
                    f"invalid_{unit}", f"{value!r:.60} is no amount of {unit}", "Give 0 or more."
                )
            amounts[resource] = math.ceil(Fraction(str(number)) * factor)
    return amounts


def require_allowance(budget: Budget, amounts: Mapping[str, int]) -> None:
    if unbounded := [r for r in COMPUTE if r in budget.limits and r not in amounts]:
        raise BadInput(
            "missing_allowance",
            f"{budget.name} caps {unbounded[0]}, and the job does not say how much it may use",
            "Give the job an allowance for it.",
            {"resources": unbounded},
        )


def reserve(
    workspace: Workspace,
    approval: Reference,
    amounts: Mapping[str, int],
    request: Iterable[str],
    guard: Callable[[View, Budget], Purchase],
) -> Reserved:
    """As `spend`. `amounts` must bound each resource of `COMPUTE` that the approval caps."""
    if other := amounts.keys() - set(COMPUTE):
        raise ValueError(f"{min(other)} can be spent, but not reserved")

    def guarded(view: View, budget: Budget) -> Purchase:
        require_allowance(budget, amounts)
        return guard(view, budget)

    def report(view: View, paid: Record, is_new: bool) -> Reserved:
        return Reserved(paid.id, is_new, paid.subject, paid.body["purpose"], paid.body["amounts"])

    return spend(workspace, approval, amounts, request, guarded, report)


def settle(
    workspace: Workspace,
    reservation: Reference,
    outcome: str,
    used: Mapping[str, int],
    deliver: Callable[[View, Settled], object] = lambda view, settled: None,
) -> Settled:
    """A `finished` job gets back what it did not use; a `failed` or `crashed` one gets nothing.

    Use beyond the allowance is charged too. `deliver` adds the job's results in the same step.
    A repeat changes nothing, delivers nothing, and returns the first settlement.
    """
    from rltrack.records.models.settlements import Settlement

    body = Settlement.checked({"outcome": outcome, "used": dict(used)})
    paid = workspace.read(lambda view: view.facts.get(resolve(view, reservation, "spend")))

    def operation(view: View, budget: Budget) -> Settled:
        if known := settlement_of(view.facts, paid.id):
            return _settled(paid, known, is_new=False)
        require_settled(budget)
        if paid.id not in budget.reserved:
            raise Refusal(
                "not_a_reservation",
                f"{short(paid.id)} holds no compute on the chain of {budget.name}",
                f"`rltrack approval show {short(paid.subject)}` lists the chain.",
            )
        edges = [about(paid.subject), Edge("follows", budget.chain[-1]), Edge("cites", paid.id)]
        settled = _settled(paid, view.facts.get(view.add(body, edges).id), is_new=True)
        deliver(view, settled)
        return settled

    return change_budget(workspace, paid.subject, operation)


def settlement_of(facts: Facts, reservation: str) -> Record | None:
    citing = facts.holding_edges_from(reservation, "cites")
    return next((record for record in citing if record.kind == "settlement"), None)


def _settled(paid: Record, settlement: Record, *, is_new: bool) -> Settled:
    charged = charge_of(paid.body["amounts"], settlement.body)
    return Settled(settlement.id, is_new, paid.id, settlement.body["outcome"], charged)
