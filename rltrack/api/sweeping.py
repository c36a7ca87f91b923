"""Sweeps, and refreshing stale results."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rltrack.api.deferred import Deferred
from rltrack.tracker.workspace import Workspace

if TYPE_CHECKING:
    import rltrack.execution.refreshing
    import rltrack.execution.sweeping
    import rltrack.tracker.sweep_status
    import rltrack.tracker.sweeps
else:
    rltrack = Deferred("rltrack")


class Sweeping(Workspace):
    plan_sweep = rltrack.tracker.sweeps.plan_sweep
    run_sweep = rltrack.execution.sweeping.run_sweep
    sweep_status = rltrack.tracker.sweep_status.sweep_status
    refresh = rltrack.execution.refreshing.refresh
