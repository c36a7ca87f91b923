"""Running trainers and scorers, and checking their receipts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rltrack.api.deferred import Deferred
from rltrack.tracker.workspace import Workspace

if TYPE_CHECKING:
    import rltrack.execution.scoring
    import rltrack.execution.training
    import rltrack.execution.verification
    import rltrack.tracker.runs
else:
    rltrack = Deferred("rltrack")


class Training(Workspace):
    exec_run = rltrack.execution.training.exec_run
    resume_run = rltrack.tracker.runs.resume_run
    verify_run = rltrack.execution.verification.verify_run
    exec_eval = rltrack.execution.scoring.exec_eval
