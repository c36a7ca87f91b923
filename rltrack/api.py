"""The Python API: every operation, as a method of `Tracker`."""

from __future__ import annotations

import importlib
import os
from typing import TYPE_CHECKING, Any, Unpack

from rltrack.tracker.workspace import Workspace


class _Deferred:
    """Stands for a function until it is first used, so that a command loads only its own code."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __getattr__(self, name: str) -> _Deferred:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Deferred(f"{self._path}.{name}")

    def __get__(self, tracker: object, owner: type) -> Any:
        module, _, name = self._path.rpartition(".")
        return getattr(importlib.import_module(module), name).__get__(tracker, owner)


if TYPE_CHECKING:
    import rltrack.tracker.browse
    import rltrack.tracker.checkpoints
    import rltrack.tracker.corrections
    import rltrack.tracker.evals
    import rltrack.tracker.leaderboard
    import rltrack.tracker.live_run
    import rltrack.tracker.registration
    import rltrack.tracker.run_metrics
    import rltrack.tracker.run_views
    import rltrack.tracker.runs
    import rltrack.tracker.setup
    import rltrack.tracker.staleness
    import rltrack.tracker.version_diff
    import rltrack.tracker.versions
else:
    rltrack = _Deferred("rltrack")


class Tracker(Workspace):
    """Everything that the command line does. Results have the JSON keys as attributes."""

    init = rltrack.tracker.setup.init

    register_environment = rltrack.tracker.registration.register_environment
    register_benchmark = rltrack.tracker.registration.register_benchmark
    environments = rltrack.tracker.versions.environments
    environment = rltrack.tracker.versions.environment
    benchmarks = rltrack.tracker.versions.benchmarks
    benchmark = rltrack.tracker.versions.benchmark
    diff_versions = rltrack.tracker.version_diff.diff_versions
    equate = rltrack.tracker.versions.equate
    retire = rltrack.tracker.versions.retire

    start_run = rltrack.tracker.live_run.start_run
    create_run = rltrack.tracker.runs.create_run
    log_file = rltrack.tracker.run_metrics.log_file
    finish_run = rltrack.tracker.runs.finish_run
    recover_runs = rltrack.tracker.runs.recover_runs
    runs = rltrack.tracker.run_views.runs
    run = rltrack.tracker.run_views.run_details
    run_metrics = rltrack.tracker.run_metrics.run_metrics
    series = rltrack.tracker.run_metrics.series

    save_checkpoint = rltrack.tracker.checkpoints.save_checkpoint
    derive_checkpoint = rltrack.tracker.checkpoints.derive_checkpoint
    record_eval = rltrack.tracker.evals.record_eval
    leaderboard = rltrack.tracker.leaderboard.leaderboard

    invalidate = rltrack.tracker.staleness.invalidate
    status = rltrack.tracker.staleness.status
    why = rltrack.tracker.staleness.why
    show = rltrack.tracker.browse.show
    history = rltrack.tracker.browse.history

    retract = rltrack.tracker.corrections.retract
    reinstate = rltrack.tracker.corrections.reinstate


def open(path: str | os.PathLike[str] | None = None) -> Tracker:
    """The tracker of the repository that holds `path`, or else the working directory."""
    tracker = Tracker(path)
    tracker.store.tip()
    return tracker


def init(path: str | os.PathLike[str] | None = None, *, empty: bool = False) -> Tracker:
    """As `rltrack init`, and then `open`."""
    tracker = Tracker(path)
    tracker.init(empty=empty)
    return tracker


def start_run(
    name: str | None = None,
    *,
    resume: str | None = None,
    from_step: int | None = None,
    **options: Unpack[rltrack.tracker.runs.RunOptions],
) -> rltrack.tracker.live_run.Run:
    """Start a run in the working directory's repository: see `Tracker.start_run`."""
    return open().start_run(name, resume=resume, from_step=from_step, **options)
