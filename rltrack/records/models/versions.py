"""Versions of environments and benchmarks, and where they were declared."""

from __future__ import annotations

from typing import Self

from pydantic import model_validator

from rltrack.records.models.base import Body, Name, Sha256, Text
from rltrack.records.models.specs import BenchmarkSpec, EnvironmentSpec, RepositoryPath, Spec


class Version(Body):
    is_definition = True

    name: Name
    spec: Spec
    files: dict[RepositoryPath, Sha256]
    packages: dict[Name, Name]

    @model_validator(mode="after")
    def _defaults_are_spelled_out(self) -> Self:
        if missing := type(self.spec).model_fields.keys() - self.spec.model_fields_set:
            raise ValueError(f"its spec lacks {min(missing)}")
        return self


class Environment(Version):
    """An environment's spec, with the digests of its files and the versions of its packages."""

    kind = "env"

    spec: EnvironmentSpec


class Benchmark(Version):
    """A benchmark's spec, with the digests of its files and the versions of its packages."""

    kind = "benchmark"

    spec: BenchmarkSpec


class Declaration(Body):
    """A worktree held this version, with its spec in `path` if that is a file of the checkout."""

    kind = "declaration"
    needs = (("about", None),)

    worktree: Name
    path: RepositoryPath | None
    outside_git: list[RepositoryPath]
    meanings: dict[RepositoryPath, Sha256]  # Digests that ignore comments and formatting.


class Equation(Body):
    """Two versions behave alike."""

    kind = "equation"
    needs = (("about", None),)

    reason: Text


class Retirement(Body):
    """A version was replaced on purpose, and its results stand as history."""

    kind = "retirement"
    needs = (("about", None),)

    reason: Text
