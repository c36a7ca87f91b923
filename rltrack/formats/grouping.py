"""Which logs are one run, so that a run saved in two formats is counted once."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

import numpy as np

from rltrack.formats.model import Notice
from rltrack.formats.parsed import Curve, CurveKey, Log
from rltrack.formats.sb3 import tag_workers

# Of two copies of a curve, the first one read is kept: event files hold only float32.
_READ_LATE = {"tensorboard": 1, "sb3-monitor": 2, "sb3-evaluations": 3}


def grouped(logs: list[Log]) -> list[Log]:
    tag_workers(logs)
    by_home: dict[Path, list[Log]] = defaultdict(list)
    merged: set[int] = set()
    for log in sorted(logs, key=_precedence):
        if log.label is not None:
            continue
        nearby = (run for home in (log.home, *log.home.parents) for run in by_home[home])
        if run := next((run for run in nearby if _belongs_to(run, log)), None):
            _absorb(run, log)
            merged.add(id(log))
        else:
            by_home[log.home].append(log)
    return [log for log in logs if id(log) not in merged]


def _precedence(log: Log) -> tuple[int, int, int]:
    points = sum(len(curve.steps) for curve in log.curves.values())
    return len(log.home.parts), _READ_LATE.get(log.format, 0), -points


def _belongs_to(run: Log, log: Log) -> bool:
    if run.stated_attempts is not None or log.stated_attempts is not None:
        return False
    same_home = run.home == log.home
    one_trainer = same_home and run.owns_home and log.owns_home
    other_syntax = run.files[0].suffix != log.files[0].suffix or run.format != log.format
    if run.format == log.format == "tensorboard":
        return False  # A folder below is a run of its own to TensorBoard.
    # Dreamer's scores.jsonl repeats a part of its metrics.jsonl.
    if not (one_trainer or other_syntax or (same_home and log.curves.keys() < run.curves.keys())):
        return False
    twins = _twins(run, log)
    agree = all(_same_values(run.curves[ours], log.curves[key]) for key, ours in twins.items())
    return agree and (one_trainer or bool(twins))


def _twins(run: Log, log: Log) -> dict[CurveKey, CurveKey]:
    """For each of the log's curves that the run has too, its key in the run."""
    twins = {}
    for key in log.curves:
        names = [key.metric]
        if log.format == "tensorboard":  # Ray and transformers rename what they send to it.
            names += [key.metric.removeprefix(prefix) for prefix in ("ray/tune/", "train/")]
            names += [key.metric.replace("eval/", "eval_", 1)]
        axes = dict.fromkeys([key.axis, next(iter(run.curves)).axis])
        candidates = (CurveKey(name, axis, key.tags) for name in names for axis in axes)
        if twin := next((candidate for candidate in candidates if candidate in run.curves), None):
            twins[key] = twin
    return twins


def _same_values(first: Curve, second: Curve) -> bool:
    """Whether the shorter curve's values are all in the longer, at the precision of float32.

    Steps are not compared: Ray counts iterations in its event files and timesteps in its tables.
    """
    with np.errstate(over="ignore"):
        columns = [np.array(c.values, np.float64).astype(np.float32) for c in (first, second)]
    shorter, longer = sorted((column[np.isfinite(column)] for column in columns), key=len)
    return bool(np.isin(shorter, longer).all())


def _absorb(run: Log, log: Log) -> None:
    twins = _twins(run, log)
    for key, curve in log.curves.items():
        if key not in twins or len(curve.steps) > len(run.curves[twins[key]].steps):
            run.curves[twins.get(key, key)] = curve
            run.interleaved = False
    run.notices = [*run.notices, *log.notices]
    if twins:
        cause = f"{len(twins)} metric(s) are also in {run.files[0]}, and were counted once"
        run.notices.append(Notice("duplicates_skipped", f"{log.files[0]}: {cause}"))
    run.files = [*run.files, *log.files]
    run.config = run.config or log.config
    run.environment_id = run.environment_id or log.environment_id
    run.owns_home = run.owns_home or log.owns_home
