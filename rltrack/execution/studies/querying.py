"""Freezing a finalist's artifact, and the capped looks at hidden and public banks."""

from __future__ import annotations

import os
from dataclasses import dataclass

from rltrack.execution.executors.staging import place
from rltrack.execution.launch import require_no_transaction
from rltrack.execution.studies.judge import Judge
from rltrack.execution.studies.launching import current
from rltrack.execution.studies.runner import require_trusted
from rltrack.records.edges import about
from rltrack.records.record import Record
from rltrack.records.refusals import BadInput, Refusal
from rltrack.rules.budget import Budget
from rltrack.rules.studies.campaign import Campaign
from rltrack.rules.studies.contract import QUERY_CAPS, queries
from rltrack.rules.studies.finale import (
    Stage,
    answer,
    next_stage,
    pick_artifact,
    query_cost,
    require_query,
)
from rltrack.rules.studies.launch_gates import require_approved, see_next
from rltrack.rules.studies.replies import JudgeFailed, Scores
from rltrack.tracker.budgets import Purchase, spend
from rltrack.tracker.consent import note_own
from rltrack.tracker.references import Reference
from rltrack.tracker.results import Written
from rltrack.tracker.studies.decisions import checkpoint_of
from rltrack.tracker.studies.loading import (
    load_candidate,
    load_for_verdict,
    share_with_home,
    study_folder,
    write_in_order,
)
from rltrack.tracker.studies.seals import open_seal, require_fresh
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace


@dataclass
class Frozen(Written):
    candidate: str
    rung: str
    seed: int
    artifact: str
    path: str


@dataclass
class Queried(Written):
    """Of hidden banks there are only means."""

    candidate: str
    banks: str
    artifact: str
    score: float
    metrics: dict[str, float]
    queries_left: int


def _due_freeze(campaign: Campaign) -> Stage:
    require_approved(campaign)
    stage = next_stage(campaign) if campaign.treatments else None
    if not stage or stage.action != "freeze":
        raise Refusal("nothing_to_freeze", "no finalist waits to be frozen", see_next(campaign))
    return stage


def _missing(what: str) -> Refusal:
    return Refusal(
        "artifact_missing",
        f"this clone lacks {what}",
        "Run this where it was trained, or copy the study's folder from there.",
    )


def freeze_artifact(
    workspace: Workspace, study: Reference | None = None, *, yes: bool = False
) -> Frozen:
    """Export, validate and fix the next finalist's artifact, chosen by the contract's rule."""
    from rltrack.records.models.studies import Freeze

    require_no_transaction(workspace)
    stage = _due_freeze(campaign := current(workspace, study))
    require_trusted(workspace.repository, campaign, None, yes=yes)
    cell, called = (
        pick_artifact(campaign, stage.candidate, stage.rung),
        campaign.called(stage.candidate),
    )
    assert cell.attempt
    if (checkpoint := checkpoint_of(workspace.repository, campaign, cell.attempt)) is None:
        raise _missing(f"the checkpoint of seed {cell.seed} of {called}")
    judge, home = Judge(workspace, campaign), study_folder(workspace.repository, campaign)
    with judge.session():
        artifact, digest = judge.export(checkpoint, cell.attempt.ended["checkpoint"])
        place(artifact, home, kept := os.path.join("frozen", digest, judge.artifact_name))
    fields = {"launch": cell.attempt.launch.id, "rung": stage.rung["name"], "artifact": digest}

    def operation(view: View, now: Campaign) -> Written:
        if _due_freeze(now) != stage:
            raise Refusal("nothing_to_freeze", f"{called} was frozen meanwhile", see_next(now))
        return view.add(Freeze.checked(fields), [about(now.study.id)])

    written = write_in_order(workspace, campaign.study.id, operation)
    path = os.path.join(home, kept)
    return Frozen(written.id, True, called, stage.rung["name"], cell.seed, digest, path)


def query_banks(
    workspace: Workspace,
    candidate: Reference,
    *,
    banks: str,
    sealed: Reference | None = None,
    yes: bool = False,
) -> Queried:
    """Score a frozen artifact on the `scale`, `confirm` or `public` banks. It is paid for first."""
    from rltrack.records.models.studies import Query

    require_no_transaction(workspace)
    if banks not in QUERY_CAPS:
        raise BadInput(
            "invalid_banks", f"there are no {banks!r:.40} banks", f"Give {', '.join(QUERY_CAPS)}."
        )
    known, chosen = workspace.read(lambda view: load_candidate(view, candidate))

    def checked(view: View, now: Campaign) -> tuple[Campaign, Stage, Record]:
        require_approved(now)
        stage = require_query(now, chosen, banks)
        if banks != "public":
            require_fresh(view, now.study.id, stage.rung["commitment"])
        freeze = now.frozen(chosen, stage.rung["name"])
        assert freeze
        return now, stage, freeze

    # At the home, so that a clone that is behind hears of the cap before anything else.
    campaign, stage, freeze = write_in_order(workspace, known.study.id, checked)
    require_trusted(workspace.repository, campaign, None, yes=yes)
    is_hidden, seeds = banks != "public", campaign.terms["baseline"]["public_banks"]
    if is_hidden:
        seeds, _ = open_seal(workspace, campaign, banks, sealed)
    judge, digest, launch = (
        Judge(workspace, campaign),
        freeze.body["artifact"],
        freeze.body["launch"],
    )
    kept = os.path.join(
        study_folder(workspace.repository, campaign), "frozen", digest, judge.artifact_name
    )
    if not os.path.exists(kept):
        raise _missing(f"the frozen artifact sha256:{digest}")
    cost = query_cost(campaign, chosen, banks)

    def guard(view: View, budget: Budget) -> Purchase:
        now, _, _ = checked(view, load_for_verdict(view, campaign.study.id))
        if now.of("query") != campaign.of("query"):
            raise Refusal("already_queried", "another query was made meanwhile", see_next(now))

        def deliver(paid: str) -> None:
            body = Query.checked({"launch": launch, "banks": banks, "spend": paid})
            note_own(view, view.add(body, [about(now.study.id)]).id)

        return Purchase(freeze.id, deliver)

    assert campaign.budget
    outcome: Scores | JudgeFailed
    with judge.session():
        artifact = judge.take(kept, digest, "artifact", judge.artifact_name)
        request = [os.urandom(8).hex()]  # Each look is recorded, even a free one.
        spend(
            workspace,
            campaign.budget.grant.id,
            {queries(banks): cost},
            request,
            guard,
            lambda *_: None,
        )
        try:
            outcome = judge.score(
                artifact, digest, seeds, stage.rung["worlds"], is_hidden=is_hidden
            )
        except JudgeFailed as failure:
            outcome = failure
        # With the device still held, or another process would take this answer for lost.
        judge.record(launch, banks, stage.rung["worlds"], digest, outcome)
    share_with_home(workspace, campaign)
    after = current(workspace, campaign.study.id)
    found = answer(after, chosen, banks)
    assert found and after.budget
    scores, left = (found.body["score"], found.body["metrics"]), after.budget.left(queries(banks))
    return Queried(found.id, True, after.called(chosen), banks, digest, *scores, left)
