"""Recording how a training job ended, together with its settlement."""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any

from rltrack.records.edges import about
from rltrack.records.record import Record
from rltrack.records.refusals import TryAgain
from rltrack.records.scrub import scrub
from rltrack.rules.studies.campaign import DEVELOPMENT, Campaign, has_score
from rltrack.system import replace_file
from rltrack.tracker.consent import is_own
from rltrack.tracker.reservations import settle
from rltrack.tracker.studies.loading import write_in_order
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace


def _note(workspace: Workspace, launch: Record) -> str:
    return os.path.join(workspace.repository.home, "study-endings", launch.id)


def complete(
    workspace: Workspace, launch: Record, fields: dict[str, Any], used: dict[str, int] | None
) -> None:
    """Only a finished job has `used`.

    It is noted here first, so that neither a kill nor an unreachable remote loses the training.
    """
    with contextlib.suppress(OSError):  # The store may take it all the same.
        replace_file(_note(workspace, launch), json.dumps([fields, used]).encode())
    _settle(workspace, launch, fields, used)


def complete_if_noted(workspace: Workspace, launch: Record) -> bool:
    try:
        with open(_note(workspace, launch), "rb") as file:
            fields, used = json.load(file)
    except (OSError, ValueError):
        return False
    _settle(workspace, launch, fields, used)
    return True


def give_up(workspace: Workspace, launch: Record, cause: str) -> None:
    _settle(workspace, launch, _lost(cause), None)


def give_up_checkpoint(
    workspace: Workspace, launch: Record, worlds: int, *, take_over: bool
) -> None:
    """For a job that has ended, and that this clone cannot judge. Another's is not ours to lose."""

    def operation(view: View, campaign: Campaign) -> None:
        attempt = campaign.attempts[launch.id]
        judgment = attempt.judgment(DEVELOPMENT, worlds)
        if attempt.ended["is_lost"] or (judgment and has_score(judgment)):
            return
        if not take_over and not is_own(view.repository, launch.id):
            raise TryAgain(
                "launch_in_flight",
                f"another clone holds the checkpoint of seed {launch.body['seed']} of"
                f" {campaign.called(attempt.candidate)}, which is still to be judged",
                "Wait for it, or launch there. If it is gone, --take-over trains that seed again.",
            )
        _add(view, launch, _lost("its checkpoint is gone, or was changed"))

    write_in_order(workspace, launch.subject, operation)


def _lost(cause: str) -> dict[str, Any]:
    return {"is_lost": True, "fault": {"code": "lost", "message": cause}}


def _add(view: View, launch: Record, fields: dict[str, Any]) -> None:
    from rltrack.records.models.studies import Completion

    given = {"launch": launch.id, "is_lost": False, **fields, "fault": scrub(fields.get("fault"))}
    view.add(
        Completion.checked(dict.fromkeys(Completion.model_fields) | given), [about(launch.subject)]
    )


def _settle(
    workspace: Workspace, launch: Record, fields: dict[str, Any], used: dict[str, int] | None
) -> None:
    outcome = "finished" if used is not None else "crashed" if fields.get("is_lost") else "failed"
    spend = launch.body["spend"]
    settle(workspace, spend, outcome, used or {}, lambda view, _: _add(view, launch, fields))
    with contextlib.suppress(OSError):
        os.unlink(_note(workspace, launch))
