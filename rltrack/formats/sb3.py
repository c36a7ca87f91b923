"""Stable-Baselines3's `monitor.csv` and `evaluations.npz`, which have no plain step column."""

from __future__ import annotations

import re
import zipfile
import zlib
from collections import Counter, defaultdict
from tokenize import TokenError
from typing import Any

import numpy as np

from rltrack.formats.numerals import as_step, clock_ms
from rltrack.formats.parsed import CurveKey, Log
from rltrack.formats.source import MAX_FILE_BYTES, Source
from rltrack.formats.table import Table

MONITOR = "sb3-monitor"
# Patterns, not JSON: a spreadsheet splits the first line into cells and doubles its quotes.
_ENVIRONMENT = re.compile(r'env_id"*:\s*"+([^"]+)')
_START = re.compile(r't_start"*:\s*(\d+\.?\d*)')
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError),  # From the archive.
    *(ValueError, SyntaxError, TokenError, MemoryError, OverflowError),  # From an array's header.
)


def is_monitor(table: Table) -> bool:
    return all(map(table.find, "rlt")) and not table.find("step")


def monitor_log(table: Table) -> Log:
    """A point for each episode, at the sum of the episode lengths so far."""
    log = table.source.new_log(MONITOR)
    if (named := _ENVIRONMENT.search(table.preamble)) and named[1] != "None":
        log.environment_id = named[1]
    episodes = sorted(table.with_numbers(table.lines()))
    columns = defaultdict(dict, table.numeric_columns(set(episodes)))
    length_column, time_column = table.find("l") or "l", table.find("t") or "t"
    start, total, latest = _START.search(table.preamble), 0, 0.0
    for line in episodes:
        length = as_step(columns[length_column].get(line))
        if length is None or as_step(total := total + length) is None:
            raise table.source.refusal(
                "invalid_step",
                "the episode length `l` is not a whole number, so later steps cannot be told",
                "Mend or remove the row.",
                line,
            )
        elapsed = columns[time_column].get(line)
        if elapsed is not None:
            # `override_existing=False` appends no header, so the new start's time is unknown.
            start, latest = start if elapsed >= latest else None, elapsed
        clock = clock_ms(float(start[1]) + elapsed) if start and elapsed is not None else None
        for name, numbers in columns.items():
            if line in numbers:
                metric = name.lower() if len(name) == 1 else name
                log.curves[CurveKey(metric)].add(total, numbers[line], clock)
    return log


def tag_workers(logs: list[Log]) -> None:
    """Keep apart the monitors of parallel environments, each of which counts its own steps."""
    monitors = [log for log in logs if log.format == MONITOR]
    homes = Counter(log.home for log in monitors)
    for log in monitors:
        if homes[log.home] > 1:
            stem = log.files[0].stem
            tags = (("worker", stem.removesuffix(".monitor")),)
            log.curves = {key._replace(tags=tags): curve for key, curve in log.curves.items()}


def read_evaluations(source: Source) -> list[Log]:
    """The mean over each evaluation's episodes."""
    arrays = _arrays(source)
    timesteps = arrays.pop("timesteps", np.empty(()))
    usable = timesteps.ndim == 1 and timesteps.dtype.kind in "iuf"
    steps = [as_step(step) for step in timesteps.tolist()] if usable else [None]
    if None in steps:
        raise _not_evaluations(source, "has no `timesteps` list of whole numbers")
    log = source.new_log("sb3-evaluations")
    log.step_column = "timesteps"
    for name, episodes in arrays.items():
        if episodes.dtype.kind in "biuf" and episodes.size and episodes.shape[:1] == (len(steps),):
            with np.errstate(all="ignore"):
                means = episodes.reshape(len(steps), -1).mean(axis=1, dtype=np.float64)
            for step, mean in zip(steps, means.tolist(), strict=True):
                log.curves[CurveKey(name)].add(step or 0, mean)
        else:
            source.notice("columns_skipped", f"{name!r} lacks numbers for each evaluation")
    return [log]


def _arrays(source: Source) -> dict[str, np.ndarray[Any, Any]]:
    with source.open() as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                members = archive.infolist()
                if sum(member.file_size for member in members) > MAX_FILE_BYTES:
                    raise source.too_large(f"unpacks to more than {MAX_FILE_BYTES >> 20} MiB")
                return {
                    member.filename.removesuffix(".npy"): np.lib.format.read_array(
                        archive.open(member), allow_pickle=False
                    )
                    for member in members
                }
        except _DAMAGE as error:
            raise _not_evaluations(source, f"cannot be read as plain arrays ({error})") from None


def _not_evaluations(source: Source, cause: str) -> Exception:
    hint = "Give an evaluations.npz from EvalCallback. Pickled arrays are never loaded."
    return source.refusal("invalid_format", cause, hint)
