"""Code snapshots, reviews, names, notes and tags."""

from rltrack.tracker.workspace import Workspace


class Curating(Workspace):
    pass
