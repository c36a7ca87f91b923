"""`stats paired` and `stats aggregate`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from rltrack.records.refusals import BadInput, Refusal
from rltrack.rules.aggregates import Aggregates, aggregates
from rltrack.rules.normalizing import normalized
from rltrack.rules.staleness import WORSENING, State, is_stale
from rltrack.rules.statistics import PairedBound, paired_lower_bound
from rltrack.tracker.comparable import environment_of, require_one_environment, some
from rltrack.tracker.documents import Document, load_document
from rltrack.tracker.groups import Group, load_groups
from rltrack.tracker.labels import label_of
from rltrack.tracker.readings import Question, Reading, read, sealed_curves
from rltrack.tracker.standing import Standing
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace, reads

TASK_TAG = "task"


@dataclass
class Basis:
    """What a statistic rests on."""

    metric: str
    window: int
    confidence: float
    state: State  # The worst of its runs'.
    stale: bool
    retracted: list[str]  # Runs of these groups that were withdrawn, and are left out.


@dataclass
class Pair:
    candidate: Reading
    incumbent: Reading
    gain: float


@dataclass
class Paired(Basis, PairedBound):
    """Gains are signed so that above 0 is better, whichever way the metric points."""

    improved: bool
    candidate: str
    incumbent: str
    step: int
    pairs: list[Pair]


@dataclass
class TaskScores:
    task: str
    group: str
    step: int
    runs: list[Reading]
    scores: list[float]  # The runs' values, normalised if that was asked for.


@dataclass
class Aggregated(Basis, Aggregates):
    tasks: list[TaskScores]
    normalized: bool
    target: float
    method: str
    resamples: int
    seed: int


@reads
def paired(
    view: View,
    candidate: str,
    incumbent: str,
    metric: str,
    *,
    step: int | None = None,
    window: int = 1,
    tags: Mapping[str, str] | None = None,
    minimize: bool = False,
    confidence: float = 0.95,
    ignore: Iterable[str] = (),
) -> Paired:
    """Whether one group beats another, seed by seed: the one-sided Student-t lower bound."""
    ours, theirs = groups = load_groups(view, [candidate, incumbent], _listed(ignore))
    if ours.name == theirs.name:
        raise Refusal("incumbent_is_candidate", f"{ours.name} is on both sides", "Give two groups.")
    members, question = ours.members + theirs.members, Question(metric, tags or {}, step, window)
    require_one_environment(view, [m.run for m in members], "Train both groups on one version.")
    _require_same_seeds(ours, theirs)
    basis = _basis(view, groups, question, confidence)
    at, readings = read(members, [sealed_curves(view, m, question) for m in members], question)
    pairs = [
        Pair(a, b, b.value - a.value if minimize else a.value - b.value)
        for a, b in zip(readings[: len(ours.members)], readings[len(ours.members) :], strict=True)
    ]
    bound = paired_lower_bound([pair.gain for pair in pairs], confidence)
    return Paired(
        **vars(bound),
        **vars(basis),
        improved=bound.lower_bound > 0,
        candidate=ours.name,
        incumbent=theirs.name,
        step=at,
        pairs=pairs,
    )


def _require_same_seeds(ours: Group, theirs: Group) -> None:
    if unseeded := [member for member in ours.members + theirs.members if member.seed is None]:
        raise Refusal(
            "seed_unrecorded",
            f"{unseeded[0].name} has no seed, so it cannot be paired",
            "Start runs with --seed. `rltrack stats aggregate` needs no seeds.",
            {"runs": [member.run.id for member in unseeded]},
        )
    a, b = ([member.seed for member in group.members] for group in (ours, theirs))
    if a != b:
        lacking = {
            theirs.name: [s for s in a if s not in b],
            ours.name: [s for s in b if s not in a],
        }
        raise Refusal(
            "unmatched_seeds",
            "; ".join(
                f"{name} lacks seed {some(seeds)}" for name, seeds in lacking.items() if seeds
            ),
            "Run both groups on the same seeds.",
            {"missing": lacking},
        )


def aggregate(
    workspace: Workspace,
    groups: str | Iterable[str],
    metric: str,
    *,
    normalize: Document | None = None,
    step: int | None = None,
    window: int = 1,
    tags: Mapping[str, str] | None = None,
    target: float = 1.0,
    confidence: float = 0.95,
    resamples: int = 10_000,
    seed: int = 0,
    ignore: Iterable[str] = (),
) -> Aggregated:
    """IQM, mean, median and optimality gap. Each group is a task, or each of its `task` tags is."""
    wanted, patterns = _listed(groups), _listed(ignore)
    if not wanted:
        raise BadInput("empty_group", "there is no group", "Give one group for each task.")
    question = Question(metric, tags or {}, step, window)
    scales = None if normalize is None else load_document(workspace, normalize, "normalization")

    def gather(view: View) -> tuple[Basis, list[TaskScores]]:
        found = load_groups(view, wanted, patterns)
        _require_one_agent(view, found)
        tasks = [task for group in found for task in _tasks(view, group, question, scales)]
        return _basis(view, found, question, confidence), sorted(
            tasks, key=lambda t: (t.task, t.group)
        )

    basis, tasks = workspace.read(gather)
    _require_equal_samples(tasks)
    scores = [task.scores for task in tasks]
    found = aggregates(scores, target=target, confidence=confidence, resamples=resamples, seed=seed)
    return Aggregated(
        **vars(found),
        **vars(basis),
        tasks=tasks,
        normalized=scales is not None,
        target=target,
        method="stratified percentile bootstrap",
        resamples=resamples,
        seed=seed,
    )


def _require_one_agent(view: View, groups: list[Group]) -> None:
    """The groups are one algorithm on several environments, perhaps tuned to each."""
    first_on: dict[str, Group] = {}
    for group in groups:
        run = group.members[0].run
        first = first_on.setdefault(view.facts.get(environment_of(view, run)).body["name"], group)
        if first is not group:
            hint = "Aggregate each of those groups by itself."
            require_one_environment(view, [first.members[0].run, run], hint)
            raise Refusal(
                "duplicate_task",
                f"{first.name} and {group.name} ran on one environment, so they are one task",
                f"{hint} `rltrack stats paired` compares them.",
                {"groups": [first.name, group.name]},
            )
    algorithms = {group.name: group.members[0].run.body["algorithm"] for group in groups}
    if len(set(algorithms.values())) > 1:
        raise Refusal(
            "algorithm_mismatch",
            "the groups ran different algorithms: "
            f"{some(f'{a} in {g}' for g, a in algorithms.items())}",
            "Aggregate one algorithm at a time.",
            {"algorithms": algorithms},
        )


def _tasks(
    view: View, group: Group, question: Question, scales: dict[str, Any] | None
) -> list[TaskScores]:
    curves = [sealed_curves(view, member, question) for member in group.members]
    env = environment_of(view, group.members[0].run)
    env_names = [view.facts.get(env).body["name"], label_of(view.facts, env), group.name]
    tasks = []
    for tag in sorted({dict(key.tags).get(TASK_TAG, "") for each in curves for key in each}):
        own = [
            {k: v for k, v in each.items() if dict(k.tags).get(TASK_TAG, "") == tag}
            for each in curves
        ]
        for member, each in zip(group.members, own, strict=True):
            if not each:
                raise Refusal(
                    "series_mismatch",
                    f"{member.name} lacks {question.metric} for the task {tag or env_names[0]}",
                    "Log every task in every run, or pick one with --tag task=NAME.",
                )
        step, runs = read(group.members, own, question)
        names, values = [tag] if tag else env_names, [run.value for run in runs]
        scores = values if scales is None else normalized(values, scales, names)
        tasks.append(TaskScores(names[0], group.name, step, runs, scores))
    return tasks


def _require_equal_samples(tasks: list[TaskScores]) -> None:
    counts = {task.group: len(task.runs) for task in tasks}
    if single := [group for group, count in counts.items() if count < 2]:
        raise Refusal(
            "insufficient_samples",
            f"an interval needs at least 2 seeds, and {single[0]} has 1",
            "Run more seeds in that group.",
            {"runs": counts},
        )
    if len(set(counts.values())) > 1:
        raise Refusal(
            "unequal_seed_counts",
            f"tasks would weigh unequally: {some(f'{g} has {n} seeds' for g, n in counts.items())}",
            "Run the same number of seeds on every task.",
            {"runs": counts},
        )


def _basis(view: View, groups: list[Group], question: Question, confidence: float) -> Basis:
    runs = [member.run.id for group in groups for member in group.members]
    states = set(map(Standing(view, runs).state, runs))
    state: State = next((each for each in reversed(WORSENING) if each in states), "current")
    retracted = [run for group in groups for run in group.retracted]
    return Basis(question.metric, question.window, confidence, state, is_stale(state), retracted)


def _listed(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
