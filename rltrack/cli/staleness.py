"""`status`, `invalidate` and `why`."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import click

from rltrack.cli.command import command, wants_json
from rltrack.cli.text import arrows, count, emit, line, paint, state, table
from rltrack.records.record import short
from rltrack.records.refusals import Refusal
from rltrack.rules.staleness import COUNTED_APART

if TYPE_CHECKING:
    from rltrack.api import Tracker
    from rltrack.tracker.audit import Conflict
    from rltrack.tracker.results import Fields
    from rltrack.tracker.staleness import Affected, Changed, Input, Invalidation, Status, Why
    from rltrack.tracker.unpushed import Unpushed

_MOST_ROWS = 100


def affected_table(results: Sequence[Affected], labels: Mapping[str, str]) -> Iterator[str]:
    rows = [(each.kind, each.name, arrows(each.path, labels)) for each in results[:_MOST_ROWS]]
    yield from table(rows, indent="  ")
    if len(results) > _MOST_ROWS:
        yield f"  and {len(results) - _MOST_ROWS:,} more; --json lists them all"


def render_status(status: Status) -> Iterator[str]:
    for changed in status.changed:
        files = ", ".join(changed.files)
        yield f"{changed.name}@{changed.version} changed in this checkout: {files}"
        if changed.spec_missing:
            yield f"  If its spec only moved: rltrack {changed.kind} register --file NEW_PATH"
        elif changed.cosmetic:
            accept = f"{_command('equate', changed, status)} --reason 'comments only'"
            yield f"  Only comments or formatting differ. To keep its results: {accept}"
    if status.stale:
        verb = "is" if len(status.stale) == 1 else "are"
        yield paint(f"{count(len(status.stale), 'result')} {verb} stale", "red")
        yield from affected_table(status.stale, status.labels)
        for changed in status.changed[:1]:
            yield f"To see the change: {_command('diff', changed, status)}"
            yield f"Undo it, or accept it: {_command('retire', changed, status)} --reason WHY"
    else:
        yield paint("Nothing is stale.", "green")
    for version in status.unverifiable:
        missing = ", ".join(version.files)
        yield f"{version.name}@{version.version} cannot be verified here, without {missing}"
    for word, meaning in COUNTED_APART.items():
        if number := status.counts[word]:
            yield f"{count(number, 'result')} {meaning}"
    yield from render_audit(status.conflicts, status.quarantined)
    if waiting := status.unpushed:
        yield paint(_describe_unpushed(waiting), "yellow")


def _describe_unpushed(waiting: Unpushed) -> str:
    # To a user, a note is what `rltrack note` writes.
    added = f"{'More than ' * waiting.more}{count(waiting.notes, 'addition')} to the store"
    what = "A purge is" if waiting.purge else f"{added} {'is' if waiting.notes == 1 else 'are'}"
    how = "`git push`" if waiting.hooks else "`rltrack sync`, since git does not run the hooks here"
    return f"{what} not on {waiting.remote} yet: run {how}."


def render_audit(conflicts: Sequence[Conflict], quarantined: Sequence[Fields]) -> Iterator[str]:
    for conflict in conflicts[:_MOST_ROWS]:
        yield paint(f"Conflict: {conflict.message}", "red")
    for note in quarantined[:_MOST_ROWS]:
        yield paint(f"Quarantined note {note.note}: {note.cause}", "yellow")
    if max(len(conflicts), len(quarantined)) > _MOST_ROWS:
        yield "There are more; --json lists them all."


def _command(verb: str, changed: Changed, status: Status) -> str:
    is_alone = [other.name for other in status.changed].count(changed.name) == 1
    reference = shlex.quote(changed.name) if is_alone else short(changed.id)
    return f"rltrack {changed.kind} {verb} {reference}"


@command(None, "status", render_status, "status --check")
@click.option("--check", is_flag=True, help="Refuse (exit 4) if any result is stale.")
def status(tracker: Tracker, check: bool) -> Status:
    """Show what changed here, and what that made stale."""
    try:
        return tracker.status(check=check)
    except Refusal as refusal:
        if refusal.code == "stale_results" and not wants_json():
            emit(render_status(tracker.status()))
        raise


def _render_invalidation(found: Invalidation) -> Iterator[str]:
    roots = ", ".join(sorted({found.labels[root] for root in found.roots}))
    if not found.invalidated:
        yield f"Nothing depends on {roots}."
        return
    yield f"A change to {roots} would invalidate {count(len(found.invalidated), 'result')}"
    yield from affected_table(found.invalidated, found.labels)


@command(None, "invalidate", _render_invalidation, "invalidate rewards.py")
@click.argument("ref")
def invalidate(tracker: Tracker, ref: str) -> Invalidation:
    """Show what a change to REF would make stale.

    REF is an environment, benchmark, run, checkpoint or file. Nothing is written.
    """
    return tracker.invalidate(ref)


def _render_why(why: Why) -> Iterator[str]:
    def standing(record: Why | Input) -> str:
        return paint("void", "red") if record.void else state(record.state)

    yield line(f"{why.kind} {why.name} is ", standing(why))
    if why.void:
        yield f"  since {why.void}"
    elif source := next((each for each in why.upstream if each.void), None):
        yield paint(f"  but it rests on {source.name}, which is void: {source.void}", "red")
    if len(why.path) > 1:
        yield f"  through {arrows(why.path, why.labels)}"
    if why.files:
        yield f"  since {why.labels[why.path[0]]} differs here in {', '.join(why.files)}"
    if not why.upstream:
        yield "It rests on no other record."
        return
    yield f"It rests on {count(len(why.upstream), 'record')}"
    rows = [
        (u.kind, why.labels[u.id], standing(u), arrows(u.path, why.labels)) for u in why.upstream
    ]
    yield from table(rows, indent="  ")


@command(None, "why", _render_why, "why model.pt")
@click.argument("ref")
def why(tracker: Tracker, ref: str) -> Why:
    """Show all that REF rests on, and whether it stands."""
    return tracker.why(ref)
