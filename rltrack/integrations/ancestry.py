"""Weights that pass from one run to the next with no recorded file between them.

A model is marked with the run that trains it, so that the next run to train it has that parent.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeAlias

import rltrack
from rltrack.records.refusals import NotFound

MARK = "_rltrack_run"
Holder: TypeAlias = dict[str, Any]  # Lasts as the weights do, such as a model's `vars()`.


def marked_run(holders: Iterable[Holder]) -> str | None:
    marks = (holder.get(MARK) for holder in holders)
    return next((mark for mark in marks if mark and isinstance(mark, str)), None)


def holders_in(module: Any) -> list[Holder]:
    """All the layers of a torch module, since a script may wrap or unwrap it between runs."""
    return [vars(layer) for layer in module.modules()]


def unknown_run() -> str:
    """The mark of weights that were trained while nothing was recording."""
    return f"run-{os.urandom(32).hex()}"


def stand_in(run: str) -> str:
    """A checkpoint for whatever weights the run made: external, if the store lacks that run."""
    checkpoint = "sha256:" + hashlib.sha256(f"weights of {run}".encode()).hexdigest()
    with suppress(NotFound):
        tracker = rltrack.open()
        tracker.save_checkpoint(run, checkpoint, name=f"{tracker.run(run).name[:240]} (in memory)")
    return checkpoint
