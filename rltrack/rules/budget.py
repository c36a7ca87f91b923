"""What is left of a budget, from its chain. It knows nothing of what the units buy."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rltrack.records.record import Record, short
from rltrack.records.refusals import Refusal

CHAIN_KINDS = ("spend", "amendment", "move", "revocation", "settlement")
# Jobs reserve these. Unlike any other resource, each is unlimited until an approval caps it.
COMPUTE = ("env_steps", "wall_ms", "gpu_ms", "disk_bytes")


@dataclass
class Budget:
    grant: Record
    events: dict[str, Record]  # All that speak of it, whether or not they are on the chain.
    is_authorized: bool
    is_revoked: bool
    limits: dict[str, int]
    home: dict[str, Any]
    chain: list[str]  # From the grant to the event that the next one must follow.
    spent: Counter[str] = field(
        default_factory=Counter
    )  # Faulty spends too, and open reservations.
    on_chain: Counter[str] = field(default_factory=Counter)  # The part of that on the chain.
    reserved: dict[str, dict[str, int]] = field(default_factory=dict)  # Not settled yet.
    is_closed: bool = False  # A revocation is on the chain.
    excused: set[str] = field(default_factory=set)
    unsettled: list[str] = field(default_factory=list)  # Past a fork, until an amend picks a side.
    faults: dict[str, str] = field(default_factory=dict)  # Why each event that is void is so.

    @property
    def name(self) -> str:
        return str(self.grant.body["name"])

    def caps(self, resource: str) -> bool:
        return resource in self.limits or resource not in COMPUTE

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
        goods = [resource for resource in self.limits if resource not in COMPUTE]
        return "open" if any(map(self.left, goods or self.limits)) else "spent"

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
    while len(onward := following.get(budget.chain[-1], [])) == 1:
        if onward[0].id in unsigned:
            budget.chain.append(onward[0].id)
            budget.faults[onward[0].id] = "unsigned"
        else:
            _follow(budget, onward[0])
    budget.unsettled = sorted(budget.events.keys() - {*budget.chain, *dropped})
    budget.faults |= dict.fromkeys(budget.unsettled, "conflicted")
    return budget


def extended(budget: Budget, event: Record) -> Budget:
    """A copy, with one more event at the end of its chain. That event needs no signature."""
    longer = Budget(**{name: copy.copy(value) for name, value in vars(budget).items()})
    longer.events[event.id] = event
    if event.kind == "spend":
        longer.spent.update(event.body["amounts"])
    _follow(longer, event)
    return longer


def _follow(budget: Budget, event: Record) -> None:
    body = event.body
    budget.chain.append(event.id)
    if event.kind == "spend":
        budget.on_chain.update(body["amounts"])
        is_over = any(
            budget.caps(r) and budget.on_chain[r] > budget.limits.get(r, 0) and amount
            for r, amount in body["amounts"].items()
        )
        if not budget.is_authorized:
            budget.faults[event.id] = "unsigned"
        elif budget.is_closed or is_over:
            budget.faults[event.id] = "revoked" if budget.is_closed else "over_budget"
        if body["amounts"].keys() <= set(COMPUTE):
            budget.reserved[event.id] = body["amounts"]
    elif event.kind == "settlement":
        if (held := budget.reserved.pop(str(event.source("cites", "spend")), None)) is None:
            budget.faults[event.id] = "not_reserved"
            return
        for totals in (budget.spent, budget.on_chain):
            totals.subtract(held)
            totals.update(charge_of(held, body))
    elif event.kind == "amendment":
        budget.limits.update(body["limits"])
        budget.excused.update(body["excused"])
    elif event.kind == "move":
        budget.home = body["home"]
    else:
        budget.is_closed = True


def charge_of(reserved: Mapping[str, int], settlement: Mapping[str, Any]) -> dict[str, int]:
    """What nobody measured costs all that was reserved, and so does a job that did not finish."""
    used = {r: amount for r, amount in settlement["used"].items() if r in COMPUTE}
    if settlement["outcome"] != "finished":
        used = {r: max(amount, reserved.get(r, 0)) for r, amount in used.items()}
    return {**reserved, **used}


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
        if budget.caps(resource) and amount > budget.left(resource):
            limit, spent = budget.limits.get(resource, 0), budget.spent[resource]
            raise Refusal(
                "budget_exceeded",
                f"{budget.name} has spent {spent} of its {limit} {resource}"
                + f", and this needs {amount}" * (resource in COMPUTE),
                f"Stop here, or ask for more: `rltrack approval amend {short(approval)}`.",
                {"approval": approval, "resource": resource, "limit": limit, "spent": spent},
            )
