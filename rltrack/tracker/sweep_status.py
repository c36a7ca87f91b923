"""Where a sweep's arms stand, and which of them won."""

from __future__ import annotations

import hashlib
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

from rltrack.records.record import Record
from rltrack.records.refusals import Refusal
from rltrack.records.search_space import by_configuration, planned_arms
from rltrack.rules.ranking import mean_score
from rltrack.rules.selection import Rule, best_configurations, unequal_budgets
from rltrack.rules.staleness import State, stands
from rltrack.tracker.labels import name_of
from rltrack.tracker.local import remember
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.replacements import Replacements
from rltrack.tracker.results import Fields
from rltrack.tracker.spools import owner_liveness, spooled_runs
from rltrack.tracker.standing import causes, marks, marks_among
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads

MIXED_ENVIRONMENTS = "the arms' numbers may not mean the same"


@dataclass(slots=True)
class ArmRow:
    """`id` is its run's, and None until it starts. `value` is the metric's at `step`, its last."""

    arm: int
    name: str
    config: dict[str, Any]
    seed: int | None
    id: str | None = None
    status: str = "planned"
    attempt: int = 0
    step: int | None = None
    value: float | None = None


@dataclass
class SweepStatus:
    id: str
    name: str
    state: State
    selection_rule: str
    counts: Fields  # Of the arms with each status.
    rows: list[ArmRow]
    winner: str | None = None
    undecided: str | None = None  # Why there is no winner.
    leader: str | None = None  # The best run so far, which is no verdict.
    value: float | None = None  # The leader's configuration's, as a mean over its seeds.
    tied: tuple[str, ...] = ()  # The best run of each configuration that equals it.
    replaced_by: str | None = None  # The name of the sweep that a refresh planned in its place.


class Arms:
    """The rows of a sweep, on the index's word."""

    def __init__(self, view: View, sweep: Record) -> None:
        self.rule = Rule.parse(sweep.body["selection_rule"])
        self.rows = [ArmRow(*arm[:4]) for arm in planned_arms(sweep.body)]
        self.runs: dict[int, list[dict[str, Any]]] = {}  # Two clones may each have run one arm.
        numbers = {
            joined.subject: joined.body["number"]
            for joined in view.facts.holding_edges_from(sweep.id, "arm")
            if joined.kind == "arm" and joined.body["number"] <= len(self.rows)
        }
        self.marked = marks_among(view, causes(view), [sweep.id, *numbers])
        spooled = set(spooled_runs(view.facts, view.spools))
        for run in view.facts.summaries_of(numbers):
            if number := numbers.get(run["id"]):
                if self.marked.get(run["id"]) == "retracted":
                    run["status"] = "retracted"
                elif run["id"] in spooled and run["status"] == "running":
                    run["status"] = (
                        owner_liveness(view.spools, run["id"], run["attempt"]) or "running"
                    )
                self.runs.setdefault(number, []).append(run)
        has_repeats = any(len(runs) > 1 for runs in self.runs.values())
        replaced = Replacements(view, marks(view)).successors if has_repeats else {}
        for number, runs in self.runs.items():
            if len(runs) > 1:
                self.runs[number] = runs = self._counting(runs, replaced)
            self._fill(self.rows[number - 1], runs)

    def _counting(self, runs: list[dict[str, Any]], replaced: dict[str, str]) -> list[Any]:
        def rank(run: dict[str, Any]) -> tuple[bool, ...]:
            status = run["status"]
            return status != "retracted", run["id"] not in replaced, status == "finished"

        best = max(map(rank, runs))
        return sorted((run for run in runs if rank(run) == best), key=lambda run: run["id"])

    def _fill(self, row: ArmRow, runs: list[dict[str, Any]]) -> None:
        row.id, row.status, row.attempt = runs[0]["id"], runs[0]["status"], runs[0]["attempt"]
        if summary := runs[0]["metrics"].get(self.rule.metric):
            row.step, row.value = summary[2], float(summary[4])


@reads
def sweep_status(view: View, sweep: Reference) -> SweepStatus:
    """List a sweep's arms. It has a winner once all have finished, at an equal budget."""
    record = view.facts.get(resolve(view, sweep, "sweep"))
    arms = Arms(view, record)
    status = SweepStatus(
        record.id,
        name_of(view.facts, record.id),
        arms.marked.get(record.id, "current"),
        record.body["selection_rule"],
        Fields(Counter(row.status for row in arms.rows)),
        arms.rows,
    )
    if status.state == "stale":
        status.replaced_by = successor_name(view, record.id)
    if arms.rule.metric is None:
        status.undecided = "its rule is `none`"
    elif fallen := _fallen(status, arms):
        status.undecided = fallen
    else:
        status.undecided = _unfinished(status) or _measure(view, record, arms)
        _rank(status, record, arms.rule)
        if status.leader is None:
            status.undecided = status.undecided or "no configuration has a finite value"
        status.winner = None if status.undecided else status.leader
    return status


def successor_name(view: View, sweep: str) -> str | None:
    heir = Replacements(view, marks(view)).successors.get(sweep)
    return name_of(view.facts, heir) if heir else None


def _fallen(status: SweepStatus, arms: Arms) -> str | None:
    if not stands(status.state):
        return f"the sweep is {status.state}"
    for number, runs in arms.runs.items() if arms.marked else ():
        for run in runs:
            state = arms.marked.get(run["id"], "current")
            if not stands(state) and state != "retracted":
                return f"{arms.rows[number - 1].name} is {state}"
    return None


def _unfinished(status: SweepStatus) -> str | None:
    left = {word: n for word, n in status.counts.items() if word not in ("finished", "retracted")}
    spelled = ", ".join(f"{number:,} {word}" for word, number in sorted(left.items()))
    return f"not every arm has finished ({spelled})" if left else None


def _measure(view: View, sweep: Record, arms: Arms) -> str | None:
    """Put the values that a verdict may use into the rows, or say why there are none."""
    finished = [row for row in arms.rows if row.status == "finished"]
    runs = [run for row in finished for run in arms.runs[row.arm]]
    view.facts.require_readable([sweep.id, *(run["id"] for run in runs)])
    seen = [
        (run["id"], run["attempt"], run.get("other_env_ids"), run["metrics"].get(arms.rule.metric))
        for run in runs
    ]
    stamp = hashlib.sha256(repr(seen).encode()).hexdigest()
    try:
        finals, unlike = remember(
            view.repository,
            f"measures {sweep.id}",
            stamp,
            lambda: _finals(view, sweep, arms, finished),
        )
    except Refusal as refusal:
        return refusal.message
    for row, (step, value) in zip(finished, finals, strict=True):
        row.step, row.value = step, value
    if len(unlike) > 1 and (mismatch := _mismatch(view, unlike)):
        return mismatch
    return unequal_budgets(finished, sweep.body["step_tolerance"]) if finished else None


def _mismatch(view: View, runs: list[str]) -> str | None:
    """In a sweep over a reward's bonus, the largest bonus would win whatever it taught."""
    from rltrack.tracker.comparable import require_one_environment

    try:
        require_one_environment(view, map(view.facts.get, runs), "")
    except Refusal as refusal:
        return f"{MIXED_ENVIRONMENTS}: {refusal.message}"
    return None


def _finals(
    view: View, sweep: Record, arms: Arms, rows: list[ArmRow]
) -> tuple[list[tuple[int, float]], list[str]]:
    """Each row's last step and value, and one run for each set of environments.

    An arm that was run twice counts by its mean, so that running it again picks no luck.
    """
    from rltrack.tracker.arms import require_arm
    from rltrack.tracker.comparable import require_one_axis
    from rltrack.tracker.groups import Member
    from rltrack.tracker.readings import Question, read, sealed_curves
    from rltrack.tracker.run_settings import environments_of, settings_of

    question, planned = Question(str(arms.rule.metric), {}, None, 1), list(planned_arms(sweep.body))
    finals, axes, unlike = [], {}, dict[frozenset[str], str]()
    for row in rows:
        runs = (view.facts.get(run["id"]) for run in arms.runs[row.arm])
        members = [Member(run, row.name, row.seed) for run in runs]
        curves = []
        for member in members:
            with view.facts.focused_on(member.run, "addendum", "resume", "finish"):
                said = settings_of(view.facts, member.run.id)
                given = {key: said[key] for key in ("config", "seed") if said[key] is not None}
                env = str(member.run.source("trained_on", "env"))
                require_arm(view, sweep, planned[row.arm - 1], given, env)
                environments = frozenset(environments_of(view.facts, member.run.id))
                unlike.setdefault(environments, member.run.id)
                curves.append(sealed_curves(view, member, question))
        axes[row.name] = [key.axis for key in curves[0]]
        try:
            step, readings = read(members, curves, question)
            finals.append((step, mean_score([each.value for each in readings])))
        except Refusal as refusal:
            if refusal.code != "non_finite_value":  # An arm that diverged has had its turn.
                raise
            finals.append((refusal.details["step"], math.nan))
    require_one_axis(question.metric, axes)
    return finals, list(unlike.values())


def _rank(status: SweepStatus, sweep: Record, rule: Rule) -> None:
    seeds, positions = by_configuration(sweep.body)
    rows = [status.rows[at] for at in positions]
    value, firsts = best_configurations(rows, seeds, rule)

    def order(row: ArmRow) -> tuple[float, str]:
        return -rule.sign * (row.value or 0), str(row.id)

    best = sorted(str(min(rows[at : at + seeds], key=order).id) for at in firsts)
    if best:
        status.leader, status.value, status.tied = best[0], value, tuple(best[1:])
