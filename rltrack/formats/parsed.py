"""A log as one reader found it, before logs are grouped into runs and cut into attempts."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterable, MutableSequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rltrack.formats.model import Notice
from rltrack.metrics.points import DEFAULT_AXIS, Number


class CurveKey(NamedTuple):
    metric: str
    axis: str = DEFAULT_AXIS
    tags: tuple[tuple[str, str], ...] = ()


@dataclass
class Curve:
    """Points in the order written."""

    steps: MutableSequence[int] = field(default_factory=lambda: array("q"))
    values: MutableSequence[Number] = field(default_factory=list)
    clocks: MutableSequence[int | None] = field(default_factory=list)
    positions: MutableSequence[int] = field(default_factory=lambda: array("q"))
    """Each point's line or record, which orders it against the points of other curves."""

    def add(self, step: int, value: Number, clock: int | None = None, position: int = 0) -> None:
        self.steps.append(step)
        self.values.append(value)
        self.clocks.append(clock)
        self.positions.append(position)

    def extend(
        self,
        steps: Iterable[int],
        values: Iterable[Number],
        clocks: Iterable[int | None],
        positions: Iterable[int],
    ) -> None:
        self.steps.extend(steps)
        self.values.extend(values)
        self.clocks.extend(clocks)
        self.positions.extend(positions)

    def merge(self, other: Curve) -> None:
        """Add points that may have been written between these."""
        is_mixed = bool(self.steps) and other.positions[0] < self.positions[-1]
        self.extend(other.steps, other.values, other.clocks, other.positions)
        if is_mixed:
            order = sorted(range(len(self.positions)), key=self.positions.__getitem__)
            vars(self).update(vars(self.picked(order)))

    def picked(self, indices: list[int]) -> Curve:
        part = Curve()
        columns: tuple[Any, ...] = (self.steps, self.values, self.clocks, self.positions)
        part.extend(*(map(column.__getitem__, indices) for column in columns))
        return part


@dataclass
class Log:
    format: str
    files: list[Path]
    notices: list[Notice]
    home: Path
    """The run's folder."""
    curves: dict[CurveKey, Curve] = field(default_factory=lambda: defaultdict(Curve))
    owns_home: bool = True
    """A trainer gives each run a folder. Loose tables may share one with other runs."""
    interleaved: bool = False
    """Whether the curves' positions can be compared with each other."""
    stated_attempts: dict[int, int | None] | None = None
    """Each attempt's `from_step`, where the file says. Positions are then attempt numbers."""
    label: str | None = None
    """What tells this run from others in the same file."""
    name: str | None = None
    step_column: str | None = None
    config: dict[str, Any] | None = None
    environment_id: str | None = None
    status: str = "finished"
    """As the tool that kept the log recorded it."""
