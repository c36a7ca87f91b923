"""What there is to draw: the graph, curves, and whether any of it has changed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rltrack.api.deferred import Deferred
from rltrack.tracker.workspace import Workspace

if TYPE_CHECKING:
    import rltrack.tracker.graph_view
    import rltrack.tracker.overview
    import rltrack.tracker.traces
else:
    rltrack = Deferred("rltrack")


class Looking(Workspace):
    graph = rltrack.tracker.graph_view.graph
    drawable_runs = rltrack.tracker.traces.drawable_runs
    traces = rltrack.tracker.traces.traces
    records = rltrack.tracker.overview.records
    revision = rltrack.tracker.overview.revision
