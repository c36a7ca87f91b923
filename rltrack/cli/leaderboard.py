"""`leaderboard`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from rltrack.cli.command import command
from rltrack.cli.text import arrows, line, paint, state, table, verdict

if TYPE_CHECKING:
    from rltrack.api import Tracker
    from rltrack.tracker.leaderboard import Entry, Leaderboard


def _render_leaderboard(board: Leaderboard) -> Iterator[str]:
    def cells(entry: Entry) -> tuple[Any, ...]:
        maker = board.labels[entry.run] if entry.run else "-" if entry.environments else "external"
        withdrawn = f" (+{len(entry.retracted)} retracted)" if entry.retracted else ""
        name = board.labels[entry.checkpoint]
        return name, maker, entry.score, verdict(entry.passed), f"{entry.attempts}{withdrawn}"

    headers = ("checkpoint", "run", "score", "passed", "attempts")
    trained_on = sorted({board.labels[env] for row in board.rows for env in row.environments})
    notes = [f"{'higher' if board.direction == 'maximize' else 'lower'} is better"]
    notes += [] if board.held_out else ["not held out"]
    notes += [f"trained on {', '.join(trained_on)}"] if trained_on else []
    yield line(paint(board.labels[board.benchmark], bold=True), f": {'; '.join(notes)}")
    if board.rows:
        ranked = [(row.rank, *cells(row), state(row.state)) for row in board.rows]
        yield from table(ranked, ("rank", *headers, "state"), indent="  ")
    else:
        yield "  No result stands here." if board.unranked else "  No results yet."
    if board.unranked:
        yield "Not ranked"
        rows = [
            (*cells(e), state(e.state), arrows(e.path[:-1], board.labels)) for e in board.unranked
        ]
        yield from table(rows, (*headers, "state", "through"), indent="  ")


@command(None, "leaderboard", _render_leaderboard, "leaderboard holdout --env grid")
@click.argument("benchmark")
@click.option("--env", help="Only checkpoints that were trained on this environment.")
def leaderboard(tracker: Tracker, benchmark: str, env: str | None) -> Leaderboard:
    """Rank the checkpoints scored on BENCHMARK."""
    return tracker.leaderboard(benchmark, env=env)
