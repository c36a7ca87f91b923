"""Verdicts on gate results: whether they cover the gates, what moved, and the sim-to-real gap."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rltrack.records.refusals import Refusal

GateResults = Sequence[Mapping[str, Any]]


def require_every_gate(declared: Sequence[str], reported: Sequence[str]) -> None:
    """A gate that is left out could be the one that failed."""
    hint = f"Give one exit code for each of: {', '.join(declared)}."
    if not reported:
        raise Refusal("empty_gate_results", "there are no gate results", hint)
    if unknown := [name for name in reported if name not in declared]:
        message = f"the environment has no gate {', '.join(map(repr, unknown))}"
        raise Refusal("unknown_gate_result", message, hint, {"gates": unknown})
    if missing := [name for name in declared if name not in reported]:
        message = f"there is no result for {', '.join(map(repr, missing))}"
        raise Refusal("missing_gate_result", message, hint, {"gates": missing})


def ending(result: Mapping[str, Any]) -> str:
    return "timed out" if result["timed_out"] else f"exit {result['exit_code']}"


def failed_gates(results: GateResults) -> list[str]:
    return [result["name"] for result in results if ending(result) != "exit 0"]


@dataclass
class MovedGate:
    """`before` and `after` read `exit N` or `timed out`."""

    name: str
    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.name} ({self.before} → {self.after})"


def moved_gates(before: GateResults, after: GateResults) -> list[MovedGate]:
    """Every gate that ended otherwise, even where the verdict is the same."""
    was = {result["name"]: ending(result) for result in before}
    pairs = (MovedGate(r["name"], was.get(r["name"], "absent"), ending(r)) for r in after)
    return [gate for gate in pairs if gate.before != gate.after]


@dataclass
class Rates:
    """Over the pull requests that have both an episode and an outcome. Rates are None if none do.

    `gap` counts every episode, so a request that was tried often weighs more on one side only.
    `request_gap` gives each request the share of its episodes that passed.
    """

    gap: float | None
    pass_rate: float | None
    merge_rate: float | None
    passing_episodes: int
    cohort_episodes: int
    merged_requests: int
    cohort_requests: int
    request_gap: float | None
    false_passes: int  # Requests whose every episode passed, and that were not merged.
    false_fails: int  # Requests with no passing episode, and that were merged.


def rates(passes: Mapping[str, Sequence[bool]], merged: Mapping[str, bool]) -> Rates:
    """Both are keyed by pull request. A positive gap means that the gates flatter."""
    cohort = [(passes[link], merged[link]) for link in sorted(passes.keys() & merged.keys())]
    if not cohort:
        return Rates(None, None, None, 0, 0, 0, 0, None, 0, 0)
    passing, episodes = (sum(count(tries) for tries, _ in cohort) for count in (sum, len))
    merges, requests = sum(is_merged for _, is_merged in cohort), len(cohort)
    shares = sum(sum(tries) / len(tries) for tries, _ in cohort)
    return Rates(
        passing / episodes - merges / requests,
        passing / episodes,
        merges / requests,
        passing,
        episodes,
        merges,
        requests,
        (shares - merges) / requests,
        sum(all(tries) and not is_merged for tries, is_merged in cohort),
        sum(is_merged and not any(tries) for tries, is_merged in cohort),
    )
