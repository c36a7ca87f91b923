"""The spec files that users write for environments and benchmarks."""

from __future__ import annotations

import difflib
import math
import posixpath
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_validator,
)

from rltrack.records.models.base import Model, Name, Text


def _inside_repository(path: str) -> str:
    normal = posixpath.normpath(path.replace("\\", "/"))
    if normal.split("/")[0] in ("", "..") or ".git" in normal.lower().split("/") or "\0" in normal:
        raise ValueError("should be inside the repository, relative to its root")
    return normal


def _number_as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


def _as_set(items: list[Any]) -> list[Any]:
    return sorted(set(items))


RepositoryPath = Annotated[Text, AfterValidator(_inside_repository)]
Label = Annotated[Name, BeforeValidator(_number_as_text)]
Names = Annotated[list[Name], BeforeValidator(_listed), AfterValidator(_as_set)]


class SeedRange(Model):
    """Both ends are included."""

    model_config = ConfigDict(serialize_by_alias=True)
    first: int = Field(alias="from")
    last: int = Field(alias="to")

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.first > self.last:
            raise ValueError("`from` should not be above `to`")
        return self


class SeededTask(Model):
    """Without seeds, a task stands for all of its seeds."""

    id: Label
    seeds: (
        Annotated[
            Annotated[list[int], Field(min_length=1), AfterValidator(_as_set), Tag("<list>")]
            | Annotated[SeedRange, Tag("<range>")],
            Discriminator(lambda v: "<range>" if isinstance(v, dict | SeedRange) else "<list>"),
        ]
        | None
    ) = None


class TaskFile(Model):
    file: RepositoryPath
    field: Name | None = None


def _task_form(task: Any) -> str:
    if isinstance(task, dict):
        return "<file>" if "file" in task else "<seeded>"
    if isinstance(task, TaskFile):
        return "<file>"
    return "<seeded>" if isinstance(task, SeededTask) else "<id>"


Task = Annotated[
    Annotated[Label, Tag("<id>")]
    | Annotated[SeededTask, Tag("<seeded>")]
    | Annotated[TaskFile, Tag("<file>")],
    Discriminator(_task_form),
]


class Spec(Model):
    """Keys beyond those listed are kept, and are part of the version."""

    model_config = ConfigDict(extra="allow")

    name: Label
    version: Label
    task_suite: Annotated[list[Task], Field(min_length=1), BeforeValidator(_listed)]
    sources: Annotated[list[RepositoryPath], BeforeValidator(_listed), AfterValidator(_as_set)] = []
    packages: Names = []

    @model_validator(mode="before")
    @classmethod
    def _normal_form(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        # `source` for `sources` would silently pin nothing.
        unused = [name for name in cls.model_fields if name not in fields]
        for key in sorted(fields.keys() - cls.model_fields.keys()):
            if meant := difflib.get_close_matches(key.lower(), unused, n=1, cutoff=0.85):
                raise ValueError(f"the key {key!r} looks like a misspelling of {meant[0]!r}")
        labels = ("name", "version", "objective_version")
        return {k: v if k in labels else _fold_numbers(v, k) for k, v in fields.items()}


def _fold_numbers(value: Any, where: str) -> Any:
    """Spell `1.0` as `1`, so that a spec's id does not depend on who formatted it."""
    if isinstance(value, dict):
        return {key: _fold_numbers(item, f"{where}.{key}") for key, item in value.items()}
    if isinstance(value, list):
        return [_fold_numbers(item, where) for item in value]
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError(f"{where} is not a finite number; write it as text if you mean it")
        return int(value) if value.is_integer() else value
    return value


class EnvironmentSpec(Spec):
    noun = "environment"

    reward_specification: dict[str, Any] | Text


class PassCriteria(Model):
    at_least: float | None = None
    at_most: float | None = None


def _lower_case(value: Any) -> Any:
    return value.strip().lower().replace("ise", "ize") if isinstance(value, str) else value


class BenchmarkSpec(Spec):
    noun = "benchmark"

    scoring_function: Text
    direction: Annotated[Literal["maximize", "minimize"], BeforeValidator(_lower_case)]
    pass_criteria: PassCriteria = PassCriteria.model_construct()
    contaminated_environments: Names = []
    held_out: bool = True
    objective: Text = Field(default_factory=lambda fields: fields.get("scoring_function"))
    objective_version: Label = "1"
    scale: Annotated[float, Field(gt=0)] = 1.0
    bounds: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None

    @model_validator(mode="after")
    def _ordered_bounds(self) -> Self:
        if self.bounds and self.bounds[0] >= self.bounds[1]:
            raise ValueError("bounds should be [lowest, highest]")
        return self
