"""`show`, `history`, `retract` and `reinstate`, which take a record of any kind."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from rltrack.cli.command import command, limit_option, offset_option, reason_option, typed
from rltrack.cli.text import fields, line, next_page, paint, state, table, when
from rltrack.records.record import short

if TYPE_CHECKING:
    from rltrack.api import Tracker
    from rltrack.tracker.browse import EventRow, Shown
    from rltrack.tracker.results import Listing, Written


def _events(events: Sequence[EventRow], indent: str = "") -> Iterator[str]:
    rows = [
        (when(e.time), short(e.id), e.name, e.detail, e.author.partition(" <")[0]) for e in events
    ]
    return table(rows, ("time", "event", "about", "detail", "author"), indent=indent)


def _render_shown(shown: Shown) -> Iterator[str]:
    standing = paint("void", "red") if shown.void else state(shown.state)
    yield line(paint(f"{shown.kind} {shown.name}", bold=True), "  ", standing)
    event = shown.event or {}
    recorded = event and f"{when(event['time']) or 'at an unknown time'} by {event['author']}"
    given = shown.body.get("name")
    is_about_another = any(edge.type == "about" for edge in shown.edges)
    yield from fields(
        {
            "id": shown.id,
            "void since": shown.void,
            "name" if is_about_another else "first named": given if given != shown.name else None,
            "also named": ", ".join(shown.other_names),
            **{key: value for key, value in shown.body.items() if key != "name"},
            "tags": ", ".join(shown.tags),
            "recorded": recorded,
            "commit": event.get("commit"),
        }
    )
    if shown.notes:
        yield "Notes"
        for note in shown.notes:
            yield f"  {when(note.time)}  {note.author.partition(' <')[0]}"
            yield from (f"    {text}" for text in note.detail.split("\n"))
    if shown.edges:
        yield "Edges"
        rows = [
            (e.type, f"{shown.labels[e.source]} → {shown.labels[e.target]}") for e in shown.edges
        ]
        yield from table(rows, indent="  ")
    if shown.history:
        yield "History"
        yield from _events(shown.history, "  ")


@command(None, "show", _render_shown, "show eval-3fa41c09b2d7")
@click.argument("ref")
def show(tracker: Tracker, ref: str) -> Shown:
    """Show any record."""
    return tracker.show(ref)


def _render_history(events: Listing[EventRow]) -> Iterator[str]:
    yield from _events(events.rows) if events.rows else ["Nothing is recorded yet."]
    yield from next_page(events.next)


@command(None, "history", _render_history, "history ppo-7")
@click.argument("ref", required=False)
@limit_option
@offset_option
def history(tracker: Tracker, ref: str | None, limit: int, offset: int) -> Listing[EventRow]:
    """List what was recorded, newest first.

    With REF, only what was recorded of it.
    """
    return tracker.history(ref, limit=limit, offset=offset)


def _render_retracted(done: Written) -> Iterator[str]:
    verb = "Retracted" if done.created else "Already retracted"
    effect = "It and all that rests on it are invalid on every branch."
    yield f"{verb} {typed('ref')} ({short(done.id)}). {effect}"


@command(
    None,
    "retract",
    _render_retracted,
    "retract ppo-7 --reason 'wrong seed'",
    writes=True,
    signs=True,
)
@click.argument("ref")
@reason_option
def retract(tracker: Tracker, ref: str, reason: str) -> Written:
    """Record that REF was wrong."""
    return tracker.retract(ref, reason=reason)


def _render_reinstated(done: Written) -> Iterator[str]:
    yield f"Reinstated {typed('ref')} ({short(done.id)})."


@command(None, "reinstate", _render_reinstated, "reinstate ppo-7", writes=True, signs=True)
@click.argument("ref")
@click.option("--reason", help="Why; it is kept with the record.")
def reinstate(tracker: Tracker, ref: str, reason: str | None) -> Written:
    """Take back the retraction of REF."""
    return tracker.reinstate(ref, reason=reason)
