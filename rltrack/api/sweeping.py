"""Sweeps, and refreshing stale results."""

from rltrack.tracker.workspace import Workspace


class Sweeping(Workspace):
    pass
