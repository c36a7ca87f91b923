"""The code that a run really used."""

from __future__ import annotations

from typing import NamedTuple

from rltrack.tracker.snapshot_refs import push_snapshots as push_snapshots
from rltrack.tracker.snapshot_refs import snapshots_shared as snapshots_shared
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace


class Code(NamedTuple):
    commit: str | None


UNKNOWN_CODE = Code(None)  # For a run that was trained somewhere else, such as an imported one.


def capture_code(workspace: Workspace) -> Code:
    """Call it before taking the lock."""
    return Code(workspace.store.objects.resolve("HEAD"))


def pin_code(view: View, run: str, attempt: int, code: Code) -> None:
    """The run's own event already names the commit."""
