"""`rename`, `note` and `tag`, which take a record of any kind."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from rltrack.cli.command import command
from rltrack.records.record import kind_of, short

if TYPE_CHECKING:
    from rltrack.api import Tracker
    from rltrack.tracker.annotations import Annotated, Renamed, Tagged


def _render_renamed(done: Renamed) -> Iterator[str]:
    if not done.created:
        yield f"{short(done.subject)} is already named {done.name}."
        return
    yield f"Renamed {done.old_name} to {done.name} ({short(done.subject)})."
    if kind_of(done.subject) in ("env", "benchmark"):
        yield "It still answers to the name in its spec, and so will its later versions."


@command(None, "rename", _render_renamed, "rename ppo-7 ppo-baseline", writes=True)
@click.argument("ref")
@click.argument("name")
def rename(tracker: Tracker, ref: str, name: str) -> Renamed:
    """Give REF another name."""
    return tracker.rename(ref, name)


def _render_noted(done: Annotated) -> Iterator[str]:
    yield f"Noted on {done.name} ({short(done.id)})."


@command(None, "note", _render_noted, "note ppo-7 'diverges after step 9000'", writes=True)
@click.argument("ref")
@click.argument("text")
def note(tracker: Tracker, ref: str, text: str) -> Annotated:
    """Attach a note to REF."""
    return tracker.note(ref, text)


def _render_tagged(done: Tagged) -> Iterator[str]:
    tags = f"is tagged {', '.join(done.tags)}" if done.tags else "has no tags"
    yield f"{done.name} {tags}{'' if done.created else ', as before'}."


@command(None, "tag", _render_tagged, "tag ppo-7 baseline", writes=True)
@click.argument("ref")
@click.argument("label", metavar="TAG")
@click.option("--remove", is_flag=True, help="Take the tag off.")
def tag(tracker: Tracker, ref: str, label: str, remove: bool) -> Tagged:
    """Tag REF, or take a tag off.

    Wherever a record is named, tag:TAG then stands for it.
    """
    return tracker.tag(ref, label, remove=remove)
