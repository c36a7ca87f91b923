"""Reading a repository's code without running it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rltrack.api.deferred import Deferred
from rltrack.tracker.workspace import Workspace

if TYPE_CHECKING:
    import rltrack.tracker.repository_audit
else:
    rltrack = Deferred("rltrack")


class Auditing(Workspace):
    audit = rltrack.tracker.repository_audit.audit_in
