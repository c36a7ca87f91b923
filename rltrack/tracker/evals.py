"""Recording scores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from rltrack.metrics.points import plain_scalar
from rltrack.records.edges import Edge
from rltrack.records.notices import notify
from rltrack.records.record import kind_of
from rltrack.records.refusals import BadInput, Refusal
from rltrack.rules.ranking import passes
from rltrack.tracker.checkpoints import Weights, identify, makers, save, use_checkpoint, weigh
from rltrack.tracker.documents import Document
from rltrack.tracker.labels import label_of, labels
from rltrack.tracker.loaded_code import Outdated, outdated_modules
from rltrack.tracker.pins import Pinned
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.registration import pin_or_name, use_version
from rltrack.tracker.results import Written
from rltrack.tracker.run_settings import input_of
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace

if TYPE_CHECKING:
    from rltrack.records.models.evals import EvalResult


@dataclass
class Evaluated(Written):
    checkpoint: str
    benchmark: str
    run: str | None
    score: float
    passed: bool | None


def record_eval(
    workspace: Workspace,
    *,
    benchmark: Document,
    checkpoint: Reference,
    score: float,
    run: Reference | None = None,
    seed: int | None = None,
    samples: int | None = None,
) -> Evaluated:
    """Record one score. `run` is needed only to say which run made an unknown checkpoint."""
    from rltrack.records.models.evals import EvalResult

    given = {
        "score": score,
        "seed": seed,
        "samples": samples,
        "evidence": "reported",
        "command": None,
    }
    body = EvalResult.checked({key: plain_scalar(value) for key, value in given.items()})
    wanted, weights = pin_or_name(workspace, "benchmark", benchmark), weigh(workspace, checkpoint)
    outdated = outdated_modules(workspace.repository.root)
    return workspace.write(lambda view: add_eval(view, body, wanted, weights, run, outdated))


def add_eval(
    view: View,
    body: EvalResult,
    wanted: Pinned | str,
    weights: Weights,
    run: Reference | None,
    outdated: Outdated | None = None,
) -> Evaluated:
    version = use_version(view, "benchmark", wanted, outdated)
    spec = view.facts.get(version).body["spec"]
    if spec["bounds"] and not spec["bounds"][0] <= body.score <= spec["bounds"][1]:
        raise BadInput(
            "invalid_eval_result_score",
            f"the score {body.score} is outside {spec['name']}'s bounds, {spec['bounds']}",
            "Check its unit, or correct the benchmark's `bounds`.",
        )
    scored, maker = checkpoint_and_run(view, weights, run)
    inputs = [Edge("measured", end) for end in (version, scored, maker) if end]
    written = view.add(body, inputs)
    passed = passes(body.score, spec["pass_criteria"])
    return Evaluated(written.id, True, scored, version, maker, body.score, passed)


def checkpoint_and_run(
    view: View, weights: Weights, run: Reference | None
) -> tuple[str, str | None]:
    checkpoint = identify(view, weights)
    known = makers(view, checkpoint)
    if run is None:
        if not view.facts.has(checkpoint):
            use_checkpoint(view, weights)
            notify(f"no run made {weights.given}, so it is external")
        return checkpoint, known[0] if [kind_of(maker) for maker in known] == ["run"] else None
    maker = resolve(view, run, "run")
    inputs = [input_of(view.facts, maker, role) for role in ("base", "policy")]
    if not known and checkpoint not in inputs:
        save(view, weights, [Edge("produced", maker)])
    elif maker not in known and checkpoint not in inputs:
        called = label_of(view.facts, maker)
        raise Refusal(
            "checkpoint_run_mismatch",
            f"{weights.given} came from {', '.join(sorted(labels(view.facts, known).values()))},"
            f" not from {called}",
            "Leave out --run. If that run made the same bytes, record so with `run checkpoint`.",
            {"checkpoint": checkpoint, "made_by": known},
        )
    return checkpoint, maker
