"""The gates that every training job passes, in the transaction that reserves its compute."""

from __future__ import annotations

from rltrack.records.refusals import Refusal, TryAgain
from rltrack.rules.budget import require_room
from rltrack.rules.studies.agenda import (
    CONFIRMATION,
    EXECUTE,
    baseline_due,
    contract_step,
    lacks_approval,
    refusal_of,
)
from rltrack.rules.studies.campaign import Campaign
from rltrack.rules.studies.contract import (
    ITERATIONS,
    Body,
    compute_of,
    metric_digest,
    protocol_digest,
)
from rltrack.rules.studies.finale import next_stage
from rltrack.rules.studies.ladder import Due, climb
from rltrack.rules.studies.stops import search_stops


def see_next(campaign: Campaign) -> str:
    return f"See what comes next with `rltrack study next {campaign.handle}`."


def contract_hint(campaign: Campaign) -> str:
    step = contract_step(campaign)
    return f"Next comes `{step.command}` ({step.reason})."


def require_approved(campaign: Campaign) -> None:
    if missing := campaign.missing:
        raise Refusal(
            "contract_not_approved",
            f"the contract of {campaign.name} lacks: {', '.join(missing)}",
            contract_hint(campaign),
            {"status": campaign.status, "missing": missing},
        )
    require_unchanged(campaign, campaign.body)


def require_unchanged(campaign: Campaign, contract: Body) -> None:
    """From the first score on, or later scores could not be compared with it."""
    if (fixed := campaign.scored_under) is None:
        return
    parts = {"metric": metric_digest, "protocol": protocol_digest}
    for part, digest in parts.items():
        if digest(contract) != digest(fixed):
            raise Refusal(
                f"{part}_changed",
                f"the {part} differs from the one under which {campaign.name} has its scores",
                "Put it back, or start a new study.",
            )


def require_same_inputs(campaign: Campaign, inputs: str | None) -> None:
    """Files that git lacks are in no commit, yet the scores rest on them."""
    if campaign.scored_inputs not in (None, inputs):
        listed = ", ".join(campaign.terms["baseline"]["inputs"])
        raise Refusal(
            "protocol_changed",
            f"the inputs ({listed}) differ from those with which {campaign.name} has its scores",
            "Put them back, or start a new study.",
        )


def require_searching(campaign: Campaign) -> None:
    if campaign.treatments:
        raise Refusal(
            "study_closed",
            f"the search of {campaign.name} is over",
            "Start a new study; nothing that hidden banks showed may feed back into this one.",
        )


def require_undecided(campaign: Campaign, candidate: str) -> None:
    if campaign.is_open(candidate):
        return
    cause, hint = "was withdrawn", "Propose a new candidate."
    if candidate == campaign.baseline:
        cause, hint = "is the baseline, which is only launched", see_next(campaign)
    elif decision := campaign.decision(candidate):
        cause = f"has its verdict, {decision.body['verdict']}"
    raise Refusal("candidate_closed", f"{campaign.called(candidate)} {cause}", hint)


def require_validated(campaign: Campaign, candidate: str) -> None:
    called = campaign.called(candidate)
    hint = f"Run `rltrack candidate validate {called}`."
    if fault := refusal_of(campaign, candidate):
        raise Refusal(fault["code"], f"{called} was refused: {fault['message']}", hint)
    if not campaign.is_validated(candidate):
        message = f"{called} is not validated against the present scope and incumbent"
        raise Refusal("candidate_not_validated", message, hint)


def due_rung(campaign: Campaign, candidate: str) -> Body | None:
    """The rung that this candidate may train for now; None if it needs no more."""
    require_approved(campaign)
    if campaign.treatments and candidate in campaign.treatments:
        stage = next_stage(campaign)
        is_due = stage and (stage.action, stage.candidate) == ("launch", candidate)
        return stage.rung if stage and is_due else None
    require_searching(campaign)
    due: object = baseline_due(campaign)
    if candidate != campaign.incumbent:
        require_undecided(campaign, candidate)
        if due:
            incumbent = campaign.called(campaign.incumbent)
            raise Refusal(
                "baseline_required",
                f"{incumbent} lacks scores to compare with",
                f"Run `rltrack candidate launch {incumbent} {EXECUTE}`.",
            )
        require_validated(campaign, candidate)
        if lacks_approval(campaign, candidate):
            called = campaign.called(candidate)
            raise Refusal(
                "candidate_not_approved",
                f"{campaign.name} is supervised, and nobody has approved the diff of {called}",
                f"Ask for `rltrack study approve {campaign.handle} --candidate {called}`.",
            )
        if starts_an_iteration(campaign, candidate):
            _require_no_stop(campaign)
        due = climb(campaign, candidate)
    return due.rung if isinstance(due, Due) else None


def starts_an_iteration(campaign: Campaign, candidate: str) -> bool:
    return candidate != campaign.baseline and not campaign.is_launched(candidate)


def _require_no_stop(campaign: Campaign) -> None:
    assert campaign.budget
    require_room(campaign.budget, {ITERATIONS: 1})
    if stop := next(search_stops(campaign), None):
        raise Refusal(
            "study_stopped",
            f"the stop rule {stop.rule} has fired: {stop.reason}",
            "Finish the study, or ask the user to change and approve the contract.",
            {"stop": stop.rule},
        )


def require_launchable(
    campaign: Campaign, candidate: str, rung: Body, seed: int, *, used_mb: float, free_mb: float
) -> None:
    """For one job. `used_mb` is what the study's jobs hold on disk."""
    due = due_rung(campaign, candidate)
    cell = next((c for c in campaign.cells(candidate, rung) if c.seed == seed), None)
    is_flying = any(
        (each.candidate, each.launch.body["seed"]) == (candidate, seed)
        for each in campaign.in_flight
    )
    if (
        due != rung
        or cell is None
        or is_flying
        or (cell.attempt and not cell.attempt.ended["fault"])
    ):
        raise TryAgain(
            "launch_in_flight",
            f"another runner has taken seed {seed} of {campaign.called(candidate)}",
            "Wait for it. If it is gone, launch again (with --take-over, if it ran elsewhere).",
        )
    assert campaign.budget
    terms = campaign.terms
    require_room(campaign.budget, compute_of(terms, rung["timeout"]))
    if len(campaign.in_flight) >= terms["budget"]["parallel"]:
        raise TryAgain(
            "parallel_limit",
            f"{campaign.name} has {len(campaign.in_flight)} job(s) in flight, which is its limit",
            "Wait for them. If their runner is gone, give --take-over.",
        )
    needed = terms["hardware"]["disk_mb_per_run"] * (len(campaign.in_flight) + 1)
    cap = terms["budget"]["disk_mb"]
    if needed > (left := min(free_mb, free_mb if cap is None else cap - used_mb)):
        raise Refusal(
            "disk_exceeded",
            f"its jobs may need {needed:g} MB of disk, and {max(left, 0):.1f} MB are left",
            "Free some space, or ask the user for a larger `budget.disk_mb`.",
        )


def require_confirmed(execute: bool, confirm: str | None) -> None:
    if execute is not True or confirm != CONFIRMATION:
        raise Refusal(
            "execution_not_confirmed",
            "nothing was launched, since that was not confirmed",
            f"Give {EXECUTE}.",
        )
