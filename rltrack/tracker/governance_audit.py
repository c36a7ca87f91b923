"""What a merge can break in approvers, budgets and promotions, found alike on every clone."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rltrack.records.record import short
from rltrack.tracker.trust import Trust
from rltrack.tracker.view import View


class GovernanceFinding(NamedTuple):
    code: str
    message: str
    ids: list[str]


def governance_findings(view: View) -> Iterator[GovernanceFinding]:
    """It imports late, so that a store without governance pays nothing on each fetch."""
    facts, trust = view.facts, Trust(view.facts)
    if trust.is_required:
        from rltrack.tracker.approvers import unsigned_records

        if rivals := trust.rival_roots():
            yield _finding("approver_roots_conflict", "the approvers have another root", rivals)
        if fork := trust.approvers.fork:
            yield _finding("approvers_conflicted", "two clones changed the approvers", fork)
        if unsigned := unsigned_records(view, trust):
            yield _finding("record_unsigned", "ignored for want of a signature", unsigned)
    for grant in facts.of_kind("approval"):
        from rltrack.tracker.budgets import read_budget

        if (budget := read_budget(facts, grant.id)).unsettled:
            yield _finding("budget_undecidable", f"the chain of {budget.name} forks", budget.sides)
        if over := [i for i, fault in budget.faults.items() if fault == "over_budget"]:
            yield _finding("budget_exceeded", f"{budget.name} is overspent", over)
    if promoted := sorted({each.subject for each in facts.of_kind("promotion")}):
        from rltrack.tracker.ancestry import Ancestry

        ancestry = Ancestry(view, filter(facts.has, promoted), tolerant=True)
        for generation, link in sorted(ancestry.links.items()):
            if (
                link.promotion
                and link.fault
                and link.fault.code not in ("void_ancestor", "retracted")
            ):
                message = f"{ancestry.name(generation)} is void: {link.fault.message}"
                yield GovernanceFinding("promotion_void", message, [generation, link.promotion.id])


def _finding(code: str, cause: str, ids: list[str]) -> GovernanceFinding:
    return GovernanceFinding(code, f"{cause}: {', '.join(map(short, sorted(ids)))}", sorted(ids))
