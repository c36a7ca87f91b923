"""The one number that each run gives a statistic, from the segments that its finish lists."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from rltrack.metrics.agreement import agreed
from rltrack.metrics.curves import Piece, by_series, without_abandoned
from rltrack.metrics.points import SeriesKey, as_step
from rltrack.records.record import short
from rltrack.records.refusals import BadInput, Refusal
from rltrack.tracker.comparable import no_such_metric, require_one_axis, series_name, some
from rltrack.tracker.comparison import Curves
from rltrack.tracker.groups import Member
from rltrack.tracker.pieces import sealed_pieces
from rltrack.tracker.run_state import run_state
from rltrack.tracker.view import View


class Question(NamedTuple):
    """A metric's mean over the `window` steps that end at `step`, which defaults to the last."""

    metric: str
    tags: Mapping[str, str]
    step: int | None
    window: int


@dataclass
class Reading:
    id: str
    name: str
    seed: int | None
    value: float


def sealed_curves(view: View, member: Member, question: Question) -> Curves:
    """The series that the question could mean. One with just the tags asked for wins."""
    state = run_state(view.facts, member.run.id)
    has_ended = state.last.kind == "finish" and not state.fork
    # A run that broke off has no final value, but what it logged by a given step is evidence.
    if state.status != "finished" and not (has_ended and question.step is not None):
        raise Refusal(
            "run_not_finished",
            f"{member.name} is {state.status}, and leaving a seed out would bias the result",
            "Finish or resume it, or retract it." + " Or give --step." * has_ended,
            {"id": member.run.id, "status": state.status},
        )
    listed = set(state.last.body["segments"])
    segments = [segment for segment in view.facts.segments(member.run.id) if segment.id in listed]
    if lost := listed - {segment.id for segment in segments}:
        raise Refusal(
            "provenance_unreadable",
            f"the finish of {member.name} lists {short(min(lost))}, which the store lacks",
            "Fetch the store from a clone that has it.",
            {"missing": min(lost)},
        )
    pieces = list(sealed_pieces(view.facts, segments))
    asked = set(question.tags.items())
    matching = [p for p in pieces if p.key.metric == question.metric and asked <= set(p.key.tags)]
    if not (curves := by_series(without_abandoned(matching, state.resumes))):
        wanted = series_name(question.metric, question.tags)
        raise no_such_metric(member.name, wanted, (piece.key for piece in pieces))
    return {key: parts for key, parts in curves.items() if set(key.tags) == asked} or curves


def read(
    members: list[Member], curves: list[Curves], question: Question
) -> tuple[int, list[Reading]]:
    """The step, which is the same for all, and each run's value there."""
    if question.window < 1:
        raise BadInput("invalid_window", "the window is below 1", "Give it in steps, from 1.")
    keys: list[SeriesKey] = []
    for member, each in zip(members, curves, strict=True):
        if len(each) > 1:
            spelled = (f"{series_name(k.metric, dict(k.tags))} by {k.axis}" for k in each)
            raise BadInput(
                "ambiguous_reference",
                f"{member.name} has several such series: {some(spelled)}",
                "Pick one with --tag KEY=VALUE.",
                {"series": [key.as_json() for key in each]},
            )
        keys += each
    require_one_axis(
        question.metric, {m.name: [k.axis] for m, k in zip(members, keys, strict=True)}
    )
    if len(set(keys)) > 1:
        spelled = (series_name(key.metric, dict(key.tags)) for key in sorted(set(keys)))
        raise Refusal(
            "series_mismatch",
            f"the runs logged it under different tags: {some(spelled)}",
            "Log it under the same tags in every run.",
        )
    series = [each[keys[0]] for each in curves]
    last = max(piece.summary.last_step for pieces in series for piece in pieces)
    step = last if question.step is None else as_step(question.step)
    steps = range(step - question.window + 1, step + 1)
    return step, [
        Reading(member.run.id, member.name, member.seed, _value(member, pieces, steps))
        for member, pieces in zip(members, series, strict=True)
    ]


def _value(member: Member, pieces: list[Piece], steps: range) -> float:
    near = (
        p for p in pieces if p.summary.last_step >= steps[0] and p.summary.first_step <= steps[-1]
    )
    values, conflicts = agreed(near)
    key, details = pieces[0].key, {"id": member.run.id, "step": steps[-1]}
    if disputed := [step for step in conflicts if step in steps]:
        raise Refusal(
            "conflicting_values",
            f"the writers of {member.name} disagree on {key.metric} at {key.axis} {min(disputed)}",
            f"See them with `rltrack run metrics {short(member.run.id)} --format csv`, and use"
            " another --step.",
            details | {"step": min(disputed)},
        )
    found = {step: value for step, value in values.items() if step in steps}
    if not found:
        span = f"{max(steps[0], 0)} to " * (steps[0] < steps[-1]) + str(steps[-1])
        raise Refusal(
            "step_mismatch",
            f"{member.name} has no {key.metric} at {key.axis} {span};"
            f" its last is at {max(piece.summary.last_step for piece in pieces)}",
            "Give a --step that every run logged, or average over the last steps with --window.",
            details,
        )
    if diverged := [step for step, value in found.items() if not math.isfinite(value)]:
        raise Refusal(
            "non_finite_value",
            f"{key.metric} of {member.name} is {found[diverged[0]]} at {key.axis} {diverged[0]}",
            "A run that diverged has no score. Use another --step, or report the divergence.",
            details | {"step": diverged[0]},
        )
    return math.fsum(value / len(found) for value in found.values())
