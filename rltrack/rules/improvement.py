"""Whether a candidate beats its parent on held-out scores, under each rule."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from rltrack.records.record import Record, short
from rltrack.records.refusals import Refusal
from rltrack.rules.ranking import exact, exact_mean, mean_score, saturated, sign_of


class Contest(NamedTuple):
    """An approval's terms, its held-out benchmark's spec, and each side's results on that."""

    terms: Mapping[str, Any]
    spec: Mapping[str, Any]
    candidate: Sequence[Record]
    incumbent: Sequence[Record]

    @property
    def sign(self) -> int:
        return sign_of(self.spec["direction"])

    @property
    def span(self) -> float:
        """The rules that ask for it hold only for scores within the bounds."""
        low, high = self.spec["bounds"]
        for result in (*self.candidate, *self.incumbent):
            if not low <= result.body["score"] <= high:
                raise Refusal(
                    "invalid_evidence",
                    f"{short(result.id)} is outside the held-out bounds, {self.spec['bounds']}",
                    "Retract it, and have it excused with `rltrack approval amend --excuse`.",
                    {"id": result.id},
                )
        return float(high - low)

    @property
    def gain(self) -> Fraction:
        return self.sign * (
            exact_mean(_scores(self.candidate)) - exact_mean(_scores(self.incumbent))
        )


@dataclass
class Improvement:
    """Gains are in the benchmark's own unit, and positive is better whatever its direction."""

    rule: str
    gain: float
    lower_bound: float | None  # None under `gain`, which allows nothing for noise.
    n: int  # Results, pairs or samples, as the rule counts them.
    decision: str  # `sufficient`, `insufficient`, or for a plan `futile` or `exhausted`.
    zero_variance: bool = False  # All differences were equal, so the bound has no width.


def measure_improvement(contest: Contest) -> Improvement:
    """Refuses if the evidence is not of the kind, or the amount, that the rule needs."""
    found = _RULES[contest.terms["rule"]](contest)
    if found.decision == "sufficient" and contest.gain <= 0:
        # Results that the rule cannot use, such as those without a seed, still count against it.
        return Improvement(found.rule, saturated(contest.gain), None, found.n, "insufficient")
    return found


def _gain(contest: Contest) -> Improvement:
    n = min(len(contest.candidate), len(contest.incumbent))
    _require_samples(n, contest.terms["min_samples"], "results of each side")
    gain = contest.gain
    return Improvement("gain", saturated(gain), None, n, _decision(contest, gain))


def _paired_t(contest: Contest) -> Improvement:
    from rltrack.rules.statistics import paired_lower_bound

    ours, theirs = _by_seed(contest.candidate), _by_seed(contest.incumbent)
    if unmatched := sorted(ours.keys() ^ theirs.keys()):
        lacking = "the parent" if unmatched[0] in ours else "the candidate"
        raise Refusal(
            "unmatched_seeds",
            f"{lacking} has no held-out score with seed {unmatched[0]}",
            "Score both on the same seeds, with `eval record --seed`.",
            {"seeds": unmatched},
        )
    _require_samples(len(ours), max(2, contest.terms["min_samples"]), "seeds (--seed)")
    differences = [
        saturated(contest.sign * (exact_mean(_scores(ours[s])) - exact_mean(_scores(theirs[s]))))
        for s in sorted(ours)
    ]
    found = paired_lower_bound(differences, confidence=1 - contest.terms["alpha"])
    decision, is_flat = _decision(contest, found.lower_bound), found.zero_variance
    return Improvement("paired-t", found.mean, found.lower_bound, found.n, decision, is_flat)


def _hoeffding(contest: Contest) -> Improvement:
    (ours, n), (theirs, m) = _pooled(contest.candidate), _pooled(contest.incumbent)
    _require_samples(min(n, m), contest.terms["min_samples"], "samples of each side (--samples)")
    spread = contest.span * math.sqrt(math.log(2 / contest.terms["alpha"]) / 2)
    gain = saturated(contest.sign * (ours - theirs))
    bound = gain - spread * (math.sqrt(1 / n) + math.sqrt(1 / m))
    return Improvement("hoeffding", gain, bound, min(n, m), _decision(contest, bound))


def _pooled(results: Sequence[Record]) -> tuple[Fraction, int]:
    """Scoring one seed again, or giving no seed, shows no new samples, and so adds none."""
    groups: dict[int | None, list[Record]] = {}
    for result in results:
        if result.body["samples"]:
            groups.setdefault(result.body["seed"], []).append(result)
    sizes = {seed: min(each.body["samples"] for each in group) for seed, group in groups.items()}
    total = sum(sizes.values())
    weighted = (exact_mean(_scores(groups[seed])) * size / total for seed, size in sizes.items())
    return sum(weighted, Fraction()), total


def _sequential(contest: Contest) -> Improvement:
    """The first look that decides is final, so scoring further seeds cannot rescue a failure."""
    terms, sides = contest.terms, (_by_seed(contest.candidate), _by_seed(contest.incumbent))
    seeds, looks = terms["plan"]["seeds"], terms["plan"]["looks"]
    total, done, span = Fraction(), 0, contest.span
    for n in looks:
        if waiting := [s for s in seeds[done:n] if any(s not in side for side in sides)]:
            raise Refusal(
                "insufficient_samples",
                f"the plan's look at {n} seeds waits for {len(waiting)}, from seed {waiting[0]}",
                "Score the candidate and its parent on those, with `eval record --seed`.",
                {"decision": "continue", "look": n, "seeds": waiting},
            )
        for seed in seeds[done:n]:
            total += contest.sign * (_sole_score(sides[0][seed]) - _sole_score(sides[1][seed]))
        done, gain = n, saturated(total / n)
        error = span * math.sqrt(2 * math.log(2 * len(looks) / terms["alpha"]) / n)
        if n >= terms["min_samples"] and abs(gain - terms["min_gain"]) > error:
            decision = "sufficient" if gain > terms["min_gain"] else "futile"
            return Improvement("sequential", gain, gain - error, n, decision)
    return Improvement("sequential", gain, gain - error, done, "exhausted")


def _sole_score(results: Sequence[Record]) -> Fraction:
    if len(set(_scores(results))) > 1:
        raise Refusal(
            "eval_plan_drift",
            f"seed {results[0].body['seed']} of the plan has different scores:"
            f" {', '.join(short(result.id) for result in results)}",
            "Retract the wrong one, and have it excused with `rltrack approval amend --excuse`.",
            {"ids": [result.id for result in results]},
        )
    return exact(results[0].body["score"])


def _decision(contest: Contest, gain: Fraction | float) -> str:
    return "sufficient" if gain > 0 and gain >= exact(contest.terms["min_gain"]) else "insufficient"


def _require_samples(found: int, needed: int, what: str) -> None:
    if found < needed:
        raise Refusal(
            "insufficient_samples",
            f"the rule needs {needed} or more held-out {what}, and there are {found}",
            "Record more with `rltrack eval record`, for the candidate and its parent.",
            {"n": found, "needed": needed},
        )


def _by_seed(results: Sequence[Record]) -> dict[int, list[Record]]:
    found: dict[int, list[Record]] = {}
    for result in results:
        if result.body["seed"] is not None:
            found.setdefault(result.body["seed"], []).append(result)
    return found


def _scores(results: Sequence[Record]) -> list[float]:
    return [result.body["score"] for result in results]


def mean_of(results: Sequence[Record]) -> float:
    return mean_score(_scores(results))


_RULES: dict[str, Callable[[Contest], Improvement]] = {
    "gain": _gain,
    "paired-t": _paired_t,
    "hoeffding": _hoeffding,
    "sequential": _sequential,
}
