"""`study run`: doing whatever comes next, until a stop rule fires."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass

from rltrack.execution.launch import require_no_transaction
from rltrack.execution.studies.launching import climb_ladder, current, recover_launches
from rltrack.execution.studies.querying import freeze_artifact, query_banks
from rltrack.execution.studies.runner import sole_runner
from rltrack.records.notices import notify
from rltrack.records.refusals import Refusal
from rltrack.rules.studies.agenda import Next, candidate_step, next_action, queue, refusal_of
from rltrack.rules.studies.campaign import Campaign
from rltrack.rules.studies.launch_gates import require_approved, require_confirmed
from rltrack.rules.studies.replies import JudgeFailed
from rltrack.tracker.references import Reference
from rltrack.tracker.studies.candidates import CandidateRefused, validate_candidate
from rltrack.tracker.studies.decisions import decide_candidate
from rltrack.tracker.studies.views import StudyStatus, status_of
from rltrack.tracker.studies.worktrees import was_edited
from rltrack.tracker.workspace import Workspace

_PAUSE_SECONDS = 5.0


@dataclass
class Worked:
    stop: str
    reason: str
    steps: list[Next]
    study: StudyStatus


def run_study(
    workspace: Workspace,
    study: Reference | None = None,
    *,
    execute: bool = False,
    confirm: str | None = None,
    sealed: Reference | None = None,
    take_over: bool = False,
    wait: float = 3600,
    yes: bool = False,
    on_step: Callable[[Next], object] = lambda step: None,
) -> Worked:
    """Work through the queue unattended. Killed, it carries on from the store when run again.

    It waits up to `wait` seconds for a busy device, lock or remote.
    """
    require_no_transaction(workspace)
    require_approved(campaign := current(workspace, study))
    require_confirmed(execute, confirm)
    steps, blocked_since, rechecked = list[Next](), None, set[str]()
    with sole_runner(workspace, campaign):
        while True:
            try:
                recover_launches(workspace, campaign, take_over=take_over and not steps)
                step = next_action(campaign := current(workspace, campaign.study.id))
                if step.action == "query" and step.rung != "public" and sealed is None:
                    reason = f"the {step.rung} banks need the operator's file: give --sealed FILE"
                    return Worked("operator_required", reason, steps, status_of(campaign))
                if step.stop and (mended := _mended(workspace, campaign, rechecked)):
                    step = mended
                if step.stop:
                    return Worked(step.stop, step.reason, steps, status_of(campaign))
                if blocked_since is None:
                    on_step(step)
                    steps.append(step)
                _take(workspace, campaign, step, sealed, take_over=take_over, yes=yes)
                blocked_since = None
            except Refusal as refusal:
                began, blocked_since = blocked_since is None, blocked_since or time.monotonic()
                is_patient = time.monotonic() - blocked_since < wait
                if not (refusal.retryable and is_patient) or refusal.code == "interrupted":
                    raise
                if began:
                    notify(f"waiting: {refusal.message}. {refusal.hint}")
                time.sleep(_PAUSE_SECONDS)


def _mended(workspace: Workspace, campaign: Campaign, rechecked: set[str]) -> Next | None:
    """A refused candidate that deserves another look, which the store alone cannot tell."""
    for candidate in [] if campaign.missing or campaign.treatments else queue(campaign):
        fault = refusal_of(campaign, candidate)
        if not fault or candidate in rechecked or campaign.is_launched(candidate):
            continue
        rechecked.add(candidate)
        # It may have been validated before the incumbent had logged anything to reflect on.
        was_early = (
            fault["code"] == "reflection_required"
            and campaign.candidates[candidate].body["reflection"]
        )
        if was_early or was_edited(workspace.repository, campaign, candidate):
            return candidate_step(campaign, candidate, "validate", "it may have been mended")
    return None


def _take(
    workspace: Workspace,
    campaign: Campaign,
    step: Next,
    sealed: Reference | None,
    *,
    take_over: bool,
    yes: bool,
) -> None:
    """A failure that is now in the ledger is left to the next step to act on."""
    candidate = next(i for i in campaign.candidates if campaign.reference(i) == step.candidate)
    if step.action == "launch":
        try:
            climb_ladder(workspace, campaign.study.id, candidate, take_over=take_over, yes=yes)
            return
        except Refusal as refusal:
            is_accounted_for = refusal.code in ("budget_exceeded", "study_stopped")
            has_stopped = (
                is_accounted_for and next_action(current(workspace, campaign.study.id)).stop
            )
            if isinstance(refusal, JudgeFailed) or has_stopped:
                return
            if refusal.code != "candidate_changed":
                raise
    if step.action in ("launch", "validate"):
        with contextlib.suppress(CandidateRefused):
            validate_candidate(workspace, candidate)
    elif step.action == "decide":
        decide_candidate(workspace, candidate)
    elif step.action == "freeze":
        freeze_artifact(workspace, campaign.study.id, yes=yes)
    else:
        query_banks(workspace, candidate, banks=str(step.rung), sealed=sealed, yes=yes)
