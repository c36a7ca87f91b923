"""A budget's chain: its grant, then each spend, amendment, move and revocation in turn."""

from __future__ import annotations

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from rltrack.records.models.base import Body, Model, Name, RecordId, Sha256, Text

MAX_LOOKS = 64
MAX_PLAN_SEEDS = 100_000

# Whole units of each resource, such as `promotions`, so that sums are exact.
Amounts = dict[Name, Annotated[int, Field(ge=0, lt=2**63)]]
BenchmarkId = Annotated[str, StringConstraints(pattern="^benchmark-[0-9a-f]{64}$")]
_IN_CHAIN = (("about", "approval"), ("follows", None))


class Home(Model):
    """A digest stands for the address, which may name a host or a person."""

    type: Literal["remote", "directory"]
    digest: Sha256
    label: Name


class Plan(Model):
    """The seeds to score, in order, and after how many of them the scores are looked at."""

    noun = "plan"

    seeds: Annotated[list[int], Field(min_length=1, max_length=MAX_PLAN_SEEDS)]
    looks: Annotated[list[int], Field(min_length=1, max_length=MAX_LOOKS)]

    @model_validator(mode="after")
    def _is_a_schedule(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("a plan should not repeat a seed")
        if any(a >= b for a, b in pairwise([0, *self.looks])) or self.looks[-1] != len(self.seeds):
            raise ValueError(f"looks should rise, and end at the plan's {len(self.seeds)} seeds")
        return self


class Terms(Model):
    """What a promotion must show."""

    noun = "approval"

    proxy: BenchmarkId
    held_out: BenchmarkId
    rule: Literal["gain", "paired-t", "hoeffding", "sequential"]
    min_gain: Annotated[float, Field(ge=0)]
    max_gap: float | None
    alpha: Annotated[float, Field(ge=1e-12, le=0.5)]
    min_samples: Annotated[int, Field(ge=1)]
    require_pass: bool
    require_measured: bool
    plan: Plan | None

    @model_validator(mode="after")
    def _plan_goes_with_its_rule(self) -> Self:
        if (self.plan is None) == (self.rule == "sequential"):
            raise ValueError("the rule `sequential`, and no other, takes seeds and looks")
        if self.plan and self.min_samples > len(self.plan.seeds):
            raise ValueError("min_samples is more than the plan has seeds")
        return self


class Approval(Body):
    """A budget was granted. Without `terms` it permits no promotion."""

    kind = "approval"

    name: Name
    limits: Amounts
    home: Home
    terms: Terms | None
    reason: Text | None


class Spend(Body):
    """Part of a budget went on `purpose`. A retry has the same `nonce`, and so adds nothing."""

    kind = "spend"
    needs = _IN_CHAIN

    amounts: Amounts
    purpose: RecordId
    nonce: Name


class Amendment(Body):
    """New totals for some limits, or a ruling on a fork or on retracted results."""

    kind = "amendment"
    needs = _IN_CHAIN

    limits: Amounts
    dropped: list[RecordId]  # The events on the sides of a fork that were not picked.
    excused: list[RecordId]  # Retracted results that promotions may leave out.
    reason: Text | None


class Move(Body):
    """The budget has another home from here on."""

    kind = "move"
    needs = _IN_CHAIN

    home: Home
    reason: Text | None


class Revocation(Body):
    """Nothing more may be spent. What was spent stands."""

    kind = "revocation"
    needs = _IN_CHAIN

    reason: Text | None
