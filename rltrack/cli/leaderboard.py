"""`leaderboard`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from rltrack.cli.command import command
from rltrack.cli.text import arrows, cell, line, paint, state, table, told_apart, verdict
from rltrack.records.record import short

if TYPE_CHECKING:
    from rltrack.api import Tracker
    from rltrack.tracker.leaderboard import Entry, Leaderboard


def _render_leaderboard(board: Leaderboard) -> Iterator[str]:
    entries = (*board.rows, *board.contaminated, *board.unranked)
    names = told_apart({entry.checkpoint: board.labels[entry.checkpoint] for entry in entries})

    def cells(entry: Entry) -> tuple[Any, ...]:
        maker = board.labels.get(entry.run or entry.generation or "", "-")
        maker = maker if entry.environments else "external"
        attempts = str(entry.attempts)
        if entry.retracted:
            attempts += f" (+{len(entry.retracted)} retracted: {cell(entry.score_with_retracted)})"
        return names[entry.checkpoint], maker, entry.score, verdict(entry.passed), attempts

    def caveats(entry: Entry) -> str:
        unchecked = ["contamination not checked"] if entry.contamination == "not_checked" else []
        return line(state(entry.state), *(paint(f", {each}", "yellow") for each in unchecked))

    headers = ("checkpoint", "run", "score", "passed", "attempts")
    trained_on = sorted({board.labels[env] for row in board.rows for env in row.environments})
    notes = [f"{'higher' if board.direction == 'maximize' else 'lower'} is better"]
    notes += [] if board.held_out else ["not held out"]
    notes += [f"trained on {', '.join(trained_on)}"] if trained_on else []
    yield line(paint(board.labels[board.benchmark], bold=True), f": {'; '.join(notes)}")
    if board.rows:
        ranked = [(row.rank, *cells(row), row.evidence, caveats(row)) for row in board.rows]
        yield from table(ranked, ("rank", *headers, "evidence", "state"), indent="  ")
    elif entries:
        yield "  No result stands here."
    elif click.get_current_context().params["env"]:
        yield "  Nothing that trained on that version has a result. Give another by its id."
    else:
        yield "  No results yet."
    if board.contaminated:
        yield "Contaminated, and not ranked"
        leaks = [
            (*cells(e), e.findings[0].count, arrows(e.findings[0].path, board.labels))
            for e in board.contaminated
        ]
        yield from table(leaks, (*headers, "tasks", "through"), indent="  ")
    if board.unranked:
        yield "Not ranked"
        rows = [
            (*cells(e), state(e.state), arrows(e.path[:-1], board.labels)) for e in board.unranked
        ]
        yield from table(rows, (*headers, "state", "through"), indent="  ")
    if others := ", ".join(map(short, board.other_versions)):
        yield f"Other versions of it have results, each on a board of its own: {others}"


@command(None, "leaderboard", _render_leaderboard, "leaderboard holdout --env grid")
@click.argument("benchmark")
@click.option(
    "--env", multiple=True, help="Only checkpoints that were trained on this environment."
)
@click.option("--exclude-contaminated", is_flag=True, help="List those apart, and rank the rest.")
def leaderboard(tracker: Tracker, benchmark: str, **options: Any) -> Leaderboard:
    """Rank the checkpoints scored on BENCHMARK."""
    return tracker.leaderboard(benchmark, **options)
