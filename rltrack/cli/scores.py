"""`checkpoint` and `eval`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import click

from rltrack.cli import exchange
from rltrack.cli.command import command, group, wants_json
from rltrack.cli.executing import DRY_RUN, launch_options, relayed, stacked
from rltrack.cli.listings import listing_options, render_page
from rltrack.cli.text import line, state, verdict, when
from rltrack.records.record import short

if TYPE_CHECKING:
    from rltrack.api import Tracker
    from rltrack.tracker.checkpoints import Saved
    from rltrack.tracker.evals import Evaluated
    from rltrack.tracker.listings import CheckpointRow, EvalRow, LabelledListing

_DERIVE = "checkpoint derive soup.pt --from a.pt b.pt"
_RECORD = "eval record --benchmark holdout --checkpoint model.pt --score 0.91"
_EXEC = "eval exec --benchmark holdout --checkpoint model.pt -- python score.py"
checkpoint = group("checkpoint", "Weights: list them, and record merges and conversions.", _DERIVE)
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


def _render_checkpoints(listing: LabelledListing[CheckpointRow]) -> Iterator[str]:
    def made_by(ids: list[str]) -> str:
        more = f" and {len(ids) - 3:,} more" if len(ids) > 3 else ""
        return ", ".join(listing.labels[i] for i in ids[:3]) + more if ids else "external"

    rows = [
        (c.name, short(c.id), state(c.state), made_by(c.made_by), c.step, when(c.time))
        for c in listing
    ]
    headers = ("name", "id", "state", "from", "step", "recorded")
    none = "No checkpoints. Add one with `rltrack run checkpoint` or `run.checkpoint()`."
    return render_page(rows, headers, listing.next, none)


@command(checkpoint, "list", _render_checkpoints, "checkpoint list --run ppo-7")
@click.option("--run", help="Only those that this run made.")
@listing_options
def list_checkpoints(tracker: Tracker, **options: Any) -> LabelledListing[CheckpointRow]:
    """List checkpoints, newest first."""
    return tracker.checkpoints(**options)


def _render_evals(listing: LabelledListing[EvalRow]) -> Iterator[str]:
    called = listing.labels
    rows = [
        (
            *(short(e.id), called[e.benchmark], called[e.checkpoint], e.run and called[e.run]),
            *(e.score, verdict(e.passed), e.seed, e.evidence, state(e.state)),
        )
        for e in listing
    ]
    figures = ("score", "passed", "seed", "evidence", "state")
    headers = ("id", "benchmark", "checkpoint", "run", *figures)
    none = "No scores. Add one with `rltrack eval record` or `rltrack eval exec`."
    return render_page(rows, headers, listing.next, none)


@command(evaluation, "list", _render_evals, "eval list --benchmark holdout --state stale")
@click.option("--benchmark", help="Only those on it. A name covers every version.")
@click.option("--checkpoint", help="Only those of these weights.")
@click.option("--run", help="Only those of this run's checkpoints.")
@listing_options
def list_evals(tracker: Tracker, **options: Any) -> LabelledListing[EvalRow]:
    """List scores, newest first."""
    return tracker.evals(**options)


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
