"""What the remote still lacks, as far as this clone last heard. It never connects."""

from __future__ import annotations

from dataclasses import dataclass

from rltrack.store.notes import count_added, fetched_tip
from rltrack.store.purge_ledger import PurgeLedger
from rltrack.store.transport import store_remote
from rltrack.tracker.view import View

_MOST_COUNTED = 100  # So that `status` costs the same however much is waiting.


@dataclass
class Unpushed:
    """`notes` counts records and metric segments, and `more` says that it stopped counting."""

    remote: str
    notes: int
    more: bool
    purge: bool  # The remote's history may still hold content that was purged here.
    hooks: bool  # Plain `git push` will carry it.


def unpushed(view: View) -> Unpushed | None:
    """None if nothing is waiting, or there is no remote to wait for."""
    repository, objects = view.repository, view.workspace.store.objects
    remote = store_remote(repository)
    if remote is None:
        return None
    notes = count_added(objects, fetched_tip(objects, remote), view.facts.tip, _MOST_COUNTED + 1)
    if not notes:
        return None
    from rltrack.store.hooks import Hooks

    has_purge = bool(PurgeLedger(repository).replacement.read())
    is_carried = Hooks(repository).are_active()
    return Unpushed(remote, min(notes, _MOST_COUNTED), notes > _MOST_COUNTED, has_purge, is_carried)
