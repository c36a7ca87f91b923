"""What a merge can break in approvers, budgets and promotions, found alike on every clone."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from rltrack.records.record import short
from rltrack.store.transaction import Transaction
from rltrack.tracker.local import remember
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
    if facts.count("promotion"):
        search = partial(_void_promotions, view)
        # `status` asks each time, and the answer costs a walk of every ancestry.
        stamp, is_settled = f"{facts.tip} {trust.pinned}", not isinstance(facts, Transaction)
        found = remember(view.repository, "void", stamp, search) if is_settled else search()
        yield from (GovernanceFinding("promotion_void", *each) for each in found)


def _void_promotions(view: View) -> list[tuple[str, list[str]]]:
    """Only first causes, and none that somebody has dealt with by a retraction."""
    from rltrack.tracker.ancestry import Ancestry

    promoted = {each.subject for each in view.facts.of_kind("promotion")}
    ancestry = Ancestry(view, filter(view.facts.has, sorted(promoted)), tolerant=True)
    return [
        (f"{ancestry.name(i)} is void: {link.fault.message}", [i, link.promotion.id])
        for i, link in sorted(ancestry.links.items())
        if link.promotion and link.fault
        if link.fault.code != "void_ancestor" and link.state != "retracted"
    ]


def _finding(code: str, cause: str, ids: list[str]) -> GovernanceFinding:
    return GovernanceFinding(code, f"{cause}: {', '.join(map(short, sorted(ids)))}", sorted(ids))
