"""Keeping training and judging apart: a judge has its device to itself."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator

from rltrack.records.refusals import TryAgain
from rltrack.store.git import Repository
from rltrack.system import try_lock
from rltrack.tracker.labels import name_of
from rltrack.tracker.run_state import run_state
from rltrack.tracker.spools import owner_liveness, spooled_runs
from rltrack.tracker.view import View

CPU = "cpu"


@contextlib.contextmanager
def holding(
    repository: Repository, name: str, busy: TryAgain, *, shared: bool = False
) -> Iterator[None]:
    """A lock of this clone, without waiting. The kernel frees it if we die."""
    os.makedirs(folder := os.path.join(repository.home, "study-locks"), exist_ok=True)
    with open(os.path.join(folder, name), "ab") as file:
        if not try_lock(file.fileno(), shared=shared):
            raise busy
        yield


def _busy(device: str, user: str) -> TryAgain:
    return TryAgain(
        "device_busy", f"{user} is using the device {device}", "Try again when it has ended."
    )


@contextlib.contextmanager
def using(repository: Repository, devices: Iterable[str], *, alone: bool) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for device in devices:
            busy = _busy(device, "a study's job or judge")
            stack.enter_context(holding(repository, f"device {device}", busy, shared=not alone))
        yield


def require_idle(view: View, device: str) -> None:
    """Of this clone's other runs, one that does not say which GPUs it sees may use any device."""
    for run in spooled_runs(view.facts, view.spools):
        state = run_state(view.facts, run)
        if owner_liveness(view.spools, run, state.attempt) == "running":
            command = state.starts[-1].body.get("command") or {"variables": {}}
            visible = command["variables"].get("CUDA_VISIBLE_DEVICES")
            if visible is None or device in (visible.replace(",", " ").split() or [CPU]):
                raise _busy(device, f"the run {name_of(view.facts, run)}")
