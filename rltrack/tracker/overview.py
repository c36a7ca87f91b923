"""What a page needs in order to offer choices and to notice changes."""

from __future__ import annotations

import contextlib
import hashlib
import os
from dataclasses import dataclass

from rltrack.rules.staleness import State
from rltrack.tracker.labels import names
from rltrack.tracker.pins import VERSION_KINDS
from rltrack.tracker.results import Listing
from rltrack.tracker.spools import liveness, open_spools, spooled_runs
from rltrack.tracker.standing import marks
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads


@dataclass
class RecordRow:
    id: str
    name: str
    state: State


@reads
def records(view: View, kind: str) -> Listing[RecordRow]:
    """Every record of a kind, such as `sweep`, newest first."""
    ids = [record.id for record in reversed(view.facts.of_kind(kind))]
    called, marked = names(view.facts, ids), marks(view) if ids else {}
    return Listing([RecordRow(i, called[i], marked.get(i, "current")) for i in ids])


@reads
def revision(view: View) -> str:
    """A token that changes with the store, the pinned files, and the metrics of live runs."""
    parts: list[object] = [view.facts.tip, view.head]
    for version in view.facts.of_kind(*VERSION_KINDS):
        changed = [pin.what for pin in view.checkout.drift(version.id)]
        parts.append([(each, view.checkout.files.digest(each)) for each in changed])
    for path in view.spools:
        with contextlib.suppress(FileNotFoundError):  # Sealed meanwhile, which moved the tip.
            parts.append(os.path.getsize(path))
    for run in spooled_runs(view.facts, view.spools):
        parts += map(liveness, open_spools(view.spools, run))
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
