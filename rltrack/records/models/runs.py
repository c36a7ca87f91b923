"""A run, and the events of its life."""

from __future__ import annotations

from typing import Any, Literal

from rltrack.records.models.base import Body, Model, Name, RecordId, Step, Text


class Receipt(Model):
    """What a repeat of the run would have to match."""

    noun = "receipt"

    seed_policy: Text
    library_versions: dict[Name, Name]
    device: Text
    environment_version: Text


class Run(Body):
    """A run started. This is also its first attempt."""

    kind = "run"
    needs = (("trained_on", "env"),)

    name: Name
    algorithm: Name | None
    config: dict[str, Any]
    seed: int | None
    group: Name | None
    receipt: Receipt | None


class Resume(Body):
    """A further attempt, which logs `from_step` anew; without it, it goes on where it logs."""

    kind = "resume"
    needs = (("about", "run"), ("follows", None))

    from_step: Step | None


class Finish(Body):
    """An attempt ended. Only the segments listed here count in a verdict."""

    kind = "finish"
    needs = (("about", "run"), ("follows", None))

    status: Literal["finished", "failed", "stopped", "crashed"]
    reason: Text | None
    segments: list[RecordId]
