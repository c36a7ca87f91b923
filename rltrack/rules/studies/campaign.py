"""Where a study stands, from its records alone."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rltrack.records.order import latest
from rltrack.records.record import Record, short
from rltrack.records.refusals import Refusal
from rltrack.rules.budget import Budget
from rltrack.rules.studies.contract import (
    TOPICS,
    Body,
    metric_digest,
    protocol_digest,
    scope_digest,
    topic_digest,
)

DEVELOPMENT = "development"
SEARCH_RUNGS = ("smoke", "screen", "replicate")


@dataclass
class Attempt:
    """One launch, with all that came of it."""

    launch: Record
    run: str | None = None
    completion: Record | None = None
    judgments: list[Record] = field(default_factory=list)

    @property
    def candidate(self) -> str:
        return str(self.launch.body["candidate"])

    @property
    def ended(self) -> Body:
        return self.completion.body if self.completion else defaultdict(lambda: None)

    def judgment(self, banks: str, worlds: int | None = None) -> Record | None:
        """The first with a score, so that asking again cannot improve it; or the last failure."""
        found = [j for j in self.judgments if j.body["banks"] == banks]
        found = [j for j in found if worlds in (None, j.body["worlds"])]
        return next((j for j in found if has_score(j)), found[-1] if found else None)


def has_score(judgment: Record) -> bool:
    body = judgment.body
    return not body["fault"] and body["score"] is not None and body["metrics"] is not None


@dataclass
class Cell:
    """A candidate's evidence for one seed of one rung."""

    seed: int
    attempt: Attempt | None
    judgment: Record | None

    @property
    def fault(self) -> Body | None:
        trained = self.attempt.ended["fault"] if self.attempt else None
        return trained or (self.judgment.body["fault"] if self.judgment else None)

    @property
    def is_scored(self) -> bool:
        return bool(self.judgment and has_score(self.judgment) and not self.fault)

    @property
    def scored(self) -> Body:
        assert self.judgment
        return self.judgment.body


class Campaign:
    """`withdrawn` holds whatever is retracted or rests on something that is.

    `own_queries` are those that this clone made. `handle` is what a command calls the study: its
    name, unless two clones gave that to two studies.
    """

    def __init__(
        self,
        study: Record,
        records: Iterable[Record],
        budgets: list[Budget],
        withdrawn: Collection[str],
        document: str | None,
        own_queries: Collection[str],
        *,
        has_namesake: bool,
    ) -> None:
        self.study, self.name = study, str(study.body["name"])
        self.records, self.budgets, self.withdrawn = list(records), budgets, withdrawn
        self.own_queries, self.handle = own_queries, short(study.id) if has_namesake else self.name
        self._by_kind: dict[str, list[Record]] = defaultdict(list)
        for record in self.records:
            self._by_kind[record.kind].append(record)
        self.contracts = {each.id: each for each in self.of("contract")}
        self.contract_tips = latest(self.of("contract"))
        self.contract = self.contract_tips[0] if len(self.contract_tips) == 1 else None
        # Where the checkout has no contract file, the store alone speaks.
        self.is_edited = bool(self.contract and document not in (None, self.body["document"]))
        self.candidates = {each.id: each for each in self._numbered("candidate")}
        self.validations, self.decisions = self._numbered("validation"), self._numbered("verdict")
        self.reverted = {each.body["candidate"] for each in self.of("reversion")}
        self._first_decisions = {each.body["candidate"]: each for each in self.decisions[::-1]}
        self._namesakes = Counter(map(self.called, self.candidates))

    def of(self, kind: str) -> list[Record]:
        return self._by_kind[kind]

    def _numbered(self, kind: str) -> list[Record]:
        return sorted(self.of(kind), key=lambda each: (each.body["number"], each.id))

    @property
    def body(self) -> Body:
        assert self.contract
        return self.contract.body

    @property
    def terms(self) -> dict[str, Any]:
        return dict(self.body["terms"])

    @cached_property
    def protocol(self) -> str:
        return protocol_digest(self.body)

    @cached_property
    def scope(self) -> str:
        return scope_digest(self.body)

    @property
    def budget(self) -> Budget | None:
        return self.budgets[0] if len(self.budgets) == 1 else None

    @cached_property
    def unwritten(self) -> list[str]:
        return [t for t in TOPICS if not self.contract or self.terms[t] is None]

    @cached_property
    def unconfirmed(self) -> list[str]:
        given = {
            (each.body["topic"], each.body["digest"])
            for each in self.of("confirmation")
            if each.id not in self.withdrawn
        }
        unwritten = self.unwritten
        return [t for t in TOPICS if t in unwritten or (t, topic_digest(self.body, t)) not in given]

    def approvals_citing(self, kind: str) -> list[str]:
        """What the budget's grant and amendments approved, in order."""
        if not (budget := self.budget) or not budget.is_authorized:
            return []
        events = {budget.grant.id: budget.grant} | budget.events
        sound = (events[i] for i in budget.chain if i not in {*budget.faults, *self.withdrawn})
        widening = (event for event in sound if event.kind in ("approval", "amendment"))
        return [cited for event in widening for cited in event.sources("cites", kind)]

    @cached_property
    def approved_validations(self) -> set[str]:
        return set(self.approvals_citing("validation"))

    @cached_property
    def missing(self) -> list[str]:
        """What stands between the study and a launch."""
        is_planned = self.contract is not None and not self.is_edited
        is_approved = (
            is_planned
            and self.budget is not None
            and not self.budget.is_revoked
            and not {self.study.id, self.budget.grant.id} & set(self.withdrawn)
            and self.approvals_citing("contract")[-1:] == [c.id for c in self.contract_tips]
        )
        return [*["plan"] * (not is_planned), *self.unconfirmed, *["approval"] * (not is_approved)]

    @property
    def status(self) -> str:
        if "plan" in self.missing or self.unwritten:
            return "draft_blocked"
        return "ready_for_user_confirmation" if self.missing else "approved_for_launch"

    @property
    def baseline(self) -> str:
        if not self.candidates:
            raise Refusal(
                "provenance_unreadable",
                f"the store lacks the baseline of {self.name}",
                "Fetch the store from a clone that has it.",
            )
        return next(iter(self.candidates))

    def called(self, candidate: str) -> str:
        return str(self.candidates[candidate].body["name"])

    def reference(self, candidate: str) -> str:
        """For a command: its name, unless two clones gave that to two candidates."""
        name = self.called(candidate)
        is_clear = self._namesakes[name] == 1 and self.handle == self.name
        return name if is_clear else short(candidate)

    def rung(self, name: str) -> Body | None:
        return next((r for r in self.terms["baseline"]["rungs"] if r["name"] == name), None)

    @property
    def search_rungs(self) -> list[Body]:
        return [rung for name in SEARCH_RUNGS if (rung := self.rung(name))]

    @cached_property
    def _last_validations(self) -> dict[str, Record]:
        """Code that has run is fixed, whatever a clone that had not heard so validated since."""
        ran = {each.candidate: each.launch.body["commit"] for each in self.attempts.values()}
        ranked = sorted(
            self.validations, key=lambda v: ran.get(v.body["candidate"]) == v.body["commit"]
        )
        return {each.body["candidate"]: each for each in ranked}

    def validation(self, candidate: str) -> Record | None:
        return self._last_validations.get(candidate)

    def is_validated(self, candidate: str) -> bool:
        """Under the present scope; and, until it is launched, on top of the present incumbent."""
        if not (found := self.validation(candidate)) or found.body["fault"] or not self.contract:
            return False
        is_on_top = self.is_launched(candidate) or found.body["base"] == self.commit(self.incumbent)
        return bool(is_on_top and found.body["scope"] == self.scope)

    def commit(self, candidate: str) -> str | None:
        if candidate == self.baseline:
            return self.body["commit"] if self.contract else None
        commit: str | None = (self.validation(candidate) or self.candidates[candidate]).body[
            "commit"
        ]
        return commit

    def decision(self, candidate: str) -> Record | None:
        return self._first_decisions.get(candidate)

    def is_open(self, candidate: str) -> bool:
        """Whether it is still to be decided."""
        is_over = candidate in self.reverted or candidate in self.withdrawn
        return not (is_over or candidate == self.baseline or self.decision(candidate))

    def is_void(self, decision: Record) -> bool:
        return any(each in self.withdrawn for each in (decision.id, *decision.body["evidence"]))

    @cached_property
    def line(self) -> list[str]:
        """The baseline, then each accepted candidate that stands, up to the incumbent."""
        line = [self.baseline]
        for decision in self.decisions:
            body = decision.body
            stands = body["candidate"] in self.candidates and body["candidate"] not in self.reverted
            is_next = body["verdict"] == "accepted" and body["incumbent"] == line[-1]
            if stands and is_next and not self.is_void(decision):
                line.append(body["candidate"])
        return line

    @property
    def incumbent(self) -> str:
        return self.line[-1]

    @cached_property
    def attempts(self) -> dict[str, Attempt]:
        """In the order in which they were paid for, since clones' clocks may differ."""
        places = {spend: at for budget in self.budgets for at, spend in enumerate(budget.chain)}
        launches = sorted(
            self.of("study_launch"), key=lambda each: places.get(each.body["spend"], len(places))
        )
        found = {i.id: Attempt(i) for i in launches if i.body["candidate"] in self.candidates}
        for record in (*self.of("trial"), *self.of("completion"), *self.of("judgment")):
            if attempt := found.get(record.body["launch"]):
                if record.kind == "trial":
                    attempt.run = record.body["run"]
                elif record.kind == "judgment":
                    attempt.judgments.append(record)
                elif not attempt.completion or record.body["is_lost"]:
                    attempt.completion = record  # A checkpoint may be lost after its run has ended.
        return found

    @cached_property
    def _attempts_by_candidate(self) -> dict[str, list[Attempt]]:
        found = defaultdict(list)
        for attempt in self.attempts.values():
            found[attempt.candidate].append(attempt)
        return found

    def attempts_of(self, candidate: str) -> list[Attempt]:
        return self._attempts_by_candidate.get(candidate, [])

    def is_launched(self, candidate: str) -> bool:
        return bool(self.attempts_of(candidate))

    @property
    def in_flight(self) -> list[Attempt]:
        return [each for each in self.attempts.values() if each.completion is None]

    def cells(self, candidate: str, rung: Body) -> list[Cell]:
        """A run serves every rung that asks for its steps and its seed."""
        wanted = (self.commit(candidate), rung["steps"])
        by_seed: dict[int, Attempt] = {}
        for attempt in self.attempts_of(candidate):
            body = attempt.launch.body
            is_wanted = (body["commit"], body["requested_steps"]) == wanted and self._compares(body)
            is_usable = attempt.completion and not attempt.ended["is_lost"]
            if is_wanted and is_usable and attempt.launch.id not in self.withdrawn:
                by_seed[body["seed"]] = attempt
        found = ((seed, by_seed.get(seed)) for seed in rung["seeds"])
        return [
            Cell(s, a, a.judgment(DEVELOPMENT, rung["worlds"]) if a else None) for s, a in found
        ]

    def _compares(self, launch: Body) -> bool:
        """The terms may change until a score is known, so launches under others may remain."""
        return (
            launch["protocol"] == self.protocol
            and launch["contract"] in self._with_this_metric
            and launch.get("inputs") in (None, self._inputs)
        )

    @cached_property
    def _with_this_metric(self) -> set[str]:
        metric = metric_digest(self.body)
        return {i for i, each in self.contracts.items() if metric_digest(each.body) == metric}

    @cached_property
    def _inputs(self) -> str | None:
        last = next(reversed(self.attempts.values())).launch
        return self.scored_inputs or last.body.get("inputs")

    def is_scored(self, candidate: str, rung: Body) -> bool:
        return all(cell.is_scored for cell in self.cells(candidate, rung))

    @cached_property
    def _scored_launches(self) -> list[Record]:
        """The latest first. Earlier ones have other terms only if their scores came too late."""
        attempts = reversed(self.attempts.values())
        return [each.launch for each in attempts if any(map(has_score, each.judgments))]

    @property
    def scored_inputs(self) -> str | None:
        return next((launch.body.get("inputs") for launch in self._scored_launches), None)

    @property
    def scored_under(self) -> Body | None:
        """The contract that fixed the metric and the protocol."""
        found = (self.contracts.get(launch.body["contract"]) for launch in self._scored_launches)
        return next((contract.body for contract in found if contract), None)

    @property
    def treatments(self) -> list[str]:
        """Empty while the search goes on. One whose acceptance is void is a finalist no more."""
        if not (closings := self.of("closing")):
            return []
        return [i for i in closings[0].body["treatments"] if i in self.line] or [self.incumbent]

    def frozen(self, candidate: str, rung: str) -> Record | None:
        ours = {attempt.launch.id for attempt in self.attempts_of(candidate)}
        found = (f for f in self.of("freeze") if f.body["launch"] in ours)
        return next((freeze for freeze in found if freeze.body["rung"] == rung), None)
