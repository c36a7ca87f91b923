"""Code snapshots, reviews, names, notes and tags."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rltrack.api.deferred import Deferred
from rltrack.tracker.workspace import Workspace

if TYPE_CHECKING:
    import rltrack.tracker.annotations
    import rltrack.tracker.restore
    import rltrack.tracker.review
else:
    rltrack = Deferred("rltrack")


class Curating(Workspace):
    run_code = rltrack.tracker.restore.run_code
    restore_run = rltrack.tracker.restore.restore_run
    materialise = rltrack.tracker.restore.materialise

    review = rltrack.tracker.review.review

    rename = rltrack.tracker.annotations.rename
    note = rltrack.tracker.annotations.note
    tag = rltrack.tracker.annotations.tag
