"""Sharing the store between clones, and looking after it."""

from rltrack.tracker.workspace import Workspace


class Sharing(Workspace):
    pass
