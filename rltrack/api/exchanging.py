"""Moving logs and results in and out."""

from rltrack.tracker.workspace import Workspace


class Exchanging(Workspace):
    pass
