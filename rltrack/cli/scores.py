"""`checkpoint` and `eval`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

from rltrack.cli import exchange
from rltrack.cli.command import command, group, wants_json
from rltrack.cli.executing import DRY_RUN, launch_options, relayed, stacked
from rltrack.cli.text import line, verdict
from rltrack.records.record import short

if TYPE_CHECKING:
    from rltrack.api import Tracker
    from rltrack.tracker.checkpoints import Saved
    from rltrack.tracker.evals import Evaluated

_DERIVE = "checkpoint derive soup.pt --from a.pt b.pt"
_RECORD = "eval record --benchmark holdout --checkpoint model.pt --score 0.91"
_EXEC = "eval exec --benchmark holdout --checkpoint model.pt -- python score.py"
checkpoint = group("checkpoint", "Weights that were made from other weights.", _DERIVE)
evaluation = group("eval", "Scores of checkpoints on benchmarks.", _RECORD)
for verb in exchange.EVAL_VERBS:
    evaluation.add_command(verb)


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


def _render_evaluated(done: Evaluated) -> Iterator[str]:
    passed = () if done.passed is None else (", ", verdict(done.passed))
    yield line(f"Recorded {short(done.id)}: {done.score:.6g}", *passed)


score_options = stacked(
    click.option("--benchmark", required=True, help="A name, an id or a spec file."),
    click.option("--checkpoint", required=True, help="A file, a folder, a name or sha256:HEX."),
    click.option("--run", help="The run that made the checkpoint, if that is not yet known."),
    click.option("--seed", type=int, help="The evaluation's seed."),
    click.option("--samples", type=int, help="How many episodes or tasks the score is over."),
)


@command(evaluation, "record", _render_evaluated, _RECORD, writes=True)
@click.option("--score", required=True, type=float)
@score_options
def record(tracker: Tracker, **options: Any) -> Evaluated:
    """Record one score. Whether it passes comes from the benchmark."""
    return tracker.record_eval(**options)


def _render_scored(done: Evaluated) -> Iterable[str]:
    return _render_evaluated(done) if done.created else [DRY_RUN]


@command(evaluation, "exec", _render_scored, _EXEC)
@score_options
@click.option("--metric", help="Which is the score; by default, the scoring function or `score`.")
@click.option("--reduce", type=click.Choice(["last", "mean"]), help="For several values of it.")
@launch_options
@click.argument("arguments", metavar="-- COMMAND...", nargs=-1, required=True)
def execute(
    tracker: Tracker, arguments: tuple[str, ...], only_check: bool, **options: Any
) -> Evaluated:
    """Run a scorer, and record its score as measured.

    The scorer prints the score as its last line, writes {"score": 0.9} to the file named in
    RLTRACK_METRICS, or logs it through rltrack.start_run().
    """
    with relayed():
        return tracker.exec_eval(
            arguments, dry_run=only_check, output_to_stderr=wants_json(), **options
        )
