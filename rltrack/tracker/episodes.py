"""Recording gate episodes."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

from rltrack.records.edges import Edge
from rltrack.records.models.gates import Episode, GateResults
from rltrack.records.refusals import BadInput, Refusal
from rltrack.rules.gates import require_every_gate
from rltrack.tracker.consent import note_own
from rltrack.tracker.documents import Document, load_document
from rltrack.tracker.episode_trees import (
    Change,
    digests_in,
    find_change,
    find_object,
    patched_tree,
    read_patch,
)
from rltrack.tracker.files import WorktreeFiles
from rltrack.tracker.gate_environments import ChosenGates, choose_gates, require_pinned, use_gates
from rltrack.tracker.pull_requests import normal_link
from rltrack.tracker.references import Reference
from rltrack.tracker.results import Fields, Written
from rltrack.tracker.retractions import is_retracted
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace


class EpisodeOptions(TypedDict, total=False):
    tree: str | None  # A commit, branch, tag or tree.
    patch: Reference | None  # A file, or `-`. Only its hash is stored.
    base: str | None  # By default, the environment's `commit`.
    pull_request: str | None
    allow_secrets: bool  # Judge a candidate that seems to hold a credential.


@dataclass
class EpisodePlan:
    """All that is settled, and checked, before any gate runs."""

    chosen: ChosenGates
    change: Change
    patch: bytes | None
    pull_request: str | None


@dataclass
class Judged(Written):
    """In a dry run of `run_episode`, which starts nothing, `verdict` is None."""

    verdict: str | None
    gate_results: list[Fields]
    env: str
    candidate_tree: str | None
    candidate_commit: str | None
    base_commit: str | None
    patch_hash: str | None
    pull_request: str | None
    evidence: str


def plan_episode(
    workspace: Workspace,
    env: Document,
    *,
    tree: str | None = None,
    patch: Reference | None = None,
    base: str | None = None,
    pull_request: str | None = None,
    allow_secrets: bool = False,
) -> EpisodePlan:
    link = None if pull_request is None else normal_link(pull_request)
    data = None if patch is None else read_patch(workspace, patch, allow_secrets=allow_secrets)
    chosen, repository = choose_gates(workspace, env), workspace.repository
    if base is None:
        # A tree stands alone, so it can be judged in a shallow clone. A patch needs its base.
        declared = chosen.gates.spec.commit
        base = declared if tree is None else find_object(repository, declared, "commit")
    change = find_change(repository, tree, data, base=base, allow_secrets=allow_secrets)
    return EpisodePlan(chosen, change, data, link)


def record_episode(
    workspace: Workspace, *, env: Document, results: Document, **options: Unpack[EpisodeOptions]
) -> Judged:
    """Record gate results that were found elsewhere. The same report twice is one episode.

    `results` maps each gate's name to its exit code, or holds `gate_results`, a list of
    `{"name", "exit_code"}`.
    """
    reported = _reported(load_document(workspace, results, "gate_results"))
    plan = plan_episode(workspace, env, **options)
    declared = [gate.name for gate in plan.chosen.gates.spec.gates]
    require_every_gate(declared, [result["name"] for result in reported])
    _require_same_gates(workspace, plan)
    reported.sort(key=lambda result: declared.index(result["name"]))
    return workspace.write(lambda view: add_episode(view, plan, reported, "reported"))


def _require_same_gates(workspace: Workspace, plan: EpisodePlan) -> None:
    """Whoever ran the gates ran the candidate's own copy of each file that they pin."""
    repository, pins = workspace.repository, plan.chosen.pinned.body.files
    if not pins:
        return
    files = WorktreeFiles(repository)
    held = {path: pins[path] for path in pins.keys() - files.outside_git(pins, ())}
    # A candidate need not hold what we never gave to git, but may not bring its own.
    untracked = {path: pins[path] for path in files.outside_git(held, held)}
    base, patch = plan.change.base_commit, plan.patch or b""
    try:
        tree = plan.change.candidate_tree or patched_tree(repository, base, patch)
    except Refusal:
        # A report's patch need not apply here, unless that hides what it does to those files.
        if base is None or any(os.fsencode(path) in patch for path in held):
            raise
        tree = base
    require_pinned(plan.chosen.gates, held, (untracked | digests_in(workspace, tree, held)).get)


def _reported(document: dict[str, Any]) -> list[dict[str, Any]]:
    listed = document.get("gate_results")
    if not isinstance(listed, list):
        listed = [{"name": name, "exit_code": code} for name, code in document.items()]
    if not all(isinstance(each, dict) for each in listed):
        raise BadInput(
            "invalid_gate_results",
            "a gate result is not an object",
            'Write each as {"name": "tests", "exit_code": 0}.',
        )
    results = [{"timed_out": False, "seconds": None} | each for each in listed]
    checked = GateResults.checked({"gate_results": results})
    return [result.model_dump() for result in checked.gate_results]


def with_verdict(results: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    fields = {"gate_results": list(results)}
    return fields | {"verdict": GateResults.checked(fields).derived_verdict()}


def add_episode(
    view: View,
    plan: EpisodePlan,
    results: Sequence[Mapping[str, Any]],
    evidence: str,
    timeout: float | None = None,
) -> Judged:
    version = use_gates(view, plan.chosen)
    fields = {"pull_request": plan.pull_request, "evidence": evidence, **plan.change._asdict()}
    body = Episode.checked(fields | with_verdict(results) | {"timeout": timeout})
    stored = body.model_dump(exclude={"timeout"})
    repeated = _same_report(view, version, stored) if evidence == "reported" else None
    written = (
        Written(repeated, False) if repeated else view.add(body, [Edge("environment", version)])
    )
    note_own(view, written.id)
    stored["gate_results"] = [Fields(result) for result in stored["gate_results"]]
    return Judged(written.id, written.created, env=version, **stored)


def _same_report(view: View, version: str, stored: dict[str, Any]) -> str | None:
    field = next(key for key in ("pull_request", "patch_hash", "candidate_tree") if stored[key])
    for each in view.facts.saying("episode", field, stored[field]):
        is_same = each.source("environment") == version and stored.items() <= each.body.items()
        if is_same and not is_retracted(view.facts, each.id):
            return each.id
    return None
