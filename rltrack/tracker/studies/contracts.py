"""Starting a study, and planning, confirming and approving its contract."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rltrack.records.edges import Edge, about
from rltrack.records.notices import notify
from rltrack.records.record import kind_of
from rltrack.records.refusals import BadInput, Refusal
from rltrack.records.scrub import scrub, scrub_arguments, scrub_label
from rltrack.rules.arm_commands import require_fillable
from rltrack.rules.budget import require_settled, require_unrevoked
from rltrack.rules.studies.campaign import Campaign
from rltrack.rules.studies.contract import TOPICS, digest, limits_of, require_formula, topic_digest
from rltrack.rules.studies.launch_gates import (
    contract_hint,
    require_approved,
    require_unchanged,
    require_undecided,
    require_validated,
)
from rltrack.system import replace_file
from rltrack.tracker.budgets import write_through_home
from rltrack.tracker.consent import note_own
from rltrack.tracker.documents import read_document
from rltrack.tracker.files import WorktreeFiles
from rltrack.tracker.references import Reference
from rltrack.tracker.results import Written
from rltrack.tracker.studies.loading import (
    contract_path,
    home_of,
    load_for_verdict,
    load_study,
    own_candidate,
    question,
    require_slug,
    users_root,
)
from rltrack.tracker.studies.seals import require_fresh
from rltrack.tracker.studies.template import TEMPLATE
from rltrack.tracker.studies.views import StudyStatus, status_of
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace, writes

_PLACEHOLDERS = {
    "export": ("checkpoint", "artifact"),
    "check": ("artifact",),
    "score": ("artifact",),
}


@dataclass
class StudyChanged(Written):
    status: str
    missing: list[str]
    study: StudyStatus


def changed(view: View, study: str, written: Written) -> StudyChanged:
    now = status_of(load_study(view, study))
    return StudyChanged(written.id, written.created, now.status, now.missing, now)


@writes
def init_study(
    view: View, name: str, *, task: str | None = None, file: Reference | None = None
) -> StudyChanged:
    """Start a study. Its contract is `file`, or studies/NAME.yaml, which is drafted if need be."""
    from rltrack.records.models.studies import Candidate, Study

    require_slug("study", name)
    studies = view.facts.of_kind("study")
    known = next((each for each in studies if each.body["name"] == name), None)
    tasks = sorted({each.body["task"] for each in ([known] if known else studies)})
    if task is None and len(tasks) > 1:
        raise question("task", tasks, "Give --task; tasks never mix.")
    path = known.body["path"] if known else f"studies/{name}.yaml"
    if file is not None:
        path = WorktreeFiles(view.repository).relative(view.workspace.locate(file)) or ".."
    body = Study.checked({"name": name, "task": task or next(iter(tasks), name), "path": path})
    if known and known.body == body.model_dump():
        return changed(view, known.id, Written(known.id, False))
    if known or any(kind_of(each) == "study" for each in view.facts.named(name)):
        raise Refusal(
            "name_taken", f"there is already a study named {name!r}", "Choose another name."
        )
    written = view.add(body)
    baseline = dict.fromkeys(Candidate.model_fields) | {
        "name": f"{name}/baseline",
        "number": 0,
        "intervention": "baseline",
        "hypothesis": "The unchanged code trains, and gives the scores to beat.",
        "risks": ["none"],
        "decision_rule": "It is the first incumbent.",
    }
    view.add(Candidate.checked(baseline), [Edge("cites", written.id)])
    target = contract_path(view.repository, view.facts.get(written.id))
    if not os.path.lexists(target) and target.endswith((".yaml", ".yml")):
        view.transaction.after_commit.append(lambda: _draft(target))
    return changed(view, written.id, written)


def _draft(path: str) -> None:
    try:
        replace_file(path, TEMPLATE.encode())
    except OSError as error:
        notify(f"cannot write {path}: {error.strerror}")


@writes
def plan_study(view: View, study: Reference | None = None) -> StudyChanged:
    """Record the contract as its file has it now. A change voids the approval."""
    from rltrack.records.models.contracts import Terms
    from rltrack.records.models.studies import Contract

    campaign = load_for_verdict(view, study)
    document = read_document(contract_path(view.repository, campaign.study), "contract")
    terms = _storable(Terms.checked(document, campaign.study.body["path"]).model_dump())
    fields = {"terms": terms, "document": digest(document), "commit": _start(view, campaign, terms)}
    require_unchanged(campaign, fields)
    if terms["baseline"] and not campaign.scored_under:  # While they can still be replaced.
        for commitment in filter(None, (rung["commitment"] for rung in terms["baseline"]["rungs"])):
            require_fresh(view, campaign.study.id, commitment)
    if campaign.contract and campaign.contract.body == fields:
        written = Written(campaign.contract.id, False)
    else:
        follows = [Edge("follows", earlier.id) for earlier in campaign.contract_tips]
        written = view.add(Contract.checked(fields), [about(campaign.study.id), *follows])
        note_own(view, written.id)
    return changed(view, campaign.study.id, written)


def _storable(terms: dict[str, Any]) -> dict[str, Any]:
    kept: dict[str, Any] = scrub(terms)
    kept["commands"] = {role: scrub_label(text) for role, text in terms["commands"].items()}
    if not (baseline := terms["baseline"]):
        return kept
    judge = baseline["judge"]
    commands: list[tuple[list[str], tuple[str, ...]]] = [(baseline["command"], ("seed", "steps"))]
    commands += [(judge[step], names) for step, names in _PLACEHOLDERS.items() if judge[step]]
    is_exact = all(kept[section] == terms[section] for section in ("baseline", "hardware", "scope"))
    if not is_exact or any(scrub_arguments(command) != command for command, _ in commands):
        raise BadInput(
            "invalid_contract_baseline",
            "the baseline, hardware or scope holds a secret, a host's name or a home path",
            "The store is shared: use relative paths, programs on PATH, and environment variables.",
        )
    for command, names in commands:
        try:
            require_fillable(command, names, "rltrack")
        except BadInput as refusal:
            raise BadInput("invalid_contract_baseline", refusal.message, refusal.hint) from None
    if terms["primary_metric"]:
        require_formula(terms["primary_metric"]["formula"], judge["metrics"])
    return kept


def _start(view: View, campaign: Campaign, terms: dict[str, Any]) -> str:
    """HEAD, until there is a score."""
    git, root = view.repository.git, users_root(view.repository)
    fixed, given = campaign.scored_under or {}, (terms["baseline"] or {}).get("commit")
    wanted = given or fixed.get("commit") or "HEAD"
    found = git("-C", root, "rev-parse", "--verify", "--quiet", f"{wanted}^{{commit}}", check=False)
    if not (commit := found.stdout.decode().strip()):
        raise BadInput(
            "commit_not_found",
            f"a study starts from a commit, and this clone has no {wanted}",
            "Commit the code that is to be the baseline, or fetch it.",
        )
    env = (terms["task"] or {}).get("env")
    if env and git("cat-file", "-e", f"{commit}:{env}", check=False).returncode:
        raise BadInput(
            "source_not_found",
            f"the commit {commit[:12]} lacks {env}, the environment's spec",
            "Commit it, and plan again. `rltrack audit` drafts one.",
        )
    others = ("--", f":(exclude,literal){campaign.study.body['path']}")
    if wanted == "HEAD" and git("-C", root, "status", "--porcelain", "-uno", *others).stdout:
        notify(f"the baseline is the commit {commit[:12]}, without your uncommitted edits")
    return commit


@writes
def confirm_study(view: View, study: Reference, topics: Sequence[str] | str) -> StudyChanged:
    """Record that the user confirmed these sections as they are now; "all" is all seven."""
    from rltrack.records.models.studies import Confirmation

    given = [topics] if isinstance(topics, str) else list(topics)
    wanted = list(TOPICS) if given == ["all"] else [each.replace("-", "_") for each in given]
    if not wanted or set(wanted) - set(TOPICS):
        raise BadInput(
            "invalid_topic",
            f"cannot confirm {', '.join(sorted(set(wanted) - set(TOPICS))) or 'nothing'}",
            f"After the study's name, give some of {', '.join(TOPICS)}; or all.",
        )
    campaign = load_for_verdict(view, study)
    _require_whole(campaign, [t for t in campaign.unwritten if t in wanted])
    written = Written(campaign.study.id, False)
    for topic in (each for each in campaign.unconfirmed if each in wanted):
        fields = {"topic": topic, "digest": topic_digest(campaign.body, topic)}
        written = view.add(Confirmation.checked(fields), [about(campaign.study.id)])
    return changed(view, campaign.study.id, written)


def _require_whole(campaign: Campaign, lacking: list[str]) -> None:
    if lacking := ["plan"] if "plan" in campaign.missing else lacking:
        raise Refusal(
            "contract_incomplete",
            f"the contract of {campaign.name} lacks: {', '.join(lacking)}",
            contract_hint(campaign),
            {"missing": lacking},
        )


def approve_study(
    workspace: Workspace,
    study: Reference,
    *,
    candidate: Reference | None = None,
    reason: str | None = None,
) -> StudyChanged:
    """Approve the contract and grant its budget, or approve one candidate's validated diff.

    A later approval amends the same budget, so nothing that was spent comes back.
    """
    from rltrack.records.models.approvals import Amendment, Approval

    def operation(view: View) -> StudyChanged:
        campaign = load_for_verdict(view, study)
        _require_whole(campaign, campaign.unconfirmed)
        require_unchanged(campaign, campaign.body)
        limits, cited = limits_of(campaign.terms), campaign.contract_tips[0].id
        is_done = not campaign.missing
        if candidate is not None:
            require_approved(campaign)
            require_undecided(campaign, chosen := own_candidate(view, campaign, candidate))
            require_validated(campaign, chosen)
            validation = campaign.validation(chosen)
            assert validation
            limits, cited = {}, validation.id
            is_done = cited in campaign.approved_validations
        if not campaign.budgets:
            grant = {"name": f"{campaign.name}/budget", "limits": limits, "terms": None}
            body = Approval.checked(grant | {"home": home_of(view, study), "reason": reason})
            written = view.add(body, [Edge("cites", campaign.study.id), Edge("cites", cited)])
            return changed(view, campaign.study.id, written)
        budget = campaign.budget
        if not budget or not budget.is_authorized or budget.grant.id in campaign.withdrawn:
            raise Refusal(
                "budget_undecidable",
                f"the budget of {campaign.name} was granted twice, is unsigned, or was retracted",
                "See `rltrack approval list`. Sign or reinstate it, or start a new study.",
            )
        require_unrevoked(budget)
        require_settled(budget)
        if is_done:
            return changed(view, campaign.study.id, Written(budget.grant.id, False))
        amendment = Amendment.checked(
            {"limits": limits, "dropped": [], "excused": [], "reason": reason}
        )
        edges = [about(budget.grant.id), Edge("follows", budget.chain[-1]), Edge("cites", cited)]
        return changed(view, campaign.study.id, view.add(amendment, edges))

    return write_through_home(workspace, lambda view: home_of(view, study), operation)
