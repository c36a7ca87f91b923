"""Starting, resuming and ending runs."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any, Unpack

from rltrack.metrics.points import as_step
from rltrack.records.edges import Edge, about
from rltrack.records.notices import notify
from rltrack.records.record import kind_of, short
from rltrack.records.refusals import BadInput, Refusal
from rltrack.tracker.arms import unstarted_arm
from rltrack.tracker.checkpoints import use_checkpoint
from rltrack.tracker.labels import name_of
from rltrack.tracker.loaded_pins import loaded_before_edit, loaded_otherwise
from rltrack.tracker.pins import task_digests
from rltrack.tracker.receipts import differences, receipt_of
from rltrack.tracker.references import Reference, candidates, resolve
from rltrack.tracker.registration import mutated, use_version
from rltrack.tracker.results import Listing, Written
from rltrack.tracker.retractions import is_retracted
from rltrack.tracker.run_inputs import RunOptions as RunOptions
from rltrack.tracker.run_inputs import RunPlan as RunPlan
from rltrack.tracker.run_inputs import plan_run as plan_run
from rltrack.tracker.run_settings import environments_of, input_of, latest_receipt, settings_of
from rltrack.tracker.run_state import RunState, run_state
from rltrack.tracker.sealing import (
    Encoded,
    add_finish,
    has_finite_value,
    record_leftovers,
    recover,
    seal_run,
)
from rltrack.tracker.snapshots import UNKNOWN_CODE, pin_code
from rltrack.tracker.spools import owner_liveness, spooled_runs
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace, writes

_FIXED_FOR_A_RUN = ("algorithm", "config", "seed", "group")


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


def create_run(workspace: Workspace, name: str, **options: Unpack[RunOptions]) -> Started:
    """Start a run that no process owns, to be fed by `log_file` and ended by `finish_run`."""
    plan = plan_run(workspace, options)
    return workspace.write(lambda view: add_run(view, name, plan))


def add_run(view: View, name: str, plan: RunPlan, *, may_rename: bool = False) -> Started:
    from rltrack.records.models.runs import Receipt, Run

    if arm := unstarted_arm(view, name):
        plan = arm.plan(plan)
    if plan.env is None:
        raise BadInput(
            "missing_env", "a run needs an environment", "Give env= a name or a spec file."
        )
    absent = dict.fromkeys(Run.model_fields) | {"config": {}, "evidence": "reported"}
    body = Run.checked({**absent, **plan.fields, "name": name})
    if _is_taken(view, body.name):
        if not may_rename:
            raise Refusal(
                "name_taken",
                f"there is already a run named {body.name!r}",
                "Choose another name, or retract that run to free this one.",
            )
        body = body.model_copy(update={"name": _free_name(view, body.name[:240])})
        notify(f"the name {name!r} is taken, so this run is {body.name!r}")
    env = use_version(view, "env", plan.env, plan.outdated)
    if body.receipt and env not in candidates(view, body.receipt.environment_version, ["env"]):
        raise Refusal(
            "receipt_environment_mismatch",
            f"the receipt is for {body.receipt.environment_version}, the run is on {short(env)}",
            "Correct the receipt's environment_version, or --env.",
        )
    if body.receipt is None and (receipt := _captured_receipt(view, plan, env, body.seed)):
        body = body.model_copy(update={"receipt": Receipt.checked(receipt)})
    inputs = {role: use_checkpoint(view, weights) for role, weights in plan.weights.items()}
    if "base" in inputs:
        inputs.setdefault("policy", inputs["base"])
    edges = [Edge("trained_on", env), *(Edge(role, weights) for role, weights in inputs.items())]
    run = view.add(body, edges).id
    pin_code(view, run, 1, plan.code)
    if plan.code is not UNKNOWN_CODE:  # Or else it did not run in this checkout.
        _expose_to_checkouts_tasks(view, run, 1)
    if arm:
        arm.join(view, view.facts.get(run))
    return Started(run, True, body.name, env, 1)


def _expose_to_checkouts_tasks(view: View, run: str, attempt: int) -> None:
    """An equated version stands for the checkout's, whose tasks are what really gets trained on."""
    from rltrack.records.models.runs import Addendum

    used = environments_of(view.facts, run)
    for env in used:
        for other in sorted(set(view.checkout.equated(env)).difference(used)):
            if _tasks_of(view, other) != _tasks_of(view, env) and not view.checkout.drift(other):
                body = Addendum.checked(dict.fromkeys(Addendum.model_fields) | {"attempt": attempt})
                view.add_once(body, [about(run), Edge("trained_on", other, run)])


def _tasks_of(view: View, env: str) -> tuple[object, dict[str, str]]:
    body = view.facts.get(env).body
    return body["spec"]["task_suite"], task_digests(body)


def _captured_receipt(
    view: View, plan: RunPlan, env: str, seed: int | None
) -> dict[str, Any] | None:
    if plan.machine is None:
        return None
    return receipt_of(plan.machine, seed, env, view.facts.get(env).body["packages"])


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


def resume_run(workspace: Workspace, run: Reference, *, from_step: int | None = None) -> Started:
    """Open a further attempt that no process owns, to be fed by `log_file`."""
    plan = plan_run(workspace, {})
    return workspace.write(lambda view: add_resume(view, run, from_step, plan))


def add_resume(view: View, run: Reference, from_step: int | None, plan: RunPlan) -> Started:
    from rltrack.records.models.runs import Resume

    run_id = resolve(view, run, "run")
    recover(view, run_id, ("lost", "crashed"))  # A job requeued on another host.
    _require_no_fork(view, state := run_state(view.facts, run_id))
    record, name = state.run, name_of(view.facts, state.run.id)
    _require_no_owner(view, state)
    env = str(record.source("trained_on", "env"))
    for used in environments_of(view.facts, record.id):
        if view.checkout.state(used) not in ("current", "unverifiable"):
            raise mutated(view, used)  # One curve must not mix two rewards.
        if loaded := loaded_otherwise(view, view.facts.get(used), plan.outdated):
            raise loaded_before_edit(view.facts.get(used), loaded)
    settings = settings_of(view.facts, record.id)
    given = {key: plan.fields[key] for key in _FIXED_FOR_A_RUN if key in plan.fields}
    differing = [key for key, value in given.items() if value != settings[key]]
    if plan.env is not None:
        same = {
            each
            for used in environments_of(view.facts, record.id)
            for each in view.checkout.equated(used)
        }
        differing += [] if use_version(view, "env", plan.env) in same else ["env"]
    differing += [
        r
        for r, w in plan.weights.items()
        if use_checkpoint(view, w) != input_of(view.facts, record.id, r)
    ]
    if differing:
        raise Refusal(
            "resume_mismatch",
            f"{name} was started with another {', '.join(sorted(differing))}",
            "Resume it as it was, or start a new run with base= set to its checkpoint.",
            {"fields": sorted(differing)},
        )
    receipt = plan.fields.get("receipt") or _captured_receipt(view, plan, env, settings["seed"])
    step = None if from_step is None else as_step(from_step)
    body = Resume.checked(
        {"from_step": step, "receipt": receipt, "command": plan.fields.get("command")}
    )
    if body.receipt and (before := latest_receipt(view.facts, state)):
        now = body.receipt.model_dump() | {"environment_version": before["environment_version"]}
        if drifted := differences(before, now):
            notify(f"{name} resumes under another receipt: {'; '.join(map(str, drifted))}")
    view.add(body, [about(record.id), Edge("follows", state.last.id)])
    pin_code(view, record.id, state.attempt + 1, plan.code)
    _expose_to_checkouts_tasks(view, record.id, state.attempt + 1)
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
    view: View,
    state: RunState,
    status: str,
    reason: str | None,
    closing: set[str],
    exit_code: int | None = None,
    encoded: Encoded | None = None,
) -> Finished:
    run, name = state.run.id, name_of(view.facts, state.run.id)
    seal_run(view, run, closing, encoded)
    record_leftovers(view, run, state.attempt)
    if status == "finished" and not has_finite_value(view, run):
        raise Refusal(
            "run_has_no_metrics",
            f"{name} has logged no finite value",
            "Log its metrics first, or end it with `--status failed` or `--status stopped`.",
        )
    add_finish(view, state, status, reason, exit_code)
    return Finished(run, True, name, status)


def recover_runs(workspace: Workspace, run: Reference | None = None) -> Listing[Finished]:
    """Seal the metrics of runs whose process died, on any host, and record how they ended."""

    def operation(view: View) -> Listing[Finished]:
        ended = []
        spooled = spooled_runs(view.facts, view.spools)
        for lost in spooled if run is None else [resolve(view, run, "run")]:
            if recover(view, lost, ("lost", "crashed")):
                status = run_state(view.facts, lost).status
                ended.append(Finished(lost, True, name_of(view.facts, lost), status))
            elif run is not None:
                _require_no_owner(view, run_state(view.facts, lost))
        return Listing(ended)

    return workspace.write(operation, recover=False)  # Or it would find them already done.


def active_state(view: View, run: Reference) -> RunState:
    return require_active(view, run_state(view.facts, resolve(view, run, "run")))


def require_active(view: View, state: RunState) -> RunState:
    _require_no_fork(view, state)
    if state.status != "running":
        raise Refusal(
            "run_not_active",
            f"{name_of(view.facts, state.run.id)} has ended ({state.status})",
            "Start a new run, or continue this one with `rltrack run resume`.",
            {"id": state.run.id, "status": state.status},
        )
    return state


def _require_no_fork(view: View, state: RunState) -> None:
    if state.fork:
        raise Refusal(
            "run_conflicted",
            f"two clones each continued or ended {name_of(view.facts, state.run.id)}:"
            f" {', '.join(map(short, state.fork))}",
            "Retract all but one of those events.",
            {"ids": state.fork},
        )


def _require_no_owner(view: View, state: RunState) -> None:
    owner = owner_liveness(view.spools, state.run.id, state.attempt)
    if state.status == "running" and owner == "running":
        raise Refusal(
            "run_is_live",
            f"a live process is still recording {name_of(view.facts, state.run.id)}",
            "Let that process finish, or stop it.",
        )
