"""Contamination, generations, promotion and approvals."""

from rltrack.tracker.workspace import Workspace


class Governing(Workspace):
    pass
