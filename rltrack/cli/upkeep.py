"""`verify`, `doctor`, `gc` and `purge`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from rltrack.cli.command import command, wants_json
from rltrack.cli.text import count, emit, line, paint, table
from rltrack.records.record import short
from rltrack.records.refusals import Refusal

if TYPE_CHECKING:
    from rltrack.api import Tracker
    from rltrack.tracker.doctor import Diagnosis
    from rltrack.tracker.purging import Purged
    from rltrack.tracker.upkeep import Collected, Verified

_MOST_ROWS = 100


def _render_verified(found: Verified) -> Iterator[str]:
    records, segments = count(found.records, "record"), count(found.segments, "metric segment")
    yield paint(f"{records}, {segments} and {count(found.edges, 'edge')} are sound.", "green")


@command(None, "verify", _render_verified, "verify")
def verify(tracker: Tracker) -> Verified:
    """Hash every record again, and check every edge.

    It refuses (exit 4) if it finds a problem.
    """
    try:
        return tracker.verify()
    except Refusal as refusal:
        if refusal.code == "store_damaged" and not wants_json():
            problems = refusal.details["problems"][:_MOST_ROWS]
            emit(table((problem["code"], problem["message"]) for problem in problems))
        raise


def _render_diagnosis(found: Diagnosis) -> Iterator[str]:
    if not found.faults:
        yield paint("Nothing is wrong with the set-up.", "green")
    for fault in found.faults:
        heading = paint("mended", "green") if fault.mended else paint("to do ", "yellow")
        yield line(heading, "  ", fault.message)
        if not fault.mended:
            yield f"        {fault.remedy}"


@command(None, "doctor", _render_diagnosis, "doctor --check")
@click.option("--check", is_flag=True, help="Mend nothing; refuse (exit 4) if there is need to.")
def doctor(tracker: Tracker, check: bool) -> Diagnosis:
    """Find and mend faults in the set-up."""
    return tracker.doctor(check=check)


def _render_collected(done: Collected) -> Iterator[str]:
    yield (
        f"Packs: {done.packs_before:,} → {done.packs_after:,}. With the index and caches:"
        f" {done.bytes_before / 1e6:,.2f} → {done.bytes_after / 1e6:,.2f} MB."
    )


@command(None, "gc", _render_collected, "gc")
def gc(tracker: Tracker) -> Collected:
    """Pack the store and clear its caches.

    No record is lost, and your own commits are left to `git gc`.
    """
    return tracker.gc()


def _render_purged(done: Purged) -> Iterator[str]:
    yield f"Erased {count(done.notes, 'note')} from the store's history ({short(done.id)})."
    yield paint("If it held a secret, revoke that now. Copies remain in:", "yellow")
    yield from (f"  {place}" for place in done.remaining)


@command(
    None,
    "purge",
    _render_purged,
    "purge ppo-7 --reason 'token in its config'",
    writes=True,
    signs=True,
)
@click.argument("ref")
@click.option("--reason", default="purged", help="Why; it is published, so leave the secret out.")
def purge(tracker: Tracker, ref: str, reason: str) -> Purged:
    """Erase REF from the store's whole history.

    This cannot be undone, in any clone: to withdraw a mistake, use `retract`. REF's metrics and
    the events about it go too, and whatever rests on it is retracted. REF may also be the id of
    a quarantined note.
    """
    return tracker.purge(ref, reason=reason)
