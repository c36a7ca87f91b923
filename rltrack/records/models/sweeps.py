"""Sweeps, and which runs are their arms."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, StringConstraints, model_validator

from rltrack.records.models.base import Body, Name
from rltrack.records.models.specs import RepositoryPath
from rltrack.records.refusals import BadInput
from rltrack.records.search_space import RULE_PATTERN, require_searchable


class Sweep(Body):
    """A search and the rule that judges it, fixed before any result.

    Its arms are each configuration with each seed. An arm becomes a run when it starts.
    """

    kind = "sweep"
    needs = (("environment", "env"),)

    name: Annotated[Name, StringConstraints(max_length=200)]
    algorithm: Name | None
    search_space: dict[Name, list[Any]] | None  # Every combination, or else
    samples: list[dict[Name, Any]] | None  # the configurations that a random search drew.
    seeds: list[int] | None
    selection_rule: Annotated[str, StringConstraints(pattern=f"^{RULE_PATTERN}$")]
    step_tolerance: float = Field(ge=0, lt=1)  # By what share arms' last steps may differ.
    command: Annotated[list[str], Field(min_length=1)] | None
    dialect: Literal["rltrack", "wandb"]  # How the command takes an arm's values.
    has_home_paths: bool  # `~/` stands for a home folder that was taken out.
    timeout: PositiveFloat | None
    base: RepositoryPath | None  # The weights that arms start from; the sweep cites their digest.
    inputs: list[RepositoryPath]
    checkpoints: list[str]
    watch: list[str]
    step_column: Name | None

    @model_validator(mode="after")
    def _has_arms(self) -> Self:
        try:
            require_searchable(self.search_space, self.samples, self.seeds)
        except BadInput as refusal:
            raise ValueError(refusal.message) from None
        return self


class Arm(Body):
    """The run that it is about is this arm of a sweep."""

    kind = "arm"
    needs = (("about", "run"), ("arm", "sweep"))

    number: PositiveInt
