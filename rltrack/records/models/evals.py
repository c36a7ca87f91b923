"""Scores."""

from __future__ import annotations

from pydantic import NonNegativeFloat, PositiveInt

from rltrack.records.models.base import Body, Evidence
from rltrack.records.models.commands import Command


class EvalResult(Body):
    """One score of one checkpoint on one benchmark."""

    kind = "eval"
    noun = "eval_result"
    needs = (("measured", "checkpoint"), ("measured", "benchmark"))

    score: float
    seed: int | None
    samples: PositiveInt | None
    evidence: Evidence
    command: Command | None
    seconds: NonNegativeFloat | None = None  # How long its scorer ran.
