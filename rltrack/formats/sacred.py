"""Sacred's `metrics.json`: parallel lists of steps, values and times for each metric."""

from __future__ import annotations

import contextlib
from itertools import chain, repeat
from typing import Any

from rltrack.formats.configs import read_document
from rltrack.formats.numerals import as_step, clock_ms, is_missing, parse_number
from rltrack.formats.parsed import CurveKey, Log
from rltrack.formats.source import Source, shown
from rltrack.records.refusals import BadInput

_STATUSES = {"FAILED": "failed", "INTERRUPTED": "stopped", "TIMEOUT": "stopped"}


def is_sacred(document: dict[str, Any]) -> bool:
    return any(isinstance(lists, dict) and "steps" in lists for lists in document.values())


def sacred_log(source: Source, document: dict[str, Any], cut: bool) -> Log:
    log = source.new_log("sacred")
    with contextlib.suppress(BadInput):  # The metrics may have been copied alone.
        status = read_document(source.path.with_name("run.json")).get("status")
        log.status = _STATUSES.get(str(status), "finished")
    if cut:  # Its steps may lack their values, and its last value some digits.
        document.popitem()

    def malformed(metric: str, cause: str) -> Exception:
        hint = "Each metric needs a list of steps and a list of as many numbers."
        return source.refusal("invalid_format", f"metric {shown(metric)} {cause}", hint)

    for metric, lists in document.items():
        match lists:
            case {"steps": list(steps), "values": list(values)} if len(steps) == len(values):
                times = lists.get("timestamps")
            case _:
                raise malformed(metric, "lacks a value for each step")
        clocks = chain(map(clock_ms, times if isinstance(times, list) else ()), repeat(None))
        for written_step, written, clock in zip(steps, values, clocks, strict=False):
            if isinstance(written, dict) and "value" in written:  # A NumPy scalar, by jsonpickle.
                written = written["value"]
            if is_missing(written):
                continue
            step, value = as_step(parse_number(written_step)), parse_number(written)
            if step is None or value is None:
                raise malformed(metric, f"holds {shown(written)} at step {shown(written_step)}")
            log.curves[CurveKey(metric)].add(step, value, clock)
    return log
