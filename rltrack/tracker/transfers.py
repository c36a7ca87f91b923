"""Recording how a checkpoint did in the environment that it left and the one that it moved to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rltrack.metrics.points import as_step, plain_scalar
from rltrack.records.edges import Edge
from rltrack.records.models.transfers import Measurement, Transfer
from rltrack.records.record import kind_of, short
from rltrack.records.refusals import BadInput, Refusal
from rltrack.tracker.checkpoints import makers, weigh
from rltrack.tracker.documents import Document
from rltrack.tracker.evals import checkpoint_and_run
from rltrack.tracker.labels import label_of
from rltrack.tracker.loaded_code import outdated_modules
from rltrack.tracker.references import Reference
from rltrack.tracker.registration import pin_or_name, use_version
from rltrack.tracker.results import Written
from rltrack.tracker.retractions import is_retracted
from rltrack.tracker.transfer_gaps import Gap, gaps_of
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace


@dataclass
class Transferred(Written):
    checkpoint: str
    run: str | None
    step: int | None
    source: str
    target: str
    gaps: list[Gap]


def record_transfer(
    workspace: Workspace,
    name: str | None = None,
    *,
    checkpoint: Reference,
    source: Document,
    target: Document,
    measurements: Sequence[Mapping[str, Any]],
    run: Reference | None = None,
    step: int | None = None,
) -> Transferred:
    """Record measurements, each a `metric`, its `direction` and its `source` and `target` values.

    `run` and `step` are needed only where the checkpoint's own record does not say them.
    """
    measured, given_step = _checked(measurements), None if step is None else as_step(step)
    wanted = [pin_or_name(workspace, "env", each) for each in (source, target)]
    weights, outdated = weigh(workspace, checkpoint), outdated_modules(workspace.repository.root)

    def operation(view: View) -> Transferred:
        left, entered = (use_version(view, "env", each, outdated) for each in wanted)
        if entered in view.checkout.equated(left):
            raise Refusal(
                "degenerate_transfer",
                f"the source and the target are both {label_of(view.facts, left)}",
                "Register the target, such as the real robot, as an environment of its own.",
            )
        moved, maker = checkpoint_and_run(view, weights, run)
        at = _step(view, moved, maker, given_step)
        fields = {"name": name, "source": left, "target": entered, "step": at}
        body = Transfer.checked(fields | {"gaps": measured, "evidence": "reported"})
        _require_free(view, body.name)
        edges = [Edge("environment", left), Edge("environment", entered)]
        written = view.add(body, edges + [Edge("measured", end) for end in (moved, maker) if end])
        gaps = gaps_of(body.model_dump())
        return Transferred(written.id, True, moved, maker, at, left, entered, gaps)

    return workspace.write(operation)


def _checked(measurements: Sequence[Mapping[str, Any]]) -> list[Measurement]:
    hint = "Give each metric once: --maximize METRIC SOURCE TARGET, or --minimize."
    if not isinstance(measurements, list | tuple) or not all(
        isinstance(each, Mapping) for each in measurements
    ):
        raise BadInput("invalid_transfer_gaps", "measurements are a list of mappings", hint)
    found = []
    for number, each in enumerate(measurements, 1):
        try:
            fields = {key: plain_scalar(value) for key, value in each.items()}
            found.append(Measurement.checked(fields, f"measurement {number}"))
        except BadInput as error:
            code = error.code if error.code == "invalid_direction" else "invalid_transfer_gaps"
            raise BadInput(code, error.message, error.hint) from None
    if not found or len({each.metric for each in found}) < len(found):
        cause = "a metric is given twice" if found else "there is no measurement"
        raise Refusal("invalid_transfer_gaps", cause, hint)
    return found


def _step(view: View, checkpoint: str, run: str | None, given: int | None) -> int | None:
    """The series is ordered by it, so it must be known, and agree with what the run recorded."""
    called = label_of(view.facts, checkpoint)
    if run is None:
        if any(kind_of(maker) == "run" for maker in makers(view, checkpoint)):
            raise BadInput("missing_run", f"{called} has several makers", "Name one with --run.")
        return given
    saves = [
        save for save in view.facts.about(checkpoint, "save") if run in save.sources("produced")
    ]
    steps = {save.body["step"] for save in saves} - {None}
    known = sorted(steps or _steps_given_before(view, checkpoint, run))
    if given is None and len(known) != 1:
        cause = f"was saved at steps {known}" if known else "has no recorded step in this run"
        raise BadInput("missing_step", f"{called} {cause}", "Give its step with --step.")
    if given is not None and known and given not in known:
        raise Refusal(
            "checkpoint_step_mismatch",
            f"{called} is recorded at step {', '.join(map(str, known))}, not {given}",
            "Leave out --step, or check the checkpoint."
            + " If an earlier transfer gave the wrong step, retract it." * (not steps),
        )
    return known[0] if given is None else given


def _steps_given_before(view: View, checkpoint: str, run: str) -> set[int]:
    return {
        each.body["step"]
        for each in view.facts.holding_edges_from(checkpoint, "measured")
        if each.kind == "transfer"
        and each.source("measured", "run") == run
        and not is_retracted(view.facts, each.id)
    } - {None}


def _require_free(view: View, name: str | None) -> None:
    for holder in view.facts.named(name) if name else ():
        if kind_of(holder) == "transfer" and not is_retracted(view.facts, holder):
            raise Refusal(
                "name_taken",
                f"{short(holder)} is already called {name!r}",
                "Choose another name, or retract that transfer.",
            )
