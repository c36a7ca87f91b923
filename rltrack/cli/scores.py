"""`checkpoint`, `eval` and `leaderboard`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from rltrack.cli.command import command, group
from rltrack.cli.text import arrows, line, paint, state, table
from rltrack.records.record import short

if TYPE_CHECKING:
    from rltrack.api import Tracker
    from rltrack.tracker.checkpoints import Saved
    from rltrack.tracker.evals import Evaluated
    from rltrack.tracker.leaderboard import Entry, Leaderboard

_DERIVE = "checkpoint derive soup.pt --from a.pt b.pt"
_RECORD = "eval record --benchmark holdout --checkpoint model.pt --score 0.91"
checkpoint = group("checkpoint", "Weights that were made from other weights.", _DERIVE)
evaluation = group("eval", "Scores of checkpoints on benchmarks.", _RECORD)


def render_saved(saved: Saved) -> Iterator[str]:
    verb = "Recorded" if saved.created else "Already recorded"
    yield f"{verb} {short(saved.id)} (sha256 {saved.sha256[:12]}, {saved.evidence})"


@command(checkpoint, "derive", render_saved, _DERIVE, writes=True)
@click.argument("new", type=click.Path())
@click.option(
    "--from", "sources", metavar="OLD...", multiple=True, required=True, help="Its sources."
)
@click.argument("more", metavar="", nargs=-1, type=click.Path())
@click.option("--name", help="By default, its path.")
def derive(
    tracker: Tracker, new: str, sources: tuple[str, ...], more: tuple[str, ...], name: str | None
) -> Saved:
    """Record that NEW was merged, distilled or converted from others."""
    return tracker.derive_checkpoint(new, [*sources, *more], name=name)


def _passed(passed: bool | None) -> str:
    return "-" if passed is None else state("pass" if passed else "fail")


def _render_evaluated(done: Evaluated) -> Iterator[str]:
    verdict = () if done.passed is None else (", ", _passed(done.passed))
    yield line(f"Recorded {short(done.id)}: {done.score:.6g}", *verdict)


@command(evaluation, "record", _render_evaluated, _RECORD, writes=True)
@click.option("--benchmark", required=True, help="A name, an id or a spec file.")
@click.option("--checkpoint", required=True, help="A file, a folder, a name or sha256:HEX.")
@click.option("--score", required=True, type=float)
@click.option("--run", help="The run that made the checkpoint, if that is not yet known.")
@click.option("--seed", type=int, help="The evaluation's seed.")
@click.option("--samples", type=int, help="How many episodes or tasks the score is over.")
def record(tracker: Tracker, **options: Any) -> Evaluated:
    """Record one score. Whether it passes comes from the benchmark."""
    return tracker.record_eval(**options)


def _render_leaderboard(board: Leaderboard) -> Iterator[str]:
    def cells(entry: Entry) -> tuple[Any, ...]:
        maker = board.labels[entry.run] if entry.run else "-" if entry.environments else "external"
        withdrawn = f" (+{len(entry.retracted)} retracted)" if entry.retracted else ""
        name = board.labels[entry.checkpoint]
        return name, maker, entry.score, _passed(entry.passed), f"{entry.attempts}{withdrawn}"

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
