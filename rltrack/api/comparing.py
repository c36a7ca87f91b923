"""Comparing runs, and statistics over seeds."""

from rltrack.tracker.workspace import Workspace


class Comparing(Workspace):
    pass
