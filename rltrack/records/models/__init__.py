"""One model per record kind. They check what enters the store, so reads need not load them."""

from rltrack.records.models import checkpoints, corrections, evals, runs, versions
from rltrack.records.models.base import KINDS

__all__ = ["KINDS", "checkpoints", "corrections", "evals", "runs", "versions"]
