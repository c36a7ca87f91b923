"""From a loop's spec to its record. What would doom it is refused before anything is spent."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from rltrack.records.edges import Edge
from rltrack.records.record import Record, kind_of, short
from rltrack.records.refusals import BadInput, Refusal
from rltrack.records.scrub import scrub, scrub_arguments
from rltrack.rules.budget import Budget, require_room
from rltrack.rules.overlap import overlap
from rltrack.tracker.ancestry import Ancestry, exposure_text, rulebook_of
from rltrack.tracker.budgets import PROMOTIONS
from rltrack.tracker.checkpoints import Weights, identify, weigh
from rltrack.tracker.consent import note_own
from rltrack.tracker.contamination import exposure_verdicts
from rltrack.tracker.documents import Document, load_document
from rltrack.tracker.generations import register_weighed
from rltrack.tracker.labels import label_of
from rltrack.tracker.registration import pin_or_name, use_version
from rltrack.tracker.reservations import compute_amounts, require_allowance
from rltrack.tracker.task_index import Suites
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace

JOB_PHASES = ("collect", "train", "evaluate")


def plan_loop(
    workspace: Workspace,
    spec: Document,
    overrides: Mapping[str, Any],
    restored: Callable[[Any], Any],
) -> tuple[str, Callable[[View, Budget], Record]]:
    """Hashes files, and gives the approval and the write to make at its home.

    `restored` is how the trainer gets a stored value.
    """
    from rltrack.records.models.loops import Loop

    fields = load_document(workspace, spec, "spec")
    fields |= {key: value for key, value in overrides.items() if value is not None}
    env, approval, confirmation = (fields.pop(k, None) for k in ("env", "approval", "confirmation"))
    for key, value in {"env": env, "approval": approval}.items():
        if not value:
            raise BadInput(f"missing_{key}", f"the loop's spec has no {key}", f"Add `{key}` to it.")
    if not isinstance(approval, str):
        raise BadInput("invalid_loop_approval", "`approval` is not text", "Give its name or id.")
    given = Loop.checked(fields).model_dump()
    hide = scrub if isinstance(given["trainer"], str) else scrub_arguments
    stored = {"config": scrub(given["config"]), "trainer": hide(given["trainer"])}
    for key in (key for key in stored if restored(stored[key]) != restored(given[key])):
        raise BadInput(
            "secret_in_loop",
            f"the loop's {key} holds a secret or a host's name, which cannot be stored",
            "Pass it to the trainer in an environment variable.",
        )
    body = Loop.checked(given | stored)
    pinned_env = pin_or_name(workspace, "env", _from_root(workspace, env))
    final = confirmation and pin_or_name(
        workspace, "benchmark", _from_root(workspace, confirmation)
    )
    base = _weigh_base(workspace, body.base) if body.base else None

    def operation(view: View, budget: Budget) -> Record:
        if any(kind_of(known) == "loop" for known in view.facts.named(body.name)):
            raise Refusal(
                "name_taken",
                f"there is already a loop named {body.name!r}",
                f"Carry it on, with the spec that it began with, by `rltrack loop resume"
                f" {shlex.quote(body.name)}`. Or give another --name.",
            )
        terms = rulebook_of(view.facts, budget.grant).terms
        require_room(budget, {PROMOTIONS: 1})
        for phase in JOB_PHASES:
            _require_affordable(budget, phase, allowance_of(given, phase, budget.limits))
        if terms["rule"] == "paired-t" and len(set(body.eval_seeds or ())) < 2:
            hint = "Give the loop `eval_seeds`."
            raise BadInput("missing_eval_seeds", "the rule `paired-t` needs 2 or more seeds", hint)
        version = use_version(view, "env", pinned_env)
        require_apart(view, terms["held_out"], version)
        cited = [version, budget.grant.id]
        if final:
            cited.append(use_version(view, "benchmark", final))
            require_untouched(view, cited[-1], terms, version)
        if base:
            cited += [identify(view, base), _root(view, f"{body.name}-0", base)]
        edges = [Edge("cites", each) for each in cited]
        note_own(view, loop := view.add(body, edges).id)
        return view.facts.get(loop)

    return approval, operation


def allowance_of(loop: Mapping[str, Any], phase: str, limits: Mapping[str, int]) -> dict[str, int]:
    """What one job reserves. Under a cap, only collecting is expected to take steps unasked."""
    allowed = loop["allowance"]["evaluate" if phase == "confirm" else phase]
    steps = allowed["env_steps"]
    if steps is None and phase != "collect" and "env_steps" in limits:
        steps = 0
    amounts = compute_amounts(
        env_steps=steps, wall_seconds=allowed["seconds"], disk_bytes=allowed["disk_bytes"]
    )
    if allowed["disk_bytes"] is None and phase not in ("collect", "train"):
        amounts |= {"disk_bytes": 0} if "disk_bytes" in limits else {}
    return amounts | {"gpu_ms": amounts["wall_ms"] * loop["gpus"]}


def _require_affordable(budget: Budget, phase: str, amounts: dict[str, int]) -> None:
    try:
        require_allowance(budget, amounts)
        require_room(budget, amounts)
    except Refusal as refusal:
        hint = (
            f"In the spec, bound allowance.{phase} by `seconds` (3600 unless given), `env_steps`"
            " or `disk_bytes`; or ask for more with `rltrack approval amend`."
        )
        raise type(refusal)(refusal.code, refusal.message, hint, refusal.details) from None


def require_apart(view: View, benchmark: str, subject: str) -> None:
    found = exposure_verdicts(view, benchmark, [subject])[subject]
    called = label_of(view.facts, subject)
    if found.verdict == "contaminated":
        raise Refusal(
            "contamination_refused",
            f"{called} cannot be used, since {exposure_text(view.facts, benchmark, found)}",
            "Give the environment and the benchmark different tasks or seeds.",
        )
    if found.verdict != "clean" and kind_of(subject) == "env":
        raise Refusal(
            "contamination_not_checked",
            f"{called} cannot be compared with {label_of(view.facts, benchmark)}:"
            f" {found.unchecked[0].reason}",
            "Give both task suites in one form, ids or text.",
        )


def require_untouched(view: View, benchmark: str, terms: Mapping[str, Any], subject: str) -> None:
    """A confirmation means something only where neither training nor selection has been."""
    facts, suites = view.facts, Suites(view.facts)
    record = facts.get(benchmark)
    causes = [] if record.body["spec"]["held_out"] else ["says `held_out: false`"]
    for version in view.checkout.equated(benchmark):
        citing = facts.holding_edges_from(version, "cites")
        causes += [f"selects under {a.body['name']}" for a in citing if a.kind == "approval"]
    for used in (terms["held_out"], terms["proxy"]):
        if overlap(suites.of(facts.get(used)), suites.of(record)).shared:
            causes.append(f"shares tasks with {label_of(facts, used)}")
    if causes:
        raise Refusal(
            "confirmation_not_fresh",
            f"{label_of(facts, benchmark)} ({short(benchmark)}) {causes[0]}",
            "Confirm on a held-out benchmark with tasks or seeds of its own.",
        )
    require_apart(view, benchmark, subject)


def _from_root(workspace: Workspace, given: Any) -> Any:
    """Like every path in a spec, that of a spec file starts at the repository's root."""
    if not isinstance(given, str | dict):
        raise BadInput("invalid_loop_spec", f"{given!r:.40} names no spec", "Give a name or file.")
    is_file = isinstance(given, str) and os.path.isfile(
        os.path.join(workspace.repository.root, given)
    )
    return os.path.join(workspace.repository.root, str(given)) if is_file else given


def _weigh_base(workspace: Workspace, path: str) -> Weights:
    weights = weigh(workspace, os.path.join(workspace.repository.root, path))
    if weights.sha256 is None:
        raise BadInput(
            "file_read_failed",
            f"the base {path} is no file or folder",
            "Give the path of weights, from the root. `rltrack loop status` shows an incumbent's.",
        )
    return weights._replace(given=path)


def _root(view: View, name: str, base: Weights) -> str:
    """The generation that has these weights and may be built on, or else a new root."""
    known = [g.id for g in view.facts.holding_edges_from(identify(view, base), "weights")]
    links = Ancestry(view, known).links
    usable = (generation for generation in known if links[generation].may_parent)
    return next(usable, None) or register_weighed(view.workspace, name, base).id
