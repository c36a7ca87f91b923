"""The recursive training loop."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rltrack.api.deferred import Deferred
from rltrack.tracker.workspace import Workspace

if TYPE_CHECKING:
    import rltrack.execution.loops.controller
    import rltrack.tracker.loop_status
else:
    rltrack = Deferred("rltrack")


class Looping(Workspace):
    run_loop = rltrack.execution.loops.controller.run_loop
    resume_loop = rltrack.execution.loops.controller.resume_loop
    loop_status = rltrack.tracker.loop_status.loop_status
    loops = rltrack.tracker.loop_status.loops
