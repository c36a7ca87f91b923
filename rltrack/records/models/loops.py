"""A training loop, and the chain of its steps."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, StringConstraints

from rltrack.records.models.base import Body, Model, Name, Sha256, Text
from rltrack.records.models.specs import RepositoryPath

_Amount = Annotated[int, Field(ge=0, lt=2**63)]


class Allowance(Model):
    """The most that one job may use."""

    seconds: Annotated[float, Field(gt=0, lt=1e9)] = 3600.0
    env_steps: _Amount | None = None
    disk_bytes: _Amount | None = None


class Allowances(Model):
    collect: Allowance = Allowance.model_construct()
    train: Allowance = Allowance.model_construct()
    evaluate: Allowance = Allowance.model_construct()


class Stops(Model):
    target: float | None = None  # A held-out score that is good enough.
    patience: NonNegativeInt = 0  # Failed or rejected attempts in a row that are put up with.
    gap_window: Annotated[int, Field(ge=2)] | None = 3
    gap_rise: Annotated[float, Field(ge=0)] = 0.0  # Over the window. Less than this is noise.
    attempts: PositiveInt | None = None


class Loop(Body):
    """All that decides what a loop does. It is no result, so it only cites its inputs."""

    kind = "loop"
    needs = (("cites", "env"), ("cites", "approval"))

    name: Annotated[Name, StringConstraints(max_length=200)]
    # A Python class, as `module:Class` or `file.py:Class`, or a command.
    trainer: (
        Annotated[str, StringConstraints(pattern=r"^[^:]+:\w+$")]
        | Annotated[list[str], Field(min_length=1)]
    )
    config: dict[str, Any] = {}
    seed: int = 0
    eval_seeds: Annotated[list[int], Field(min_length=1, max_length=100_000)] | None = None
    base: RepositoryPath | None = None  # Without it, the trainer makes the first weights.
    inputs: list[RepositoryPath] = []
    cpus: PositiveInt | None = None
    gpus: NonNegativeInt = 0
    allowance: Allowances = Allowances.model_construct()
    stop: Stops = Stops.model_construct()


class LoopStep(Body):
    """One thing that a loop did. It cites the spend, run, generation or results of that."""

    kind = "loop_step"
    needs = (("about", "loop"), ("follows", None))

    attempt: NonNegativeInt  # Attempt 0 makes and scores the root.
    phase: Literal["collect", "train", "evaluate", "promote", "confirm", "stop", "retry"]
    status: Literal["started", "finished", "failed", "crashed", "rejected"]
    controller: Name  # Tells one clone from another without naming it.
    code: Name | None = None  # Why it failed or was rejected, or why the loop stopped.
    message: Text | None = None
    weights_sha256: Sha256 | None = None  # What the job was given, hashed just before.
    data_sha256: Sha256 | None = None
    output_sha256: Sha256 | None = None  # What it made,
    output: RepositoryPath | None = None  # and where that lies.
    metrics: dict[Name, float] = {}
