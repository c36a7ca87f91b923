"""Comparing runs, statistics over seeds, and contamination."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rltrack.api.deferred import Deferred
from rltrack.tracker.workspace import Workspace

if TYPE_CHECKING:
    import rltrack.tracker.contamination_report
    import rltrack.tracker.leaks
else:
    rltrack = Deferred("rltrack")


class Comparing(Workspace):
    check_contamination = rltrack.tracker.contamination_report.check_contamination
    declare_contamination = rltrack.tracker.leaks.declare_contamination
