"""The code that a run really used."""

from __future__ import annotations

from typing import NamedTuple

from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace


class Code(NamedTuple):
    commit: str | None


def capture_code(workspace: Workspace) -> Code:
    """Call it before taking the lock."""
    return Code(workspace.store.objects.resolve("HEAD"))


def pin_code(view: View, run: str, attempt: int, code: Code) -> None:
    """The run's own event already names the commit."""
