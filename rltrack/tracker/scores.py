"""Finding every result that counts, so that nobody has to name one."""

from __future__ import annotations

from rltrack.records.record import Record
from rltrack.tracker.view import View


def results_on(view: View, benchmark: str, checkpoint: str | None = None) -> list[Record]:
    """On a benchmark or a version equated with it, retracted ones included. Oldest first."""
    alike = view.checkout.equated(benchmark)
    return [
        result
        for source in ([checkpoint] if checkpoint else alike)
        for result in view.facts.holding_edges_from(source, "measured")
        if result.kind == "eval" and result.source("measured", "benchmark") in alike
    ]
