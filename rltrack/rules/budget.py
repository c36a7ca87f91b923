"""What is left of a budget, from its chain. It knows nothing of what the units buy."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rltrack.records.record import Record, short
from rltrack.records.refusals import Refusal

CHAIN_KINDS = ("spend", "amendment", "move", "revocation")


@dataclass
class Budget:
    grant: Record
    events: dict[str, Record]  # All that speak of it, whether or not they are on the chain.
    is_authorized: bool
    is_revoked: bool
    limits: dict[str, int]
    home: dict[str, Any]
    chain: list[str]  # From the grant to the event that the next one must follow.
    spent: Counter[str] = field(default_factory=Counter)  # Faulty spends too: nothing refunds.
    excused: set[str] = field(default_factory=set)
    unsettled: list[str] = field(default_factory=list)  # Past a fork, until an amend picks a side.
    faults: dict[str, str] = field(default_factory=dict)  # Why each event that is void is so.

    @property
    def name(self) -> str:
        return str(self.grant.body["name"])

    def left(self, resource: str) -> int:
        return max(0, self.limits.get(resource, 0) - self.spent[resource])

    @property
    def status(self) -> str:
        if not self.is_authorized:
            return "unsigned"
        if self.unsettled:
            return "conflicted"
        if self.is_revoked:
            return "revoked"
        return "open" if any(map(self.left, self.limits)) else "spent"

    @property
    def sides(self) -> list[str]:
        """The last event of each side of the fork."""
        followed = {self.events[event].source("follows") for event in self.unsettled}
        return [event for event in self.unsettled if event not in followed]


def replay_budget(
    grant: Record, events: Sequence[Record], is_authorized: Callable[[Record], bool]
) -> Budget:
    """An unsigned event keeps its place in the chain, and changes nothing."""
    budget = Budget(
        grant,
        {event.id: event for event in events},
        is_authorized(grant),
        any(event.kind == "revocation" for event in events),
        dict(grant.body["limits"]),
        grant.body["home"],
        [grant.id],
    )
    unsigned = {event.id for event in events if not is_authorized(event)}
    dropped = {i for e in events if e.id not in unsigned for i in e.body.get("dropped", ())}
    following: dict[str | None, list[Record]] = {}
    for event in events:
        if event.kind == "spend":
            budget.spent.update(event.body["amounts"])
        if event.id in dropped:
            budget.faults[event.id] = "dropped"
        else:
            following.setdefault(event.source("follows"), []).append(event)
    so_far: Counter[str] = Counter()
    closed = None if budget.is_authorized else "unsigned"
    while len(onward := following.get(budget.chain[-1], [])) == 1:
        event, body = onward[0], onward[0].body
        budget.chain.append(event.id)
        if event.id in unsigned:
            budget.faults[event.id] = "unsigned"
        elif event.kind == "spend":
            so_far.update(body["amounts"])
            if closed or any(so_far[r] > budget.limits.get(r, 0) for r in body["amounts"]):
                budget.faults[event.id] = closed or "over_budget"
        elif event.kind == "amendment":
            budget.limits.update(body["limits"])
            budget.excused.update(body["excused"])
        elif event.kind == "move":
            budget.home = body["home"]
        else:
            closed = "revoked"
    budget.unsettled = sorted(budget.events.keys() - {*budget.chain, *dropped})
    budget.faults |= dict.fromkeys(budget.unsettled, "conflicted")
    return budget


def require_settled(budget: Budget) -> None:
    if budget.unsettled:
        raise Refusal(
            "budget_undecidable",
            f"the chain of {budget.name} forks, and ends at {', '.join(map(short, budget.sides))}",
            f"Keep one side with `rltrack approval amend {short(budget.grant.id)} --pick ID`.",
            {"approval": budget.grant.id, "ids": budget.sides},
        )


def require_unrevoked(budget: Budget) -> None:
    if budget.is_revoked:
        raise Refusal(
            "approval_revoked",
            f"{budget.name} was revoked",
            "Ask for a new approval.",
            {"approval": budget.grant.id},
        )


def require_room(budget: Budget, amounts: Mapping[str, int]) -> None:
    approval = budget.grant.id
    if not budget.is_authorized:
        raise Refusal(
            "approval_unsigned",
            f"{budget.name} lacks an approver's signature",
            f"An approver can accept it with `rltrack approver sign {short(approval)}`.",
            {"approval": approval},
        )
    require_unrevoked(budget)
    require_settled(budget)
    for resource, amount in sorted(amounts.items()):
        if amount > budget.left(resource):
            limit, spent = budget.limits.get(resource, 0), budget.spent[resource]
            raise Refusal(
                "budget_exceeded",
                f"{budget.name} has spent {spent} of its {limit} {resource}",
                f"Stop here, or ask for more: `rltrack approval amend {short(approval)}`.",
                {"approval": approval, "resource": resource, "limit": limit, "spent": spent},
            )
