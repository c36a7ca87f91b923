"""Running trainers and scorers, and checking their receipts."""

from rltrack.tracker.workspace import Workspace


class Training(Workspace):
    pass
