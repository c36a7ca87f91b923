"""Which curves repeat another's values, as when a trainer writes two formats."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rltrack.formats.parsed import Curve

Values = NDArray[np.float32]
_FEW = 4
# Every curve is given this value, so that one with no finite value is part of them all.
_IN_ALL = np.float32("inf")


class _Lookup(NamedTuple):
    """Values in order, each with the number of the curve that it is from."""

    values: Values
    curves: NDArray[np.intp]

    @classmethod
    def of(cls, columns: list[Values]) -> _Lookup:
        values = np.concatenate(columns)
        order = np.argsort(values)
        return cls(values[order], np.repeat(range(len(columns)), [*map(len, columns)])[order])

    def counts(self, values: Values) -> NDArray[np.intp]:
        return self.values.searchsorted(values, "right") - self.values.searchsorted(values)

    def holders(self, values: Values) -> list[int]:
        starts, ends = (self.values.searchsorted(values, side) for side in ("left", "right"))
        held = ends > starts
        spans = zip(starts[held], ends[held], strict=True)
        return [curve for start, end in spans for curve in self.curves[start:end].tolist()]


class Copies:
    """Steps are not compared: Ray counts iterations in its event files, timesteps in its tables."""

    def __init__(self, curves: list[Curve]) -> None:
        self._curves = curves
        self._values: dict[int, tuple[Values, int]] = {}

    def are_alike(self, first: Curve, second: Curve) -> bool:
        """Whether the shorter curve's values are all in the longer."""
        (part, _), (whole, _) = sorted(map(self._read, (first, second)), key=lambda read: read[1])
        return bool((whole[whole.searchsorted(part)] == part).all())

    def suspects(self, curves: list[Curve]) -> list[Curve]:
        """All that are like one of these: the one that least are like, since any will do.

        Of two curves that are alike, one holds the other's rarest value.
        """
        counted = []
        for curve in curves:
            values, rarest = self._read(curve)[0], self._rarest(curve)
            count = self._by_value.counts(rarest).sum() + self._by_rarest.counts(values).sum()
            counted.append((count, values, rarest))
            if count <= _FEW:
                break
        _, values, rarest = min(counted, key=lambda each: each[0])
        found = self._by_value.holders(rarest) + self._by_rarest.holders(values)
        return [self._curves[number] for number in found]

    @cached_property
    def _by_value(self) -> _Lookup:
        return _Lookup.of([self._read(curve)[0] for curve in self._curves])

    @cached_property
    def _by_rarest(self) -> _Lookup:
        return _Lookup.of([self._rarest(curve) for curve in self._curves])

    def _rarest(self, curve: Curve) -> Values:
        values = self._read(curve)[0]
        return values[[self._by_value.counts(values).argmin()]]

    def _read(self, curve: Curve) -> tuple[Values, int]:
        """Its distinct values in order, as float32, and how many of its points are finite."""
        if id(curve) not in self._values:
            with np.errstate(over="ignore"):
                values = np.array(curve.values, np.float64).astype(np.float32)
            finite = values[np.isfinite(values)]
            self._values[id(curve)] = np.unique(np.append(finite, _IN_ALL)), len(finite)
        return self._values[id(curve)]
