"""Long curves made short enough to draw."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import numpy
    from numpy.typing import NDArray

Floats: TypeAlias = "NDArray[numpy.float64]"


def _ends(count: int, buckets: int) -> list[int]:
    buckets = min(buckets, count)
    return [count * bucket // buckets for bucket in range(buckets + 1)] if count else [0]


def extremes(values: Floats, buckets: int) -> list[int]:
    """Where the ends are, and each bucket's lowest and highest value, so that no spike is lost."""
    if len(values) <= 2 * buckets:
        return list(range(len(values)))
    kept = {0, len(values) - 1}
    for start, end in pairwise(_ends(len(values), buckets)):
        kept |= {start + int(values[start:end].argmin()), start + int(values[start:end].argmax())}
    return sorted(kept)


def bucket_means(values: Floats, buckets: int) -> list[float]:
    """Smoothing starts from these, since extremes would bias it."""
    import numpy

    ends = _ends(len(values), buckets)
    sizes = numpy.diff(ends)
    # Divided first, so that no sum overflows.
    means = numpy.add.reduceat(values / sizes.repeat(sizes), ends[:-1]) if len(values) else values
    return list(means.tolist())
