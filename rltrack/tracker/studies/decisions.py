"""Deciding a candidate, applying the retention policy, and closing the search."""

from __future__ import annotations

import os
import shutil
from dataclasses import asdict, dataclass

from rltrack.records.edges import about
from rltrack.records.refusals import Refusal
from rltrack.rules.studies.agenda import EXECUTE, baseline_due
from rltrack.rules.studies.campaign import Attempt, Campaign
from rltrack.rules.studies.ladder import Due, climb
from rltrack.rules.studies.launch_gates import (
    require_approved,
    require_searching,
    require_undecided,
    require_validated,
    see_next,
)
from rltrack.store.git import Repository
from rltrack.tracker.digests import weights_digest
from rltrack.tracker.references import Reference
from rltrack.tracker.results import Written
from rltrack.tracker.studies.candidates import CandidateChanged, candidate_changed
from rltrack.tracker.studies.contracts import StudyChanged, changed
from rltrack.tracker.studies.loading import find_candidate, find_study, study_folder, write_in_order
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace


@dataclass
class Decided(CandidateChanged):
    verdict: str
    deleted: list[str]  # Checkpoints, from the study's folder.


def decide_candidate(workspace: Workspace, candidate: Reference) -> Decided:
    """Record the ladder's verdict. Nobody chooses it, and only `accepted` moves the incumbent."""
    from rltrack.records.models.studies import Decision

    record = workspace.read(lambda view: find_candidate(view, candidate))

    def operation(view: View, campaign: Campaign) -> Decided:
        if known := campaign.decision(record.id):
            written, verdict = Written(known.id, False), known.body["verdict"]
        else:
            require_approved(campaign)
            require_searching(campaign)
            require_undecided(campaign, record.id)
            require_validated(campaign, record.id)
            if isinstance(ruling := climb(campaign, record.id), Due):
                called = campaign.called(ruling.candidate)
                raise Refusal(
                    "evidence_missing",
                    f"{called} lacks scores at the {ruling.rung['name']} rung",
                    f"Run `rltrack candidate launch {called} {EXECUTE}`.",
                )
            sides = {"candidate": record.id, "incumbent": campaign.incumbent}
            fields = asdict(ruling) | sides | {"number": len(campaign.decisions) + 1}
            written = view.add(Decision.checked(fields), [about(campaign.study.id)])
            verdict = ruling.verdict
        may_delete = verdict == "rejected" and not campaign.missing
        deleted = _apply_retention(view, campaign, record.id) if may_delete else []
        done = candidate_changed(view, campaign.study.id, record.id, written)
        return Decided(**vars(done), verdict=verdict, deleted=deleted)

    return write_in_order(workspace, str(record.source("cites", "study")), operation)


def checkpoint_of(repository: Repository, campaign: Campaign, attempt: Attempt) -> str | None:
    """Its path, if this clone has the very bytes. A record cannot lead outside its own jobs."""
    if not attempt.ended["path"]:
        return None
    folder = os.path.realpath(study_folder(repository, campaign))
    jobs = os.path.join(folder, jobs_of(campaign, attempt.candidate), "")
    path = os.path.join(folder, attempt.ended["path"])
    if not (path.startswith(jobs) and os.path.realpath(path) == path and os.path.exists(path)):
        return None
    return path if weights_digest(repository, path) == attempt.ended["checkpoint"] else None


def jobs_of(campaign: Campaign, candidate: str) -> str:
    return os.path.join("jobs", campaign.called(candidate).rpartition("/")[2])


def _apply_retention(view: View, campaign: Campaign, rejected: str) -> list[str]:
    from rltrack.records.models.studies import Deletion

    if campaign.terms["retention"] != "delete_rejected":
        return []
    found = {
        path: attempt
        for attempt in campaign.attempts_of(rejected)
        if (path := checkpoint_of(view.repository, campaign, attempt))
    }
    for attempt in found.values():
        view.add_once(Deletion.checked({"launch": attempt.launch.id}), [about(campaign.study.id)])

    def delete() -> None:
        for path in found:
            (shutil.rmtree if os.path.isdir(path) else os.unlink)(path)

    view.transaction.after_commit.append(delete)
    return [attempt.ended["path"] for attempt in found.values()]


def finish_study(workspace: Workspace, study: Reference) -> StudyChanged:
    """End the search. The incumbent and the one before it go on to the sealed rungs."""
    from rltrack.records.models.studies import Closing

    def operation(view: View, campaign: Campaign) -> StudyChanged:
        if campaign.treatments:
            return changed(view, campaign.study.id, Written(campaign.of("closing")[0].id, False))
        require_approved(campaign)
        if baseline_due(campaign):
            raise Refusal("baseline_required", "the incumbent lacks its scores", see_next(campaign))
        body = Closing.checked({"treatments": campaign.line[::-1][:2]})
        return changed(view, campaign.study.id, view.add(body, [about(campaign.study.id)]))

    return write_in_order(
        workspace, workspace.read(lambda view: find_study(view, study).id), operation
    )
