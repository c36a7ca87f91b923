"""Sim-to-real transfers, gate episodes and their outcomes."""

from rltrack.tracker.workspace import Workspace


class Transferring(Workspace):
    pass
