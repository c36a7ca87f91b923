"""One checkpoint, measured in two environments."""

from __future__ import annotations

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rltrack.records.models.base import Body, Evidence, Model, Name, RecordId, Step


class Measurement(Model):
    metric: Name
    direction: Literal["maximize", "minimize"]
    source: float
    target: float

    @model_validator(mode="after")
    def _gap_is_finite(self) -> Self:
        if not math.isfinite(self.source - self.target):
            raise ValueError("the gap is too large to hold")
        return self


class Transfer(Body):
    """Both environments are also its `environment` edges; the body says which is which."""

    kind = "transfer"
    needs = (("environment", "env"), ("measured", "checkpoint"))

    name: Name | None
    source: RecordId
    target: RecordId
    step: Step | None
    gaps: Annotated[list[Measurement], Field(min_length=1)]
    evidence: Evidence

    @model_validator(mode="after")
    def _is_a_comparison(self) -> Self:
        if self.source == self.target or len({m.metric for m in self.gaps}) < len(self.gaps):
            raise ValueError("it repeats an environment or a metric")
        return self
