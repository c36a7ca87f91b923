"""Recording work, and asking whether it still stands."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rltrack.api.deferred import Deferred
from rltrack.tracker.workspace import Workspace

if TYPE_CHECKING:
    import rltrack.tracker.browse
    import rltrack.tracker.checkpoints
    import rltrack.tracker.corrections
    import rltrack.tracker.evals
    import rltrack.tracker.leaderboard
    import rltrack.tracker.listings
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
    rltrack = Deferred("rltrack")


class Recording(Workspace):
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
    checkpoints = rltrack.tracker.listings.checkpoints
    record_eval = rltrack.tracker.evals.record_eval
    evals = rltrack.tracker.listings.evals
    leaderboard = rltrack.tracker.leaderboard.leaderboard

    invalidate = rltrack.tracker.staleness.invalidate
    status = rltrack.tracker.staleness.status
    why = rltrack.tracker.staleness.why
    show = rltrack.tracker.browse.show
    history = rltrack.tracker.browse.history

    retract = rltrack.tracker.corrections.retract
    reinstate = rltrack.tracker.corrections.reinstate
