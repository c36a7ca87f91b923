"""The results file of lm-evaluation-harness."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from blake3 import blake3

from rltrack.formats.json_text import is_json_lines, parse_json
from rltrack.formats.numerals import as_step, parse_number
from rltrack.formats.source import Source
from rltrack.metrics.points import Number

MAX_GROUP_MEMBERS = 200_000
_SAMPLE_COUNTS = ("sample_len", "samples")
_UNSCORED = "bypass"  # Under --predict_only, this metric stands in for the others, and is 999.
# `--output_path NAME.json` gives NAME_<time>.json.
_RESULTS_NAME = re.compile(r"results.*|.*_\d{4}-\d\d-\d\dT[-.\d]+", re.DOTALL)
_WHICH_FILE = "Give the results_*.json that lm-evaluation-harness writes to its --output_path."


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
    shots: tuple[int, ...]
    """Several, for a group whose tasks differ."""
    dataset: str | None
    split: str | None
    subtasks: tuple[str, ...]
    """Every task and group under a group, at any depth. Its scores pool theirs."""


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
    limit: Number | None
    """`--limit`: how many of each task's first questions were asked or, below 1, what share."""
    seed: int | None
    harness_version: str | None
    harness_commit: str | None
    chat_template_sha: str | None


def results_file(path: Path) -> Path:
    """In a folder, such as the harness's `--output_path`, the only results file."""
    if not path.is_dir():
        return path
    found = sorted(each for each in path.rglob("*.json") if _RESULTS_NAME.fullmatch(each.stem))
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
    if is_json_lines(text):
        raise source.refusal("invalid_format", "it holds samples, not scores", _WHICH_FILE)
    document, cut = parse_json(source, text)
    if cut:  # Sample counts and the model come last, and a score is no use without them.
        raise source.refusal("invalid_json", "the file is cut short", "Copy it again, whole.")
    tasks = (_task(document, *entry) for entry in _subtasks(source, document).items())
    scored = tuple(task for task in tasks if task.metrics)
    if not scored:
        hint = f"{_WHICH_FILE} With --predict_only, it scores nothing."
        raise source.refusal("invalid_format", "no task scores under `results`", hint)
    return EvalResults(
        digest=blake3(json.dumps(document, sort_keys=True).encode()).hexdigest(),
        model=_model(document),
        tasks=scored,
        limit=parse_number(_at(document, "config", "limit")),
        seed=_count(document, "config", "random_seed"),
        harness_version=_text(document, "lm_eval_version"),
        harness_commit=_text(document, "git_hash"),
        chat_template_sha=_text(document, "chat_template_sha"),
    )


def _subtasks(source: Source, document: Any) -> dict[str, list[str]]:
    """For each entry of `results`. The file lists only a group's direct members."""
    found, room = {}, MAX_GROUP_MEMBERS
    for name in _members(_at(document, "results")):
        seen, waiting = {name}, [name]
        while waiting:
            members = _elements(_at(document, "group_subtasks", waiting.pop()))
            if (room := room - len(members)) < 0:
                raise source.too_large(f"its groups have more than {MAX_GROUP_MEMBERS:,} members")
            waiting += (new := set(map(str, members)) - seen)
            seen |= new
        found[name] = sorted(seen - {name})
    return found


def _task(document: Any, name: str, subtasks: list[str]) -> EvalTask:
    scores, config = _members(_at(document, "results", name)), _at(document, "configs", name)
    # What the file says of a group itself is missing or wrong, in a way that varies by version.
    leaves = [each for each in subtasks if not _at(document, "group_subtasks", each)] or [name]
    directions = _directions(document, leaves)
    metrics = (_metric(key, scores, directions) for key in scores)
    counts = [_total(document, leaves, "effective")]
    counts += [_count(scores, key) for key in _SAMPLE_COUNTS]
    return EvalTask(
        name=name,
        metrics=tuple(metric for metric in metrics if metric),
        samples=next((count for count in counts if count is not None), None),
        samples_available=_total(document, leaves, "original"),
        version=_text(document, "versions", name),
        task_hash=_text(document, "task_hashes", name),
        shots=tuple(sorted({_count(document, "n-shot", leaf) or 0 for leaf in leaves})),
        dataset=_text(config, "dataset_path"),
        split=_text(config, "test_split") or _text(config, "validation_split"),
        subtasks=tuple(subtasks),
    )


def _total(document: Any, tasks: list[str], key: str) -> int | None:
    counts = [_count(document, "n-samples", task, key) for task in tasks]
    return None if None in counts else sum(filter(None, counts))


def _directions(document: Any, tasks: list[str]) -> dict[Any, Any]:
    """Whether higher is better, for each metric on which the tasks agree."""
    agreed: dict[Any, Any] = {}
    for task in tasks:
        listed = _elements(_at(document, "configs", task, "metric_list"))
        own = {_text(entry, "metric"): _at(entry, "higher_is_better") for entry in listed}
        for metric, higher in (own | _members(_at(document, "higher_is_better", task))).items():
            agreed[metric] = higher if agreed.get(metric, higher) == higher else None
    return agreed


def _metric(key: str, scores: dict[str, Any], directions: dict[Any, Any]) -> EvalMetric | None:
    name, comma, filter_name = key.partition(",")
    value = parse_number(scores[key])
    is_score = key not in ("alias", "name", *_SAMPLE_COUNTS) and not name.endswith("_stderr")
    if value is None or not is_score or name == _UNSCORED:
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
    # The file's `model_name` is the adapter's if there is one, and random if nothing is named.
    names = (_text(arguments, key) for key in ("pretrained", "model", "path", "engine"))
    return EvalModel(
        name=next(filter(None, names), None),
        backend=_text(document, "model_source") or _text(config, "model"),
        revision=_text(config, "model_revision") or _text(arguments, "revision"),
        sha=_text(config, "model_sha"),
        adapter=_text(arguments, "peft") or _text(arguments, "delta"),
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
