"""Comparing runs, statistics over seeds, and contamination."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rltrack.api.deferred import Deferred
from rltrack.tracker.workspace import Workspace

if TYPE_CHECKING:
    import rltrack.tracker.comparison
    import rltrack.tracker.contamination_report
    import rltrack.tracker.group_statistics
    import rltrack.tracker.leaks
    import rltrack.tracker.plots
else:
    rltrack = Deferred("rltrack")


class Comparing(Workspace):
    compare = rltrack.tracker.comparison.compare
    plot = rltrack.tracker.plots.plot
    paired = rltrack.tracker.group_statistics.paired
    aggregate = rltrack.tracker.group_statistics.aggregate

    check_contamination = rltrack.tracker.contamination_report.check_contamination
    declare_contamination = rltrack.tracker.leaks.declare_contamination
