"""Looking at studies."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import mean

from rltrack.records.record import Record
from rltrack.rules.studies.agenda import Next, lacks_approval, next_action, queue, refusal_of
from rltrack.rules.studies.campaign import Campaign
from rltrack.rules.studies.finale import final_scores, finalist
from rltrack.rules.studies.ladder import Due, climb
from rltrack.tracker.references import Reference
from rltrack.tracker.results import Fields, Listing
from rltrack.tracker.studies.loading import load_for_verdict, load_study
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads


@dataclass
class CandidateRow:
    """`score` is its mean on development banks, at the highest rung of the search that it ended."""

    id: str
    name: str
    kind: str
    status: str
    hypothesis: str
    reason: str | None
    cause: str | None
    rung: str | None
    score: float | None
    gain: float | None
    lower_bound: float | None
    zero_variance: bool
    complexity: Fields | None
    commit: str | None
    runs: list[str]


@dataclass
class StudyRow:
    id: str
    name: str
    task: str
    status: str
    missing: list[str]
    training_allowed: bool
    incumbent: str


@dataclass
class StudyStatus(StudyRow):
    """`unwritten` are the contract's empty sections. `final` is on hidden and public banks."""

    path: str
    contract: str | None
    terms: Fields | None
    unwritten: list[str]
    approval: str | None
    budget: dict[str, Fields]
    candidates: list[CandidateRow]
    queue: list[str]
    finalist: str | None
    final: list[Fields]
    next: Next


@reads
def list_studies(view: View) -> Listing[StudyRow]:
    """Every study, oldest first."""
    return Listing([_row(load_study(view, each.id)) for each in view.facts.of_kind("study")])


@reads
def study_status(view: View, study: Reference | None = None) -> StudyStatus:
    """The contract's state, what is missing, the budget, the candidates and the next action."""
    return status_of(load_study(view, study))


@reads
def list_candidates(view: View, study: Reference | None = None) -> Listing[CandidateRow]:
    """A study's candidates as they were proposed, after its baseline."""
    campaign = load_study(view, study)
    return Listing([candidate_row(campaign, each) for each in campaign.candidates])


@reads
def study_next(view: View, study: Reference | None = None) -> Next:
    """The one next action and its command, or the stop rule that fired."""
    return next_action(load_for_verdict(view, study))


def _row(campaign: Campaign) -> StudyRow:
    study, missing = campaign.study, campaign.missing
    incumbent = campaign.called(campaign.incumbent)
    task = study.body["task"]
    return StudyRow(study.id, campaign.name, task, campaign.status, missing, not missing, incumbent)


def status_of(campaign: Campaign) -> StudyStatus:
    budget = campaign.budget
    amounts = {
        resource: Fields(limit=limit, spent=budget.spent[resource], left=budget.left(resource))
        for resource, limit in (budget.limits.items() if budget else ())
        if budget
    }
    winner = None if campaign.unwritten else finalist(campaign)
    final = [
        Fields(banks=banks, candidate=campaign.called(each), **_scores(found))
        for banks, each, found in final_scores(campaign)
    ]
    return StudyStatus(
        **vars(_row(campaign)),
        path=campaign.study.body["path"],
        contract=campaign.contract.id if campaign.contract else None,
        terms=Fields(campaign.terms) if campaign.contract else None,
        unwritten=campaign.unwritten,
        approval=budget.grant.id if budget else None,
        budget=amounts,
        candidates=[candidate_row(campaign, each) for each in campaign.candidates],
        queue=[campaign.called(each) for each in queue(campaign)],
        finalist=winner and campaign.called(winner),
        final=final,
        next=next_action(campaign),
    )


def _scores(judgment: Record) -> dict[str, object]:
    return {key: judgment.body[key] for key in ("score", "metrics", "artifact")}


def candidate_row(campaign: Campaign, candidate: str) -> CandidateRow:
    body, decision = campaign.candidates[candidate].body, campaign.decision(candidate)
    validation, fault = campaign.validation(candidate), refusal_of(campaign, candidate) or {}
    complexity = validation and validation.body["complexity"]
    decided = decision.body if decision else {}
    rungs = [] if campaign.unwritten else campaign.search_rungs
    rung = next((each for each in rungs[::-1] if campaign.is_scored(candidate, each)), None)
    return CandidateRow(
        candidate,
        body["name"],
        body["intervention"],
        _state(campaign, candidate),
        body["hypothesis"],
        decided.get("reason") or fault.get("message"),
        decided.get("cause") or fault.get("code"),
        decided.get("rung") or (rung["name"] if rung else None),
        mean(cell.scored["score"] for cell in campaign.cells(candidate, rung)) if rung else None,
        decided.get("gain"),
        decided.get("lower_bound"),
        decided.get("zero_variance", False),
        Fields(complexity) if complexity else None,
        campaign.commit(candidate),
        [attempt.run for attempt in campaign.attempts_of(candidate) if attempt.run],
    )


def _state(campaign: Campaign, candidate: str) -> str:
    if candidate in campaign.reverted:
        return "reverted"
    if decision := campaign.decision(candidate):
        verdict = str(decision.body["verdict"])
        return "void" if verdict == "accepted" and candidate not in campaign.line else verdict
    if campaign.unwritten:
        return "draft"
    if candidate == campaign.baseline:
        if campaign.is_scored(candidate, campaign.search_rungs[-1]):
            return "completed"
        return "launched" if campaign.is_launched(candidate) else "validated"
    if refusal_of(campaign, candidate):
        return "refused"
    if campaign.is_launched(candidate):
        return "launched" if isinstance(climb(campaign, candidate), Due) else "completed"
    if not campaign.is_validated(candidate):
        return "draft"
    is_approved = campaign.terms["mode"] == "supervised" and not lacks_approval(campaign, candidate)
    return "approved_for_launch" if is_approved else "validated"
