"""What the readers return and the writers take."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import Any

from rltrack.metrics.points import DEFAULT_AXIS, Number


@dataclass(frozen=True)
class Series:
    """One metric's points, as columns of equal length."""

    metric: str
    steps: Sequence[int]
    values: Sequence[Number]
    tags: Mapping[str, str] = field(default_factory=dict)
    axis: str = DEFAULT_AXIS
    wall_clock_ms: Sequence[int | None] | None = None

    def points(self) -> Iterator[tuple[int, Number, int | None]]:
        """Step, value and clock as Python numbers, whatever holds the columns."""
        clocks = _plain(self.wall_clock_ms)
        if clocks is None:
            clocks = repeat(None, len(self.steps))
        return zip(_plain(self.steps), _plain(self.values), clocks, strict=True)


def _plain(column: Any) -> Any:
    return column.tolist() if hasattr(column, "tolist") else column


@dataclass(frozen=True)
class Attempt:
    """A stretch of training. It supersedes what earlier attempts hold from `from_step` on."""

    from_step: int | None
    series: tuple[Series, ...]


@dataclass(frozen=True)
class Notice:
    """Something the user should hear about a file that was read all the same."""

    code: str
    message: str


@dataclass(frozen=True)
class ImportedRun:
    name: str
    format: str
    digest: str
    """BLAKE3 of the points, which a move, a new name or another separator leaves as it is."""
    files: tuple[Path, ...]
    attempts: tuple[Attempt, ...]
    step_column: str | None
    config: dict[str, Any] | None
    """As the files hold it: secrets have not been scrubbed."""
    environment_id: str | None
    seed: int | None
    status: str
    notices: tuple[Notice, ...]

    @property
    def has_finite_value(self) -> bool:
        return any(
            math.isfinite(value)
            for attempt in self.attempts
            for series in attempt.series
            for value in series.values
        )


@dataclass(frozen=True)
class RunSeries:
    """A series to export. Runs are told apart by `run` alone, so give each its own name."""

    run: str
    series: Series
    attempt: int = 0
    from_step: int | None = None
