"""Reading and hashing what a run is given, before the lock is taken."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from rltrack.metrics.points import plain_scalar
from rltrack.records.record import spell_non_finite
from rltrack.records.refusals import BadInput
from rltrack.records.scrub import scrub
from rltrack.tracker.checkpoints import Weights, weigh
from rltrack.tracker.documents import Document, load_document
from rltrack.tracker.loaded_code import Outdated, outdated_modules
from rltrack.tracker.pins import Pinned
from rltrack.tracker.receipts import Machine
from rltrack.tracker.references import Reference
from rltrack.tracker.registration import pin_document, pin_or_name
from rltrack.tracker.snapshots import UNKNOWN_CODE, Code, capture_code
from rltrack.tracker.workspace import Workspace

if TYPE_CHECKING:
    from rltrack.tracker.simulators.capture import Captured


class RunOptions(TypedDict, total=False):
    env: Any  # A name, an id, a spec file, a spec, or a Gymnasium or Stable-Baselines3 object.
    algorithm: str | None
    config: Any  # A mapping, a file, a dataclass, a namespace, or a pydantic or OmegaConf object.
    seed: int | None
    group: str | None  # One configuration over several seeds.
    base: Reference | None  # The weights that it starts from.
    policy: Reference | None  # The weights that act; by default, the base.
    receipt: Document | None  # In place of the captured one.
    reset_seeds: Sequence[int] | None  # All that its environments are reset with.


class RunPlan(NamedTuple):
    env: Pinned | str | None
    weights: dict[str, Weights]
    fields: dict[str, Any]  # Of the run's record.
    code: Code
    machine: Machine | None = None  # Known only where rltrack runs it, or is inside it.
    outdated: Outdated | None = None  # Known only from inside it.


def given_options(options: RunOptions) -> dict[str, Any]:
    if unknown := options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    if "seed" in given:
        given["seed"] = plain_scalar(given["seed"])
    if isinstance(given.get("reset_seeds"), Iterable):
        given["reset_seeds"] = [plain_scalar(seed) for seed in given["reset_seeds"]] or None
    return given


def plan_run(workspace: Workspace, options: RunOptions, *, own_code: bool = True) -> RunPlan:
    """Without `own_code`, the run came from elsewhere and this checkout says nothing of it."""
    given = given_options(options)
    captured, env = capture_if_live(given, workspace.repository.root), given.pop("env", None)
    if env is not None:
        env = pin_captured(workspace, captured) if captured else pin_or_name(workspace, "env", env)
    weights: dict[str, Weights] = {
        role: weigh(workspace, given.pop(role)) for role in ("base", "policy") if role in given
    }
    for role in given.keys() & {"config", "receipt"}:
        given[role] = stored_form(load_document(workspace, given[role], role))
    given = {key: plain_scalar(value) for key, value in given.items()}
    import_module("rltrack.records.models.runs")  # Slow, so not while others wait for the lock.
    return RunPlan(env, weights, given, capture_code(workspace) if own_code else UNKNOWN_CODE)


def measured(plan: RunPlan, machine: Machine, command: dict[str, Any] | None = None) -> RunPlan:
    fields = plan.fields | {"evidence": "measured", "command": command}
    return plan._replace(fields=fields, machine=machine)


def in_this_process(workspace: Workspace, plan: RunPlan) -> RunPlan:
    """A loop over seeds, or a notebook, goes on running a module after its file is edited."""
    outdated, code = outdated_modules(workspace.repository.root), plan.code
    if outdated and code.edits:
        code = Code(code.edits.as_loaded(workspace.store.objects, outdated))
    return plan._replace(outdated=outdated, code=code)


def stored_form(document: dict[str, Any]) -> Any:
    return scrub(spell_non_finite(document))


def capture_if_live(given: dict[str, Any], root: str) -> Captured | None:
    """Describe `env` if it is an object, and fill in `reset_seeds` from it."""
    env = given.get("env")
    if env is None or isinstance(env, str | os.PathLike | Mapping):
        return None
    from rltrack.tracker.simulators.capture import capture, is_simulator

    if not is_simulator(env):
        raise BadInput(
            "invalid_env",
            f"env= is a {type(env).__name__}",
            "Give a name, a spec, a spec file, or a Gymnasium or Stable-Baselines3 environment.",
        )
    captured = capture(env, root)
    if seeds := _reset_seeds(captured.seeds, given.get("seed")):
        given.setdefault("reset_seeds", seeds)
    return captured


def _reset_seeds(seen: list[int | None], seed: Any) -> list[int] | None:
    """Both libraries seed copy `i` with `seed + i`. A seed that was seen counts as well."""
    if type(seed) is not int and None in seen:
        return None
    expected = [seed + index for index in range(len(seen))] if type(seed) is int else []
    return list(dict.fromkeys([*(each for each in seen if each is not None), *expected]))


def pin_captured(workspace: Workspace, captured: Captured) -> Pinned:
    """A file that git does not track may be a log that the environment writes."""
    sources = list(captured.spec["sources"])
    if named := [f":(literal){path}" for path in captured.named_files]:
        tracked = os.fsdecode(workspace.repository.git("ls-files", "-z", "--", *named).stdout)
        sources += tracked.split("\0")[:-1]
    spec = captured.spec | {"sources": sources}
    return pin_document(workspace, "env", spec, captured.package_pins.get)
