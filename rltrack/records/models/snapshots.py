"""The code of an attempt, where that is not simply the commit in its event."""

from __future__ import annotations

from rltrack.records.models.base import Body, CommitId


class Snapshot(Body):
    """It is about the run, or the resume, that began the attempt."""

    kind = "snapshot"
    needs = (("about", None),)

    snapshot: CommitId | None  # None if the code is not known, as for an imported run.
    dirty: bool | None
    masked: list[str]  # Files that it holds with a secret taken out.
    omitted: list[str]  # Files whose uncommitted content it lacks: secret or too large.
