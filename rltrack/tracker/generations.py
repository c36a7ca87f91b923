"""Registering generations."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rltrack.records.edges import Edge, carrying
from rltrack.records.record import kind_of, short, spell_non_finite
from rltrack.records.refusals import BadInput, Refusal
from rltrack.records.scrub import scrub
from rltrack.tracker.ancestry import Ancestry, Link
from rltrack.tracker.checkpoints import Weights, identify, save, use_checkpoint, weigh
from rltrack.tracker.documents import Document, load_document
from rltrack.tracker.labels import label_of, labels
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.results import Written
from rltrack.tracker.retractions import is_retracted
from rltrack.tracker.run_settings import environments_of, input_of
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace


@dataclass
class GenerationRegistered(Written):
    name: str
    checkpoint: str
    parent: str | None
    collection_runs: list[str]


def register_generation(
    workspace: Workspace,
    name: str,
    *,
    checkpoint: Reference,
    parent: Reference | None = None,
    collection_runs: Iterable[Reference] = (),
    env: Reference | None = None,
    config: Document | None = None,
) -> GenerationRegistered:
    """Record a root, or a candidate that learnt from data which its parent's weights collected.

    Its environments are those of its collection runs; `env` only checks that.
    """
    given = (
        [collection_runs]
        if isinstance(collection_runs, str | os.PathLike)
        else list(collection_runs)
    )
    _require_shape(parent, given, env)
    settings = {} if config is None else load_document(workspace, config, "config")
    weights = weigh(workspace, checkpoint)
    return register_weighed(workspace, name, weights, parent, given, env, settings)


def register_weighed(
    workspace: Workspace,
    name: str,
    weights: Weights,
    parent: Reference | None = None,
    given: Sequence[Reference] = (),
    env: Reference | None = None,
    config: dict[str, Any] | None = None,
) -> GenerationRegistered:
    """For weights that are hashed already. `given` are the collection runs."""
    from rltrack.records.models.generations import Generation

    body = Generation.checked({"name": name, "config": scrub(spell_non_finite(config or {}))})

    def operation(view: View) -> GenerationRegistered:
        own = identify(view, weights)
        above = None if parent is None else resolve(view, parent, "generation")
        runs = sorted({resolve(view, run, "run") for run in given})
        edges = [Edge("weights", own), Edge("parent", above) if above else Edge("base", own)]
        edges += [Edge("collected", run) for run in runs]
        if known := _same_generation(view, body.name, body.config, edges):
            return GenerationRegistered(known, False, body.name, own, above, runs)
        if above is None:
            _require_promoted_origin(view, weights)
        else:
            _require_lineage(view, above, runs, own, env)
        written = view.add(body, edges)
        if above is not None:
            save(view, weights, [Edge("produced", written.id)])
        return GenerationRegistered(written.id, True, body.name, own, above, runs)

    return workspace.write(operation)


def _require_shape(
    parent: Reference | None, runs: Sequence[Reference], env: Reference | None
) -> None:
    if any(not os.fspath(run).strip() for run in runs):
        raise BadInput("empty_collection_run", "a collection run is blank", "Give a run's name.")
    if parent is None and (runs or env):
        raise BadInput(
            "missing_parent",
            "a root has no collection runs, and so no environment",
            "Give --parent: the generation whose weights collected the data.",
        )
    if parent is not None and not runs:
        raise BadInput(
            "missing_collection_run",
            "a generation with a parent needs the runs that collected its data",
            "Give --collection-run for each run that had the parent's weights as its --policy.",
        )


def _same_generation(view: View, name: str, config: object, edges: list[Edge]) -> str | None:
    for known in view.facts.named(name):
        if kind_of(known) == "generation" and not is_retracted(view.facts, known):
            record = view.facts.get(known)
            if record.body["config"] == config and {e[:2] for e in record.edges} == {
                e[:2] for e in edges
            }:
                return known
            raise Refusal(
                "name_taken",
                f"there is already a generation named {name!r}",
                "Choose another name.",
                {"id": known},
            )
    return None


def _require_promoted_origin(view: View, weights: Weights) -> None:
    """Otherwise a rejected candidate could be called a root, and built on without a promotion."""
    checkpoint = use_checkpoint(view, weights)
    upstream = view.facts.reachable([checkpoint], carrying("staleness"), "upstream")
    makers = sorted(i for i in upstream if kind_of(i) == "generation")
    ancestry = Ancestry(view, makers, also=[checkpoint])
    vouched = {link.checkpoint for link in ancestry.links.values() if link.may_parent}
    for link in ancestry.links.values():
        if link.checkpoint not in vouched:
            require_may_parent(ancestry, link, f"{weights.given} comes from")
    _require_unretracted(view, ancestry, [checkpoint])


def _require_lineage(
    view: View, parent: str, runs: list[str], checkpoint: str, env: Reference | None
) -> None:
    inputs = [*runs, *filter(view.facts.has, [checkpoint])]
    ancestry = Ancestry(view, [parent], also=inputs)
    link, name = ancestry.links[parent], ancestry.name(parent)
    require_may_parent(ancestry, link, "the parent is")
    if link.state == "elsewhere":
        raise Refusal(
            "parent_elsewhere",
            f"{name} rests on {label_of(view.facts, link.path[0])} ({short(link.path[0])}), which"
            " only another branch or clone has had",
            "Merge that branch, or register this generation there.",
            {"path": link.path},
        )
    _require_unretracted(view, ancestry, inputs)
    declared = None if env is None else view.checkout.equated(resolve(view, env, "env"))
    for run in runs:
        policy, actual = input_of(view.facts, run, "policy"), environments_of(view.facts, run)
        called = labels(view.facts, filter(None, (run, policy, link.checkpoint, *actual)))
        if policy != link.checkpoint:
            acted = f"had {called[policy]} as its policy" if policy else "names no --policy"
            raise Refusal(
                "run_policy_mismatch",
                f"{called[run]} {acted}, but the data must be collected by the parent's weights,"
                f" {name}'s {called[link.checkpoint]}",
                f"Collect with `rltrack run start NAME --policy {short(link.checkpoint)}`.",
                {"run": run, "policy": policy, "expected": link.checkpoint},
            )
        for other in (each for each in actual if declared and each not in declared):
            raise Refusal(
                "run_environment_mismatch",
                f"{called[run]} ran on {called[other]} ({short(other)}), not on {env}",
                "Correct --env or --collection-run.",
                {"run": run, "env": other},
            )


def require_may_parent(ancestry: Ancestry, link: Link, role: str) -> None:
    generation, name = link.record.id, ancestry.name(link.record.id)
    if link.fault:
        raise Refusal(
            "parent_void",
            f"{role} {name}, which is void: {link.fault.message}",
            f"Build on the last generation that stands in `rltrack lineage {short(generation)}`.",
            {"id": generation, "cause": link.fault.code, "path": link.fault.path},
        )
    if not link.may_parent:
        raise Refusal(
            "parent_not_promoted",
            f"{role} {name}, which has not been promoted",
            f"Run `rltrack generation promote {short(generation)}` first.",
            {"id": generation},
        )


def _require_unretracted(view: View, ancestry: Ancestry, inputs: list[str]) -> None:
    for each in inputs:
        if ancestry.standing.state(each) == "retracted":
            raise retracted(view, ancestry.standing.path(each))


def retracted(view: View, path: list[str]) -> Refusal:
    called = labels(view.facts, (path[0], path[-1]))
    through = (
        f"{called[path[-1]]} rests on {called[path[0]]}, which" if path[1:] else called[path[0]]
    )
    return Refusal(
        "record_retracted",
        f"{through} was retracted",
        f"Train anew without it, or run `rltrack reinstate {short(path[0])}` if it was sound.",
        {"path": path},
    )
