"""Which logs are one run, so that a run saved in two formats is counted once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from rltrack.formats.copies import Copies
from rltrack.formats.model import Notice
from rltrack.formats.parsed import CurveKey, Log
from rltrack.formats.sb3 import tag_workers

# Of two copies of a curve, the first one read is kept: event files hold only float32.
_READ_LATE = {"tensorboard": 1, "sb3-monitor": 2, "sb3-evaluations": 3}
_WORTH_A_LOOKUP = 8


class _Shape(NamedTuple):
    """Enough of a log to rule out all the runs of one shape at once."""

    syntax: tuple[str, str]
    owns_home: bool
    curves: int

    @classmethod
    def of(cls, log: Log) -> _Shape:
        return cls((log.format, log.files[0].suffix), log.owns_home, len(log.curves))


def grouped(logs: list[Log]) -> list[Log]:
    tag_workers(logs)
    loose = [log for log in logs if log.label is None and log.stated_attempts is None]
    runs = _Runs(loose)
    merged = {id(log) for log in sorted(loose, key=_precedence) if runs.absorb(log)}
    return [log for log in logs if id(log) not in merged]


def _precedence(log: Log) -> tuple[int, int, int]:
    points = sum(len(curve.steps) for curve in log.curves.values())
    return len(log.home.parts), _READ_LATE.get(log.format, 0), -points


class _Runs:
    """A run's place is its number, in the order that they were started."""

    def __init__(self, logs: list[Log]) -> None:
        self._runs: list[Log] = []
        self._names: list[int] = []  # Equal for runs that have the same curves' names.
        self._places: dict[Path, dict[_Shape, dict[int, set[int]]]] = defaultdict(dict)
        self._copies = Copies([curve for log in logs for curve in log.curves.values()])
        self._place_of_curve: dict[int, int] = {}

    def absorb(self, log: Log) -> bool:
        """Add the log to the run that it belongs to. If there is none, it starts a run."""
        fitting = (
            at for at, same in self._candidates(log) if self._fits(self._runs[at], log, same)
        )
        place = next(fitting, len(self._runs))
        if is_merged := place < len(self._runs):
            self._unfile(place)
            self._names[place] += sum(map(hash, _merge(self._runs[place], log)))
        else:
            self._runs.append(log)
            self._names.append(sum(map(hash, log.curves)) + hash(_first_axis(log)))
        run = self._runs[place]
        by_names = self._places[run.home].setdefault(_Shape.of(run), {})
        by_names.setdefault(self._names[place], set()).add(place)
        self._place_of_curve |= dict.fromkeys(map(id, log.curves.values()), place)
        return is_merged

    def _unfile(self, place: int) -> None:
        run, names = self._runs[place], self._names[place]
        shapes, shape = self._places[run.home], _Shape.of(run)
        shapes[shape][names].remove(place)
        if not shapes[shape][names]:
            del shapes[shape][names]
        if not shapes[shape]:
            del shapes[shape]

    def _candidates(self, log: Log) -> Iterator[tuple[int, bool]]:
        own = _Shape.of(log)
        for level, home in enumerate((log.home, *log.home.parents)):
            places: list[int] = []
            for shape, by_names in self._places[home].items():
                one_trainer = level == 0 and shape.owns_home and own.owns_home
                may_hold_it = one_trainer or (level == 0 and shape.curves > own.curves)
                if shape.syntax[0] == log.format == "tensorboard":
                    continue  # A folder below is a run of its own to TensorBoard.
                if shape.syntax != own.syntax or may_hold_it:
                    for alike in by_names.values():
                        places += self._narrowed(alike, log, one_trainer)
            yield from ((place, level == 0) for place in sorted(places))

    def _narrowed(self, places: set[int], log: Log, one_trainer: bool) -> Iterable[int]:
        """Of runs with the same curves' names, those that the log's values do not rule out."""
        if len(places) < _WORTH_A_LOOKUP:
            return places
        twins = [log.curves[key] for key, _ in _twins(self._runs[next(iter(places))], log)]
        if not twins:
            return places if one_trainer else ()
        suspects = map(id, self._copies.suspects(twins))
        return places.intersection(map(self._place_of_curve.get, suspects))

    def _fits(self, run: Log, log: Log, same_home: bool) -> bool:
        one_trainer, has_twins = same_home and run.owns_home and log.owns_home, False
        for key, ours in _twins(run, log):
            if not self._copies.are_alike(run.curves[ours], log.curves[key]):
                return False
            has_twins = True
        if one_trainer or not has_twins:
            return one_trainer
        # Dreamer's scores.jsonl repeats a part of its metrics.jsonl.
        return (
            _Shape.of(run).syntax != _Shape.of(log).syntax or log.curves.keys() < run.curves.keys()
        )


def _first_axis(log: Log) -> str:
    return next(iter(log.curves)).axis


def _twins(run: Log, log: Log) -> Iterator[tuple[CurveKey, CurveKey]]:
    """Each of the log's curves that the run has too, and its key in the run."""
    for key in log.curves:
        if key in run.curves:
            yield key, key
            continue
        names = [key.metric]
        if log.format == "tensorboard":  # Ray and transformers rename what they send to it.
            names += [key.metric.removeprefix(prefix) for prefix in ("ray/tune/", "train/")]
            names += [key.metric.replace("eval/", "eval_", 1)]
        axes = dict.fromkeys([key.axis, _first_axis(run)])
        candidates = (CurveKey(name, axis, key.tags) for name in names for axis in axes)
        if twin := next((candidate for candidate in candidates if candidate in run.curves), None):
            yield key, twin


def _merge(run: Log, log: Log) -> list[CurveKey]:
    """Return the curves that are new to the run."""
    twins = dict(_twins(run, log))
    for key, curve in log.curves.items():
        if key not in twins or len(curve.steps) > len(run.curves[twins[key]].steps):
            run.curves[twins.get(key, key)] = curve
            run.interleaved = False
    run.notices += log.notices
    if twins:
        cause = f"{len(twins)} metric(s) are also in {run.files[0]}, and were counted once"
        run.notices.append(Notice("duplicates_skipped", f"{log.files[0]}: {cause}"))
    run.files += log.files
    run.config = run.config or log.config
    run.environment_id = run.environment_id or log.environment_id
    run.owns_home = run.owns_home or log.owns_home
    return [key for key in log.curves if key not in twins]
