"""The paired test: does a candidate beat an incumbent by more than seeds vary?"""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from rltrack.records.refusals import BadInput, Refusal


@dataclass
class PairedBound:
    """With `zero_variance` the bound has no width, which often means that seeds had no effect."""

    n: int
    mean: float
    standard_error: float
    lower_bound: float
    zero_variance: bool


def paired_lower_bound(differences: Iterable[float], confidence: float = 0.95) -> PairedBound:
    """The one-sided Student-t bound on the mean. Give one difference for each seed."""
    from scipy.special import stdtrit

    require_confidence(confidence)
    values = [float(difference) for difference in differences]
    n = len(values)
    if n < 2:
        raise Refusal(
            "insufficient_samples",
            f"a paired test needs at least 2 seeds, and there {'is 1' if n else 'are none'}",
            "Measure both sides on more seeds, the same ones for each.",
            {"n": n},
        )
    require_finite(values)
    try:  # The standard library sums exactly, so equal differences give a spread of exactly 0.
        mean, error = statistics.mean(values), statistics.stdev(values) / math.sqrt(n)
    except OverflowError:
        mean = error = math.inf
    bound = mean - float(stdtrit(n - 1, confidence)) * error
    require_finite([bound])
    # Equal gains on unequal scores differ by rounding, as 0.3 - 0.2 does from 0.2 - 0.1.
    return PairedBound(n, mean, error, bound, error <= 1e-12 * abs(mean))


def require_confidence(confidence: float) -> None:
    if not 0.5 < confidence < 1:
        raise BadInput(
            "invalid_confidence",
            f"the confidence is {confidence}, but should be above 0.5 and below 1",
            "Give it as a fraction, such as 0.95.",
        )


def require_finite(values: Iterable[float]) -> None:
    if not all(map(math.isfinite, values)):
        raise Refusal(
            "non_finite_value",
            "the values are not finite, or so large that their statistics overflow",
            "Check the scores, or record them on a smaller scale.",
        )
