"""Starting, resuming and ending runs."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict, Unpack

from rltrack.metrics.points import as_step, plain_scalar
from rltrack.records.edges import Edge, about
from rltrack.records.record import kind_of, short, spell_non_finite
from rltrack.records.refusals import BadInput, Refusal
from rltrack.records.scrub import scrub
from rltrack.tracker.checkpoints import Weights, use_checkpoint, weigh
from rltrack.tracker.documents import Document, load_document
from rltrack.tracker.labels import name_of
from rltrack.tracker.pins import Pinned
from rltrack.tracker.references import Reference, candidates, resolve
from rltrack.tracker.registration import mutated, pin_or_name, use_version
from rltrack.tracker.results import Listing, Written
from rltrack.tracker.retractions import is_retracted
from rltrack.tracker.run_state import RunState, run_state
from rltrack.tracker.sealing import add_finish, recover, seal_run
from rltrack.tracker.snapshots import Code, capture_code, pin_code
from rltrack.tracker.spools import owner_liveness, spooled_runs
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace, writes


class RunOptions(TypedDict, total=False):
    env: Document | None  # A name, an id, a spec file or a spec.
    algorithm: str | None
    config: Document | None
    seed: int | None
    group: str | None  # One configuration over several seeds.
    base: Reference | None  # The weights that it starts from.
    policy: Reference | None  # The weights that act; by default, the base.
    receipt: Document | None


class RunPlan(NamedTuple):
    """A run's inputs, read and hashed before the lock is taken."""

    env: Pinned | str | None
    weights: dict[str, Weights]
    fields: dict[str, Any]
    code: Code


@dataclass
class Started(Written):
    name: str
    env: str
    attempt: int


@dataclass
class Finished(Written):
    """`id` is the run's."""

    name: str
    status: str


def plan_run(workspace: Workspace, options: RunOptions) -> RunPlan:
    if unknown := options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    env = pin_or_name(workspace, "env", given.pop("env")) if "env" in given else None
    weights: dict[str, Weights] = {
        role: weigh(workspace, given.pop(role)) for role in ("base", "policy") if role in given
    }
    for role in given.keys() & {"config", "receipt"}:
        given[role] = scrub(spell_non_finite(load_document(workspace, given[role], role)))
    fields = {key: plain_scalar(value) for key, value in given.items()}
    return RunPlan(env, weights, fields, capture_code(workspace))


def create_run(workspace: Workspace, name: str, **options: Unpack[RunOptions]) -> Started:
    """Start a run that no process owns, to be fed by `log_file` and ended by `finish_run`."""
    plan = plan_run(workspace, options)
    return workspace.write(lambda view: add_run(view, name, plan))


def add_run(view: View, name: str, plan: RunPlan, *, may_rename: bool = False) -> Started:
    from rltrack.records.models.runs import Run

    if plan.env is None:
        raise BadInput(
            "missing_env", "a run needs an environment", "Give env= a name or a spec file."
        )
    absent = dict.fromkeys(("algorithm", "seed", "group", "receipt"))
    body = Run.checked({**absent, "config": {}, **plan.fields, "name": name})
    if _is_taken(view, body.name):
        if not may_rename:
            raise Refusal(
                "name_taken",
                f"there is already a run named {body.name!r}",
                "Choose another name, or retract that run to free this one.",
            )
        body = body.model_copy(update={"name": _free_name(view, body.name[:240])})
    env = use_version(view, "env", plan.env)
    if body.receipt and env not in candidates(view, body.receipt.environment_version, ["env"]):
        raise Refusal(
            "receipt_environment_mismatch",
            f"the receipt is for {body.receipt.environment_version}, the run is on {short(env)}",
            "Correct the receipt's environment_version, or --env.",
        )
    inputs = {role: use_checkpoint(view, weights) for role, weights in plan.weights.items()}
    if "base" in inputs:
        inputs.setdefault("policy", inputs["base"])
    edges = [Edge("trained_on", env), *(Edge(role, weights) for role, weights in inputs.items())]
    run = view.add(body, edges).id
    pin_code(view, run, 1, plan.code)
    return Started(run, True, body.name, env, 1)


def _is_taken(view: View, name: str) -> bool:
    namesakes = view.facts.named(name)
    return any(kind_of(run) == "run" and not is_retracted(view.facts, run) for run in namesakes)


def _free_name(view: View, name: str) -> str:
    """`name-2`, `name-3` and so on, found by bisection since a sweep may reuse one name a lot."""

    def is_free(number: int) -> bool:
        return not _is_taken(view, f"{name}-{number}")

    free = 2
    while not is_free(free):
        free *= 2
    return f"{name}-{bisect_left(range(free), True, lo=free // 2 + 1, key=is_free)}"


def add_resume(view: View, run: Reference, from_step: int | None, plan: RunPlan) -> Started:
    from rltrack.records.models.runs import Resume

    state = _usable_state(view, run)
    record, name = state.run, name_of(view.facts, state.run.id)
    _require_no_owner(view, state)
    env = str(record.source("trained_on", "env"))
    if view.checkout.state(env) not in ("current", "unverifiable"):
        raise mutated(view, env)  # One curve must not mix two rewards.
    differing = [key for key, value in plan.fields.items() if value != record.body[key]]
    if plan.env is not None and use_version(view, "env", plan.env) not in view.checkout.equated(
        env
    ):
        differing.append("env")
    differing += [r for r, w in plan.weights.items() if use_checkpoint(view, w) != record.source(r)]
    if differing:
        raise Refusal(
            "resume_mismatch",
            f"{name} was started with another {', '.join(sorted(differing))}",
            "Resume it as it was, or start a new run with base= set to its checkpoint.",
            {"fields": sorted(differing)},
        )
    body = Resume.checked({"from_step": None if from_step is None else as_step(from_step)})
    view.add(body, [about(record.id), Edge("follows", state.last.id)])
    pin_code(view, record.id, state.attempt + 1, plan.code)
    return Started(record.id, True, name, env, state.attempt + 1)


@writes
def finish_run(
    view: View, run: Reference, *, status: str = "finished", reason: str | None = None
) -> Finished:
    """End a run as `finished`, which needs a finite metric, or as `failed` or `stopped`."""
    state = active_state(view, run)
    _require_no_owner(view, state)
    return end_run(view, state, status, reason, set())


def end_run(
    view: View, state: RunState, status: str, reason: str | None, closing: set[str]
) -> Finished:
    run, name = state.run.id, name_of(view.facts, state.run.id)
    seal_run(view, run, closing)
    summaries = (s for segment in view.facts.segments(run) for s in segment.header.series.values())
    if status == "finished" and all(summary.min is None for summary in summaries):
        raise Refusal(
            "run_has_no_metrics",
            f"{name} has logged no finite value",
            "Log its metrics first, or end it with the status `failed`.",
        )
    add_finish(view, state, status, reason)
    return Finished(run, True, name, status)


@writes
def recover_runs(view: View, run: Reference | None = None) -> Listing[Finished]:
    """Seal the metrics of runs that are `lost` on another host, and record their crashes."""
    ended = []
    for lost in (
        spooled_runs(view.facts, view.spools) if run is None else [resolve(view, run, "run")]
    ):
        if recover(view, lost, ("lost", "crashed")):
            ended.append(Finished(lost, True, name_of(view.facts, lost), "crashed"))
    return Listing(ended)


def active_state(view: View, run: Reference) -> RunState:
    state = _usable_state(view, run)
    if state.status != "running":
        raise Refusal(
            "run_not_active",
            f"{name_of(view.facts, state.run.id)} has ended ({state.status})",
            "Start a new run, or continue this one with `rltrack.start_run(resume=...)`.",
            {"id": state.run.id, "status": state.status},
        )
    return state


def _usable_state(view: View, run: Reference) -> RunState:
    state = run_state(view.facts, resolve(view, run, "run"))
    if state.fork:
        raise Refusal(
            "run_conflicted",
            f"two clones each continued or ended {name_of(view.facts, state.run.id)}:"
            f" {', '.join(map(short, state.fork))}",
            "Retract all but one of those events.",
            {"ids": state.fork},
        )
    return state


def _require_no_owner(view: View, state: RunState) -> None:
    owner = owner_liveness(view.spools, state.run.id, state.attempt)
    if state.status == "running" and owner == "running":
        raise Refusal(
            "run_is_live",
            f"a live process is still recording {name_of(view.facts, state.run.id)}",
            "Let that process finish, or stop it.",
        )
