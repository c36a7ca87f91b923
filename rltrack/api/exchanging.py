"""Moving logs and results in and out."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rltrack.api.deferred import Deferred
from rltrack.tracker.workspace import Workspace

if TYPE_CHECKING:
    import rltrack.tracker.eval_imports
    import rltrack.tracker.exports
    import rltrack.tracker.run_exports
    import rltrack.tracker.run_imports
else:
    rltrack = Deferred("rltrack")


class Exchanging(Workspace):
    import_runs = rltrack.tracker.run_imports.import_runs
    import_evals = rltrack.tracker.eval_imports.import_evals
    export_runs = rltrack.tracker.run_exports.export_runs
    export = rltrack.tracker.exports.export
