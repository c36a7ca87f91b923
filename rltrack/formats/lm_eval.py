"""The results file of lm-evaluation-harness."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from blake3 import blake3

from rltrack.formats.json_text import parse_json
from rltrack.formats.numerals import as_step, parse_number
from rltrack.formats.source import Source

_SAMPLE_COUNTS = ("sample_len", "samples")


@dataclass(frozen=True)
class EvalMetric:
    key: str
    """As the file has it, such as `exact_match,strict-match`."""
    name: str
    filter: str | None
    value: float
    stderr: float | None
    direction: Literal["maximize", "minimize"] | None


@dataclass(frozen=True)
class EvalTask:
    name: str
    metrics: tuple[EvalMetric, ...]
    samples: int | None
    """How many were scored: fewer than `samples_available` under `--limit`."""
    samples_available: int | None
    version: str | None
    task_hash: str | None
    few_shot: int | None
    dataset: str | None
    split: str | None
    subtasks: tuple[str, ...]
    """Not empty for a group, whose scores pool those of these tasks."""


@dataclass(frozen=True)
class EvalModel:
    """Picked field by field, since the model's arguments can hold an access token."""

    name: str | None
    backend: str | None
    revision: str | None
    sha: str | None
    adapter: str | None


@dataclass(frozen=True)
class EvalResults:
    digest: str
    model: EvalModel
    tasks: tuple[EvalTask, ...]
    seed: int | None
    harness_version: str | None
    harness_commit: str | None
    chat_template_sha: str | None


def results_file(path: Path) -> Path:
    """In a folder, such as the harness's `--output_path`, the only results file."""
    if not path.is_dir():
        return path
    found = sorted(path.rglob("results*.json"))
    if len(found) == 1:
        return found[0]
    listed = ", ".join(str(each.relative_to(path)) for each in found[:5])
    raise Source(path).refusal(
        "ambiguous_results" if found else "invalid_format",
        f"it holds {len(found)} results files, such as {listed}" if found else "no results*.json",
        "Give the one file that holds this checkpoint's scores.",
    )


def read_eval_results(path: str | os.PathLike[str]) -> EvalResults:
    source = Source(Path(path))
    text = source.text()
    document, cut = parse_json(source, text)
    if cut:  # Sample counts and the model come last, and a score is no use without them.
        raise source.refusal("invalid_json", "the file is cut short", "Copy it again, whole.")
    tasks = (_task(document, name) for name in _members(_at(document, "results")))
    scored = tuple(task for task in tasks if task.metrics)
    if not scored:
        raise source.refusal(
            "invalid_format",
            "no task scores under `results`",
            "Give the results_*.json that lm-evaluation-harness writes to its --output_path.",
        )
    return EvalResults(
        digest=blake3(json.dumps(document, sort_keys=True).encode()).hexdigest(),
        model=_model(document),
        tasks=scored,
        seed=_count(document, "config", "random_seed"),
        harness_version=_text(document, "lm_eval_version"),
        harness_commit=_text(document, "git_hash"),
        chat_template_sha=_text(document, "chat_template_sha"),
    )


def _task(document: Any, name: str) -> EvalTask:
    scores, config = _members(_at(document, "results", name)), _at(document, "configs", name)
    directions = {
        _text(entry, "metric"): _at(entry, "higher_is_better")
        for entry in _elements(_at(config, "metric_list"))
    } | _members(_at(document, "higher_is_better", name))
    metrics = (_metric(key, scores, directions) for key in scores)
    counts = [_count(document, "n-samples", name, "effective")]
    counts += [_count(scores, key) for key in _SAMPLE_COUNTS]
    return EvalTask(
        name=name,
        metrics=tuple(metric for metric in metrics if metric),
        samples=next((count for count in counts if count is not None), None),
        samples_available=_count(document, "n-samples", name, "original"),
        version=_text(document, "versions", name),
        task_hash=_text(document, "task_hashes", name),
        few_shot=_count(document, "n-shot", name),
        dataset=_text(config, "dataset_path"),
        split=_text(config, "test_split") or _text(config, "validation_split"),
        subtasks=tuple(map(str, _elements(_at(document, "group_subtasks", name)))),
    )


def _metric(key: str, scores: dict[str, Any], directions: dict[Any, Any]) -> EvalMetric | None:
    name, comma, filter_name = key.partition(",")
    value = parse_number(scores[key])
    if value is None or name.endswith("_stderr") or key in ("alias", "name", *_SAMPLE_COUNTS):
        return None
    higher = directions.get(name)
    return EvalMetric(
        key=key,
        name=name,
        filter=filter_name or None,
        value=value,
        stderr=parse_number(scores.get(f"{name}_stderr{comma}{filter_name}")),
        direction="maximize" if higher is True else "minimize" if higher is False else None,
    )


def _model(document: Any) -> EvalModel:
    config = _at(document, "config")
    arguments = _at(config, "model_args")
    if isinstance(arguments, str):
        arguments = dict(pair.strip().partition("=")[::2] for pair in arguments.split(","))
    named = _text(arguments, "pretrained") or _text(arguments, "model")
    return EvalModel(
        name=named or _text(document, "model_name"),
        backend=_text(document, "model_source") or _text(config, "model"),
        revision=_text(config, "model_revision") or _text(arguments, "revision"),
        sha=_text(config, "model_sha"),
        adapter=_text(arguments, "peft"),
    )


def _members(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _elements(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _at(value: Any, *keys: str) -> Any:
    """The value under these keys, or None: each version of the harness writes other fields."""
    for key in keys:
        value = _members(value).get(key)
    return value


def _text(value: Any, *keys: str) -> str | None:
    found = _at(value, *keys)
    return str(found) if isinstance(found, str | int | float) and found not in ("", "N/A") else None


def _count(value: Any, *keys: str) -> int | None:
    return as_step(parse_number(_at(value, *keys)))
