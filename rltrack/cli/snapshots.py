"""`run`: the verbs for the code that a run used."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from rltrack.cli.command import command
from rltrack.cli.text import count, fields

if TYPE_CHECKING:
    from rltrack.api import Tracker
    from rltrack.tracker.restore import Restored


def _render_restored(done: Restored) -> Iterator[str]:
    yield f"Restored {count(done.files, 'file')} of {done.name} to {done.folder}"
    commit = done.commit[:12] if done.commit else "none yet"
    yield from fields(
        {
            "commit": commit + ", with uncommitted edits" * bool(done.dirty),
            "attempt": done.attempt if done.attempt > 1 else None,
            "secrets masked in": ", ".join(done.masked),
            "never captured": ", ".join(done.omitted),
            "submodules not here": ", ".join(done.missing_submodules),
        }
    )


@command(None, "restore", _render_restored, "run restore ppo-7 ../ppo-7-code")
@click.argument("reference", metavar="RUN")
@click.argument("folder", metavar="DIR")
@click.option("--attempt", type=int, help="Of a resumed run; by default, the latest.")
def restore(tracker: Tracker, reference: str, folder: str, attempt: int | None) -> Restored:
    """Write the code that RUN used into a new folder."""
    return tracker.restore_run(reference, folder, attempt=attempt)


RUN_VERBS: list[click.Command] = [restore]
