"""`candidate launch`: up the ladder, rung by rung, until there is a verdict to give."""

from __future__ import annotations

import os
from dataclasses import dataclass

from rltrack.execution.launch import require_no_transaction
from rltrack.execution.studies.judge import Judge
from rltrack.execution.studies.runner import require_trusted, sole_runner
from rltrack.execution.studies.trials import Trials, check_gates
from rltrack.records.refusals import Refusal
from rltrack.rules.studies.agenda import Next, next_action
from rltrack.rules.studies.campaign import DEVELOPMENT, Attempt, Campaign, Cell
from rltrack.rules.studies.contract import Body
from rltrack.rules.studies.launch_gates import (
    due_rung,
    require_approved,
    require_confirmed,
    starts_an_iteration,
)
from rltrack.rules.studies.replies import JudgeFailed, Scores
from rltrack.tracker.consent import is_own
from rltrack.tracker.references import Reference
from rltrack.tracker.studies.completions import complete_if_noted, give_up, give_up_checkpoint
from rltrack.tracker.studies.decisions import checkpoint_of, finish_deletions
from rltrack.tracker.studies.loading import load_candidate, load_for_verdict, share_with_home
from rltrack.tracker.studies.views import CandidateRow, candidate_row
from rltrack.tracker.studies.worktrees import was_edited
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace


@dataclass
class Launched:
    """`id` is the candidate's. In a dry run, `rungs` has the one that would come first."""

    id: str
    created: bool
    status: str
    rungs: list[str]
    candidate: CandidateRow
    next: Next
    dry_run: bool


def launch_candidate(
    workspace: Workspace,
    candidate: Reference,
    *,
    execute: bool = False,
    confirm: str | None = None,
    take_over: bool = False,
    yes: bool = False,
    dry_run: bool = False,
) -> Launched:
    """Train and judge a candidate, as far up the ladder as it gets. A crash is a result.

    `take_over` gives up the jobs that another clone left in flight, or trained and left unjudged.
    """
    require_no_transaction(workspace)
    campaign, chosen = workspace.read(lambda view: load_candidate(view, candidate))
    if dry_run or execute is not True:
        rungs = workspace.read(lambda view: _rehearse(view, campaign, chosen))
    if not dry_run:
        require_approved(campaign)
        require_confirmed(execute, confirm)
        with sole_runner(workspace, campaign):
            recover_launches(workspace, campaign, take_over=take_over)
            rungs = climb_ladder(workspace, campaign.study.id, chosen, take_over=take_over, yes=yes)
        campaign = current(workspace, campaign.study.id)
    row, has_run = candidate_row(campaign, chosen), bool(rungs) and not dry_run
    return Launched(chosen, has_run, row.status, rungs, row, next_action(campaign), dry_run)


def _rehearse(view: View, campaign: Campaign, candidate: str) -> list[str]:
    """The gates of the first job, with nothing reserved."""
    if (rung := due_rung(campaign, candidate)) is None:
        return []
    _require_as_validated(view.workspace, campaign, candidate)
    if cell := next((c for c in campaign.cells(candidate, rung) if not _is_trained(c)), None):
        check_gates(view, campaign, candidate, rung, cell.seed)
    return [rung["name"]]


def current(workspace: Workspace, study: Reference | None) -> Campaign:
    return workspace.read(lambda view: load_for_verdict(view, study))


def recover_launches(workspace: Workspace, campaign: Campaign, *, take_over: bool) -> None:
    """Call it as the sole runner: then whatever this clone left in flight is dead."""
    for attempt in (campaign := current(workspace, campaign.study.id)).in_flight:
        is_ours = take_over or is_own(workspace.repository, attempt.launch.id)
        if is_ours and not complete_if_noted(workspace, attempt.launch):
            give_up(workspace, attempt.launch, "its runner died")
    finish_deletions(workspace.repository, campaign)


def _require_as_validated(workspace: Workspace, campaign: Campaign, candidate: str) -> None:
    called, is_new = campaign.called(candidate), starts_an_iteration(campaign, candidate)
    if is_new and (folder := was_edited(workspace.repository, campaign, candidate)):
        raise Refusal(
            "candidate_changed",
            f"{os.path.relpath(folder)} was edited after {called} was validated",
            f"Run `rltrack candidate validate {called}`.",
        )


def climb_ladder(
    workspace: Workspace, study: str, candidate: str, *, take_over: bool, yes: bool
) -> list[str]:
    """An incumbent's or finalist's failed seeds are tried again, once for each call."""
    climbed: list[str] = []
    while rung := due_rung(campaign := current(workspace, study), candidate):
        cells = campaign.cells(candidate, rung)
        if rung["name"] in climbed and any(cell.fault for cell in cells):
            break
        climbed += [rung["name"]] * (rung["name"] not in climbed)
        _require_as_validated(workspace, campaign, candidate)
        require_trusted(workspace.repository, campaign, candidate, yes=yes)
        Judge(workspace, campaign).require_frozen()  # Before any compute is spent.
        if seeds := [cell.seed for cell in cells if not _is_trained(cell)]:
            Trials(workspace, campaign, candidate, rung).train(seeds)
            cells = (campaign := current(workspace, study)).cells(candidate, rung)
        if all(map(_is_trained, cells)):
            unscored = [cell.attempt for cell in cells if cell.attempt and not cell.is_scored]
            for attempt in _judge_those_here(workspace, campaign, unscored, rung):
                give_up_checkpoint(workspace, attempt.launch, rung["worlds"], take_over=take_over)
    return climbed


def _is_trained(cell: Cell) -> bool:
    return bool(cell.attempt and not cell.attempt.ended["fault"])


def _judge_those_here(
    workspace: Workspace, campaign: Campaign, attempts: list[Attempt], rung: Body
) -> list[Attempt]:
    """Returns the rest. Ours come first, or two clones that shared a rung would each wait."""
    elsewhere = []
    for attempt in attempts:
        require_approved(current(workspace, campaign.study.id))
        if path := checkpoint_of(workspace.repository, campaign, attempt):
            _judge(workspace, campaign, attempt, path, rung)
        else:
            elsewhere.append(attempt)
    if elsewhere != attempts:
        share_with_home(workspace, campaign)
    return elsewhere


def _judge(
    workspace: Workspace, campaign: Campaign, attempt: Attempt, path: str, rung: Body
) -> None:
    judge, digest, banks = Judge(workspace, campaign), None, campaign.terms["baseline"]["banks"]
    outcome: Scores | JudgeFailed
    with judge.session():
        try:
            artifact, digest = judge.export(path, attempt.ended["checkpoint"])
            outcome = judge.score(artifact, digest, banks, rung["worlds"], is_hidden=False)
        except JudgeFailed as failure:
            outcome = failure
    judge.record(attempt.launch.id, DEVELOPMENT, rung["worlds"], digest, outcome)
