"""Weights, which stay out of git, and where they came from."""

from __future__ import annotations

from rltrack.records.models.base import Body, Evidence, Name, Sha256, Step, Text


class Checkpoint(Body):
    """A file's SHA-256, or that of a folder's sorted paths and digests."""

    kind = "checkpoint"
    is_definition = True

    sha256: Sha256


class Save(Body):
    """A checkpoint was seen. Its edges name the run or the checkpoints that made it, if any."""

    kind = "save"
    needs = (("about", "checkpoint"),)

    name: Name | None
    location: Text | None
    step: Step | None
    evidence: Evidence
