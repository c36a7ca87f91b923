"""Ranking the checkpoints that were scored on a benchmark."""

from __future__ import annotations

from dataclasses import dataclass

from rltrack.records.record import Record, kind_of, short
from rltrack.records.refusals import Refusal
from rltrack.rules.ranking import mean_score, passes, shared_ranks
from rltrack.rules.staleness import WORSENING, State, is_stale, stands
from rltrack.tracker.labels import label_of, labels
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.retractions import all_retracted
from rltrack.tracker.standing import Standing
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads


@dataclass
class Entry:
    """One checkpoint. `score` is the mean of all its attempts, so none can pick a lucky one."""

    rank: int | None
    checkpoint: str
    run: str | None
    score: float
    passed: bool | None
    attempts: int
    results: list[str]
    retracted: list[str]  # Its results that were withdrawn, and are not in the mean.
    environments: list[str]  # Empty for external weights, whose past we cannot know.
    state: State
    stale: bool
    path: list[str]  # From the cause of its state.


@dataclass
class Leaderboard:
    benchmark: str
    direction: str
    held_out: bool
    rows: list[Entry]
    unranked: list[Entry]  # Those that do not stand in this checkout.
    labels: dict[str, str]


@reads
def leaderboard(view: View, benchmark: Reference, *, env: Reference | None = None) -> Leaderboard:
    """Rank checkpoints by their mean score. Rows that do not stand here are listed apart.

    It refuses to rank across environment versions; `env` picks one.
    """
    version = resolve(view, benchmark, "benchmark")
    spec, alike = view.facts.get(version).body["spec"], view.checkout.equated(version)
    held = (r for each in alike for r in view.facts.holding_edges_from(each, "measured"))
    by_checkpoint: dict[str, list[Record]] = {}
    for result in held:
        if result.kind == "eval":
            by_checkpoint.setdefault(str(result.source("measured", "checkpoint")), []).append(
                result
            )
    standing = Standing(view, [*alike, *(r.id for rs in by_checkpoint.values() for r in rs)])
    retracted, trained_on = all_retracted(view.facts), _LastEnvironments(view, standing)
    entries = {}
    for checkpoint, results in by_checkpoint.items():
        if counted := [result for result in results if result.id not in retracted]:
            worst = max((r.id for r in counted), key=lambda i: _severity(standing.state(i)))
            score, state = mean_score([r.body["score"] for r in counted]), standing.state(worst)
            runs = sorted({run for result in counted for run in result.sources("measured", "run")})
            entries[checkpoint] = Entry(
                None,
                checkpoint,
                next(iter(runs), None),
                score,
                passes(score, spec["pass_criteria"]),
                len(counted),
                [result.id for result in counted],
                [result.id for result in results if result.id in retracted],
                trained_on.of(checkpoint),
                state,
                is_stale(state),
                standing.path(worst),
            )
    if env is not None:
        wanted = trained_on.representative(resolve(view, env, "env"))
        entries = {key: entry for key, entry in entries.items() if wanted in entry.environments}
    order = shared_ranks({key: entry.score for key, entry in entries.items()}, spec["direction"])
    scores = {key: entries[key].score for key in order if stands(entries[key].state)}
    _require_one_environment(view, [entries[key] for key in scores])
    for key, rank in shared_ranks(scores, spec["direction"]).items():
        entries[key].rank = rank
    named = {
        i for e in entries.values() for i in (e.checkpoint, e.run, *e.environments, *e.path) if i
    }
    return Leaderboard(
        version,
        spec["direction"],
        spec["held_out"],
        [entries[key] for key in scores],
        [entries[key] for key in order if key not in scores],
        labels(view.facts, {version, *named}),
    )


def _severity(state: State) -> int:
    return WORSENING.index(state) if state != "current" else -1


class _LastEnvironments:
    """The environments of the runs that made a checkpoint, or made what it derives from."""

    def __init__(self, view: View, standing: Standing) -> None:
        self._view, self._provenance = view, standing.provenance
        self._representatives: dict[str, str] = {}

    def representative(self, version: str) -> str:
        """Equated versions count as one, shown as the checkout's if it has one."""
        if version not in self._representatives:
            checkout = self._view.checkout
            best = min(checkout.equated(version), key=lambda each: bool(checkout.drift(each)))
            self._representatives[version] = best
        return self._representatives[version]

    def of(self, checkpoint: str) -> list[str]:
        found, seen, waiting = set[str](), {checkpoint}, [checkpoint]
        while waiting:
            inputs = self._provenance.inputs(waiting.pop())
            if environments := [each for each in inputs if kind_of(each) == "env"]:
                found.update(map(self.representative, environments))
            else:
                waiting += set(inputs) - seen
                seen.update(inputs)
        return sorted(found)


def _require_one_environment(view: View, rows: list[Entry]) -> None:
    if len({tuple(row.environments) for row in rows if row.environments}) > 1:
        spanned = sorted({version for row in rows for version in row.environments})
        listed = ", ".join(f"{label_of(view.facts, each)} ({short(each)})" for each in spanned)
        raise Refusal(
            "environment_version_mismatch",
            f"these checkpoints were trained on different environments: {listed}",
            f"Rank one at a time, as with `--env {short(spanned[0])}`.",
            {"environments": spanned},
        )
