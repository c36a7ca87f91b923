"""Finding a study or a candidate, and reading all its records."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable
from typing import TypeVar

from rltrack.records.record import Record, short
from rltrack.records.refusals import BadInput, NotFound, Refusal
from rltrack.rules.studies.campaign import Campaign
from rltrack.rules.studies.contract import digest
from rltrack.store.git import Repository
from rltrack.store.home import directory_home, remote_home
from rltrack.store.transport import store_remote
from rltrack.tracker.budgets import Home, change_budget, read_budget, write_through_home
from rltrack.tracker.consent import is_own
from rltrack.tracker.documents import read_document
from rltrack.tracker.references import Reference, checkpoint_id, resolve
from rltrack.tracker.retractions import all_retracted
from rltrack.tracker.sharing import publish
from rltrack.tracker.standing import marks_among
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace

Result = TypeVar("Result")
_FOLDER = os.path.join(".rltrack", "studies")


def studies_folder(repository: Repository) -> str:
    """In the main checkout, so that it is the same from every worktree."""
    return os.path.join(os.path.realpath(repository.common_dir).removesuffix("/.git"), _FOLDER)


def study_folder(repository: Repository, campaign: Campaign) -> str:
    return os.path.join(studies_folder(repository), campaign.name)


def users_root(repository: Repository) -> str:
    """The user's checkout, even when we are run inside a candidate's worktree."""
    folder = studies_folder(repository)
    is_inside = os.path.realpath(repository.root).startswith(folder + os.sep)
    return folder.removesuffix(os.sep + _FOLDER) if is_inside else repository.root


def contract_path(repository: Repository, study: Record) -> str:
    return os.path.join(users_root(repository), study.body["path"])


def find_study(view: View, reference: Reference | None) -> Record:
    # Its first name always serves, since its folder and its candidates keep that.
    found = [each for each in view.facts.of_kind("study") if reference in (None, each.body["name"])]
    if len(found) == 1:
        return found[0]
    if reference is not None:
        return view.facts.get(resolve(view, reference, "study"))
    if not found:
        raise NotFound(
            "not_found", "there is no study", "Start one with `rltrack study init NAME`."
        )
    choices = [f"{each.body['name']} (task {each.body['task']})" for each in found]
    raise question("study", choices, "Name it; studies never mix.")


def question(noun: str, choices: list[str], hint: str) -> BadInput:
    message = f"which {noun} do you mean: {', '.join(choices)}?"
    return BadInput(f"ambiguous_{noun}", message, hint, {"choices": choices})


def require_slug(noun: str, name: str) -> None:
    from rltrack.records.models.studies import SLUG

    if not re.fullmatch(SLUG, name):
        raise BadInput(
            f"invalid_{noun}_name",
            f"{name!r:.80} cannot name a {noun}, since it also names a folder",
            "Use up to 64 letters, digits, - and _, starting with a letter or a digit.",
        )


def load_study(view: View, reference: Reference | None) -> Campaign:
    facts, study = view.facts, find_study(view, reference)
    citing = facts.holding_edges_from(study.id, "cites")
    records = [*(each for each in citing if each.kind == "candidate"), *facts.about(study.id)]
    budgets = [read_budget(facts, each.id) for each in citing if each.kind == "approval"]
    own = {each.id for each in records if each.kind == "query" and is_own(view.repository, each.id)}
    known = _withdrawn(view, records), _document(view, study), own
    namesakes = facts.saying("study", "name", study.body["name"])
    return Campaign(study, records, budgets, *known, has_namesake=len(namesakes) > 1)


def load_for_verdict(view: View, reference: Reference | None) -> Campaign:
    """An unread record could be a newer contract, or a decision."""
    campaign = load_study(view, reference)
    view.facts.require_readable([campaign.study.id])
    return campaign


def find_candidate(view: View, reference: Reference) -> Record:
    """`STUDY/NAME`, an id, or a name that only one study has."""
    text = os.fspath(reference)
    found = [
        c for c in view.facts.of_kind("candidate") if f"/{c.body['name']}".endswith(f"/{text}")
    ]
    if len(found) > 1:
        choices = [f"{each.body['name']} ({short(each.id)})" for each in found]
        raise question("candidate", choices, "Write STUDY/NAME, or its id.")
    return found[0] if found else view.facts.get(resolve(view, text, "candidate"))


def load_candidate(view: View, reference: Reference) -> tuple[Campaign, str]:
    candidate = find_candidate(view, reference)
    return load_for_verdict(view, candidate.source("cites", "study")), candidate.id


def own_candidate(view: View, campaign: Campaign, reference: Reference) -> str:
    """One of this study's, where a bare name is clear enough."""
    for candidate in campaign.candidates:
        if campaign.reference(candidate) == f"{campaign.name}/{reference}":
            return candidate
    if (found := find_candidate(view, reference)).id not in campaign.candidates:
        raise Refusal(
            "study_mismatch",
            f"{found.body['name']} is not a candidate of {campaign.name}",
            "Name one of this study's; studies never mix.",
        )
    return found.id


def home_of(view: View, study: Reference) -> Home:
    """Its budget's, or else the one that a budget would get."""
    if budget := load_study(view, study).budget:
        return budget.home
    remote = store_remote(view.repository)
    return remote_home(view.repository, remote) if remote else directory_home(view.repository)


def write_in_order(
    workspace: Workspace, study: str, operation: Callable[[View, Campaign], Result]
) -> Result:
    """Through the budget's home, so that two clones cannot both move the incumbent."""

    def on_the_latest(view: View, *_: object) -> Result:
        return operation(view, load_for_verdict(view, study))

    if budget := workspace.read(lambda view: load_for_verdict(view, study)).budget:
        return change_budget(workspace, budget.grant.id, on_the_latest)
    # Another clone may have approved it, and gone far, since we last heard.
    return write_through_home(workspace, lambda view: home_of(view, study), on_the_latest)


def share_with_home(workspace: Workspace, campaign: Campaign) -> None:
    """A score is stored here first, so that no outage loses it. Other clones may wait for it."""
    assert campaign.budget
    if campaign.budget.home["type"] == "remote" and (remote := store_remote(workspace.repository)):
        with contextlib.suppress(Refusal):  # The next write through the home carries it.
            publish(workspace, remote)


def _withdrawn(view: View, records: list[Record]) -> set[str]:
    """A launch falls with its run or any input of that, its checkpoint or its scores."""
    if not (withdrawn := all_retracted(view.facts)):
        return withdrawn
    runs = [record.body["run"] for record in records if record.kind == "trial"]
    withdrawn = withdrawn | (marks_among(view, {"retracted": withdrawn}, runs).keys() & runs)
    for record in records:
        rests_on = [record.id]
        if record.kind == "trial":
            rests_on.append(record.body["run"])
        elif record.kind == "completion" and record.body["checkpoint"]:
            rests_on.append(checkpoint_id(record.body["checkpoint"]))
        if record.kind in ("trial", "completion", "judgment") and withdrawn & set(rests_on):
            withdrawn.add(record.body["launch"])
    judgments = (each for each in records if each.kind == "judgment")
    return withdrawn | {each.id for each in judgments if each.body["launch"] in withdrawn}


def _document(view: View, study: Record) -> str | None:
    if not os.path.exists(path := contract_path(view.repository, study)):
        return None
    try:
        return digest(read_document(path, "contract"))
    except Refusal:
        return "unreadable"
