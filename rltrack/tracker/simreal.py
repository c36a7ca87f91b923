"""Gate verdicts against what really became of the pull requests."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from rltrack.records.record import Record, short
from rltrack.records.refusals import Refusal
from rltrack.rules.gates import Rates, rates
from rltrack.rules.staleness import State, is_stale
from rltrack.tracker.episode_views import environment_of, episodes_in, replays_of
from rltrack.tracker.labels import label_of
from rltrack.tracker.left_out import LeftOut, left_out
from rltrack.tracker.pull_requests import outcome_conflict, standing_outcomes
from rltrack.tracker.references import Reference
from rltrack.tracker.standing import Standing
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads


@dataclass
class VersionRates(Rates):
    env: str
    label: str
    state: State
    stale: bool


@dataclass
class Coverage:
    """Ids of the records that are in neither rate."""

    episodes_without_outcome: list[str]
    outcomes_without_episode: list[str]


@dataclass
class SimRealGap(Rates):
    versions: list[VersionRates]  # Stale ones too, which the pooled figures leave out.
    coverage: Coverage
    stale: list[LeftOut]
    reported_episodes: int  # Of the cohort's: those whose gates rltrack did not run.
    flaky_episodes: list[str]  # Of the cohort's: those in whose replay a gate moved.


@reads
def simreal_gap(view: View, *, env: Reference | None = None) -> SimRealGap:
    """The gates' pass rate less the merge rate, over the pull requests that have both."""
    records, outcomes = episodes_in(view, env), standing_outcomes(view)
    merged = {each.pull_request: each.merged for each in outcomes}
    for each in outcomes:
        if merged[link := each.pull_request] != each.merged:
            raise outcome_conflict([other for other in outcomes if other.pull_request == link])
    ids = [each.id for each in records]
    standing = Standing(view, ids)
    by_version, counted = defaultdict(list), []
    for record in records:
        if (state := standing.state(record.id)) != "retracted":
            by_version[environment_of(record)].append(record)
        if not is_stale(state):
            counted.append(record)
    versions = _versions(view, by_version, merged)
    passes = _passes(counted)
    cohort = [each for each in counted if each.body["pull_request"] in merged]
    replays = replays_of(view, cohort)
    return SimRealGap(
        **vars(rates(passes, merged)),
        versions=versions,
        coverage=Coverage(
            [each.id for each in counted if each.body["pull_request"] not in merged],
            [each.id for each in outcomes if each.pull_request not in passes],
        ),
        stale=left_out(view, standing, ids),
        reported_episodes=sum(each.body["evidence"] == "reported" for each in cohort),
        flaky_episodes=[i for i, rows in replays.items() if any(row.moved for row in rows)],
    )


def _passes(records: Iterable[Record]) -> dict[str, list[bool]]:
    found = defaultdict(list)
    for each in records:
        if link := each.body["pull_request"]:
            found[link].append(each.body["verdict"] == "pass")
    return found


def _versions(
    view: View, by_version: dict[str, list[Record]], merged: dict[str, bool]
) -> list[VersionRates]:
    """Versions that were equated count as one."""
    pooled: dict[str, list[Record]] = defaultdict(list)
    for version, records in by_version.items():
        _require_complete(view.facts.get(version), records)
        alike = view.checkout.equated(version)
        pooled[min(alike, key=lambda each: bool(view.checkout.drift(each)))] += records
    found = [
        VersionRates(
            **vars(rates(_passes(records), merged)),
            env=version,
            label=label_of(view.facts, version),
            state=(state := view.checkout.state(version)),
            stale=is_stale(state),
        )
        for version, records in pooled.items()
    ]
    return sorted(found, key=lambda each: (each.stale, each.label, each.env))


def _require_complete(version: Record, records: list[Record]) -> None:
    """Another clone's episode could pass by leaving a gate out."""
    gates = version.body["spec"].get("gates")
    declared = [isinstance(g, dict) and g.get("name") for g in gates] if type(gates) is list else []
    for each in records:
        if [result["name"] for result in each.body["gate_results"]] != declared:
            raise Refusal(
                "episode_unreadable",
                f"the results of {short(each.id)} are not those of its environment's gates",
                f"Retract it: `rltrack retract {short(each.id)} --reason TEXT`.",
                {"id": each.id},
            )
