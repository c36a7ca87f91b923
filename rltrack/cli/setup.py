"""`init` and `demo`."""

from __future__ import annotations

import shlex
import shutil
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from rltrack.cli.command import command
from rltrack.cli.staleness import render_status
from rltrack.cli.text import paint, table

if TYPE_CHECKING:
    from rltrack.api import Tracker
    from rltrack.execution.demo import Demo
    from rltrack.execution.loops.demo import LoopDemo
    from rltrack.tracker.setup import Initialized


def _render_init(done: Initialized) -> Iterator[str]:
    if done.fetched:
        yield f"Fetched this project's store into {done.id}."
    elif done.created:
        yield f"Created the store in {done.id}. Commit rltrack.toml."
    else:
        yield f"This repository already has its store, in {done.id}."
    yield f"{'`git push`' if done.hooks else '`rltrack sync`'} will publish it to {done.remote}:"
    yield "  every run from every branch, with its config, metrics, scores and author."
    if done.snapshots_shared:
        yield "  Code snapshots go too, with private branches and uncommitted edits."
    else:
        yield "  Weights and code snapshots stay here."
    if done.created:
        yield "Next, describe an environment: `rltrack env register --help` shows how."


@command(None, "init", _render_init, "init")
@click.option("--empty", is_flag=True, help="In a clone or fork, start afresh instead of fetching.")
@click.option("--no-hooks", is_flag=True, help="Share only on `rltrack sync`, not on `git push`.")
def init(tracker: Tracker, empty: bool, no_hooks: bool) -> Initialized:
    """Give this repository a store."""
    return tracker.init(empty=empty, hooks=not no_hooks)


def _render_demo(demo: Demo) -> Iterator[str]:
    yield paint("1. Trained a maze agent, and scored it on mazes that it never saw.", bold=True)
    rows = [(result.run, result.env, result.untrained, result.score) for result in demo.results]
    yield from table(rows, ("run", "environment", "untrained", "success rate"), indent="  ")
    yield ""
    yield paint("2. Edited rewards.py, which `grid` uses and `sparse` does not.", bold=True)
    yield paint(f"  - {demo.edit[0]}", "red")
    yield paint(f"  + {demo.edit[1]}", "green")
    yield ""
    yield paint("3. rltrack status", bold=True)
    yield from render_status(demo.status)
    yield ""
    yield paint("The repository is yours to explore:", bold=True)
    yield f"  cd {shlex.quote(demo.folder)}"
    if shutil.which("rltrack") is None and sys.prefix != sys.base_prefix:
        yield f"  . {shlex.quote(sys.prefix)}/bin/activate"
    tips = {
        "rltrack why grid-0": "what one result rests on",
        "rltrack env diff grid": "what exactly changed",
        "rltrack leaderboard holdout": "stale rows are set apart",
        "rltrack run metrics grid-0": "its learning curves",
        "rltrack ui": "all of it, in a browser",
        "git restore rewards.py && rltrack status": "undo the edit, and they stand again",
        "python train.py": "or train on the new reward",
    }
    yield from (f"  {tip.ljust(40)}  # {purpose}" for tip, purpose in tips.items())


def _render_either(demo: Demo | LoopDemo) -> Iterator[str]:
    from rltrack.cli.loops import render_demo
    from rltrack.execution.demo import Demo

    return _render_demo(demo) if isinstance(demo, Demo) else render_demo(demo)


@command(None, "demo", _render_either, "demo /tmp/try-rltrack", needs_tracker=False)
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path())
@click.option(
    "--loop",
    type=click.Choice(["bandit", "torch"]),
    help="Run the training loop instead, on a bandit or on CartPole.",
)
def demo(folder: str | None, loop: str | None) -> Demo | LoopDemo:
    """Train, edit a reward and see what went stale.

    It makes a new git repository in DIR (by default, rltrack-demo), and leaves it there.
    """
    if loop:
        from rltrack.cli.loops import tell
        from rltrack.execution.loops.demo import run_loop_demo

        return run_loop_demo(loop, folder, on_attempt=tell)
    from rltrack.execution.demo import run_demo

    return run_demo(folder)
