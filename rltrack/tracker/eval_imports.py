"""Importing the scores in lm-evaluation-harness results."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rltrack.formats.lm_eval import (
    EvalMetric,
    EvalResults,
    EvalTask,
    read_eval_results,
    results_file,
)
from rltrack.formats.source import listed
from rltrack.records.edges import about
from rltrack.records.models.evals import EvalResult
from rltrack.records.models.imports import EvalImport
from rltrack.records.notices import notify
from rltrack.records.record import Record, short
from rltrack.records.refusals import BadInput, Refusal
from rltrack.records.scrub import scrub
from rltrack.rules.ranking import passes
from rltrack.tracker.checkpoints import Weights, identify, weigh
from rltrack.tracker.documents import Document
from rltrack.tracker.evals import Evaluated, add_eval
from rltrack.tracker.files import WorktreeFiles
from rltrack.tracker.pins import Pinned
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.registration import pin_document, pin_or_name
from rltrack.tracker.reported import ReportedView, stored_path
from rltrack.tracker.results import Listing
from rltrack.tracker.retractions import is_retracted
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace

Score = tuple[EvalTask, EvalMetric]


@dataclass
class ScoreRow(Evaluated):
    """`name` is the benchmark's."""

    name: str
    task: str
    metric: str
    standard_error: float | None
    samples: int | None
    reported: dict[str, str]
    retracted: bool


@dataclass
class ImportedScores(Listing[ScoreRow]):
    """`id` is the first row's, and `created` says whether any score is new."""

    id: str = ""
    created: bool = False


def import_evals(
    workspace: Workspace,
    path: Reference,
    *,
    checkpoint: Reference,
    benchmark: Document | None = None,
    task: str | None = None,
    metric: str | None = None,
    run: Reference | None = None,
) -> ImportedScores:
    """Record the scores in a results file: all of them, or none. A repeat adds nothing.

    Each goes to a benchmark made from its task, or the one that fits goes to `benchmark`.
    """
    file = results_file(Path(workspace.locate(path)))
    results, weights = read_eval_results(file), weigh(workspace, checkpoint)
    scores = _asked_for(results, task, metric)
    place = stored_path(WorktreeFiles(workspace.repository), file)
    targets: list[tuple[Pinned | str, list[Score]]]
    if benchmark is None:
        specs = [(_benchmark_for(results, *score), score) for score in _rankable(scores)]
        targets = [(pin_document(workspace, "benchmark", spec), [score]) for spec, score in specs]
    else:
        targets = [(pin_or_name(workspace, "benchmark", benchmark), scores)]

    def operation(view: View) -> list[ScoreRow]:
        earlier = defaultdict(list)
        for record in view.facts.of_kind("eval_import"):
            if record.body["digest"] == results.digest:
                earlier[record.body["task"], record.body["metric"]].append(record)
        rows = []
        for wanted, offered in targets:
            spec = _spec_of(view, wanted)
            score = _fitting(offered, spec)
            _require_same_part(results, score[0], spec)
            source = _source(results, score, place)
            known = _known(view, earlier[source.task, source.metric], spec["name"], weights)
            if known is None:
                fields = {"score": float(score[1].value), "samples": score[0].samples or None}
                origin = {"seed": results.seed, "evidence": "reported", "command": None}
                body = EvalResult.checked(fields | origin)
                own = ReportedView(view, results.digest, None)
                result = add_eval(own, body, wanted, weights, run).id
                view.add(source, [about(result)])
            rows.append(_row(view, known or result, source, is_new=known is None))
        return rows

    rows = workspace.write(operation)
    return ImportedScores(rows, None, rows[0].id, any(row.created for row in rows))


def _asked_for(results: EvalResults, task: str | None, metric: str | None) -> list[Score]:
    every = [(each, score) for each in results.tasks for score in each.metrics]
    found = [(t, m) for t, m in every if task in (None, t.name) and metric in (None, m.key, m.name)]
    if not found:
        raise _which("unknown_score", "the file has no such score", every)
    return found


def _rankable(scores: list[Score]) -> list[Score]:
    def is_rankable(metric: EvalMetric) -> bool:
        return bool(metric.direction) and math.isfinite(metric.value)

    kept = [(task, metric) for task, metric in scores if is_rankable(metric)]
    if left_out := [
        f"{task.name} {metric.key}" for task, metric in scores if not is_rankable(metric)
    ]:
        cause = f"not finite, or not said to be better high or low: {listed(left_out)}"
        hint = "Give --benchmark, with a spec that has the direction."
        if not kept:
            raise BadInput("invalid_direction", cause, hint)
        notify(f"left out, as {cause}. {hint}")
    return kept


def _benchmark_for(results: EvalResults, task: EvalTask, metric: EvalMetric) -> dict[str, Any]:
    """Scores under other shots, or on a part of the questions, must not share a ranking."""
    scored = metric.key.removesuffix(",none")
    version = [
        task.version or "1",
        f"{_shots(task)}shot" if any(task.shots) else None,
        _part_asked(results, task),
    ]
    return {
        "name": task.name if len(task.metrics) == 1 else f"{task.name}/{scored}",
        "version": "-".join(filter(None, version)),
        "task_suite": [task.name, *task.subtasks],
        "scoring_function": scored,
        "direction": metric.direction,
    }


def _shots(task: EvalTask) -> str:
    return "+".join(map(str, task.shots))


def _part_asked(results: EvalResults, task: EvalTask) -> str | None:
    if task.samples_available is None:  # Before 0.4.3, the harness wrote no counts.
        return f"limit{results.limit:g}" if results.limit else None
    if task.samples == task.samples_available:
        return None
    return f"first{task.samples}" if results.limit else f"picked{task.samples}"


def _spec_of(view: View, wanted: Pinned | str) -> dict[str, Any]:
    if isinstance(wanted, Pinned):
        return wanted.body.spec.model_dump()
    return dict(view.facts.get(resolve(view, wanted, "benchmark")).body["spec"])


def _fitting(scores: list[Score], spec: dict[str, Any]) -> Score:
    """The one score that the options, or else the benchmark's tasks and function, single out."""
    names, function = [spec["name"], *spec["task_suite"]], spec["scoring_function"]
    scores = [(t, m) for t, m in scores if t.name in names] or scores
    pooled = {subtask for task, _ in scores for subtask in task.subtasks}
    scores = [(t, m) for t, m in scores if t.name not in pooled] or scores
    scores = [(t, m) for t, m in scores if function in (m.key, m.name)] or scores
    if len(scores) > 1:
        raise _which("ambiguous_score", f"which score is for {spec['name']}?", scores)
    ((task, metric),) = scores
    if metric.direction not in (None, spec["direction"]):
        raise BadInput(
            "invalid_direction",
            f"the file says to {metric.direction} {metric.key}, and {spec['name']} the opposite",
            "Choose another --metric, or correct the benchmark's `direction`.",
        )
    return task, metric


def _require_same_part(results: EvalResults, task: EvalTask, spec: dict[str, Any]) -> None:
    """A trial on a few questions must not count as a score on all of them."""
    if (part := _part_asked(results, task)) and part not in spec["version"].split("-"):
        raise Refusal(
            "partial_score",
            f"the harness was asked for only a part of {task.name} ({part})",
            f"Leave out --benchmark, so that the part gets a board of its own. If {spec['name']}"
            f" is just that part, end its version with -{part}.",
            {"task": task.name, "part": part},
        )


def _which(code: str, cause: str, scores: list[Score]) -> BadInput:
    tasks = list(dict.fromkeys(task.name for task, _ in scores))
    metrics = list(dict.fromkeys(metric.key for _, metric in scores))
    hint = f"Give --task one of {listed(tasks)}, and --metric one of {listed(metrics)}."
    return BadInput(code, cause, hint, {"tasks": tasks, "metrics": metrics})


def _source(results: EvalResults, score: Score, place: str) -> EvalImport:
    task, metric = score
    said = {f"model_{key}": value for key, value in asdict(results.model).items()}
    said |= {key: getattr(task, key) for key in ("task_hash", "dataset", "split")}
    said |= {"few_shot": _shots(task)}
    said |= {"task_version": task.version, "samples_available": task.samples_available}
    said |= {key: getattr(results, key) for key in ("harness_version", "harness_commit")}
    said |= {"chat_template_sha": results.chat_template_sha}
    is_known = metric.stderr is not None and math.isfinite(metric.stderr)
    return EvalImport.checked(
        {
            "digest": results.digest,
            "format": "lm-eval",
            "file": place,
            "task": task.name,
            "metric": metric.key,
            "standard_error": float(metric.stderr or 0) if is_known else None,
            "reported": {k: scrub(str(v)) for k, v in said.items() if v is not None},
        }
    )


def _known(view: View, earlier: list[Record], benchmark: str, weights: Weights) -> str | None:
    """The result that this score already is, on any version of the benchmark."""
    checkpoint, others = identify(view, weights), []
    for record in earlier:
        result = view.facts.get(record.subject)
        if result.source("measured", "checkpoint") != checkpoint:
            others += [] if is_retracted(view.facts, result.id) else [result.id]
        elif _benchmark_of(view, result).body["name"] == benchmark:
            return result.id
    if others:
        raise Refusal(
            "import_conflict",
            f"these scores were already imported for other weights, as {short(others[0])}",
            "Check --checkpoint. If the earlier import was wrong, retract it first.",
            {"ids": others},
        )
    return None


def _benchmark_of(view: View, result: Record) -> Record:
    return view.facts.get(str(result.source("measured", "benchmark")))


def _row(view: View, result_id: str, source: EvalImport, *, is_new: bool) -> ScoreRow:
    result = view.facts.get(result_id)
    benchmark, score = _benchmark_of(view, result), result.body["score"]
    return ScoreRow(
        id=result_id,
        created=is_new,
        checkpoint=str(result.source("measured", "checkpoint")),
        benchmark=benchmark.id,
        run=result.source("measured", "run"),
        score=score,
        passed=passes(score, benchmark.body["spec"]["pass_criteria"]),
        name=benchmark.body["name"],
        task=source.task,
        metric=source.metric,
        standard_error=source.standard_error,
        samples=result.body["samples"],
        reported=source.reported,
        retracted=is_retracted(view.facts, result_id),
    )
