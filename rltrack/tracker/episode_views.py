"""Looking at gate environments and their episodes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rltrack.records.record import Record
from rltrack.rules.gates import MovedGate, failed_gates, moved_gates
from rltrack.rules.staleness import State, is_stale
from rltrack.tracker.labels import labels
from rltrack.tracker.pull_requests import normal_link
from rltrack.tracker.references import Reference, candidates, resolve
from rltrack.tracker.results import Fields, Listing
from rltrack.tracker.retractions import all_retracted
from rltrack.tracker.standing import mark_of, marks
from rltrack.tracker.versions import VersionRow, environments
from rltrack.tracker.view import View
from rltrack.tracker.workspace import reads


@dataclass
class EpisodeRow:
    id: str
    verdict: str
    failed: list[str]
    flaky: list[str]  # The gates that moved in any replay.
    env: str
    env_label: str
    candidate_tree: str | None
    patch_hash: str | None
    pull_request: str | None
    evidence: str
    state: State
    stale: bool
    time: str


@dataclass
class ReplayRow:
    id: str
    verdict: str
    moved: list[MovedGate]
    time: str


@dataclass
class EpisodeDetails(EpisodeRow):
    candidate_commit: str | None
    base_commit: str | None
    gate_results: list[Fields]
    replays: list[ReplayRow]


@reads
def gate_environments(view: View) -> Listing[VersionRow]:
    """Every version of every environment that has gates."""
    gated = {each.id for each in view.facts.of_kind("env") if "gates" in each.body["spec"]}
    return Listing([row for row in environments(view.workspace) if row.id in gated])


@reads
def episodes(
    view: View,
    *,
    env: Reference | None = None,
    pull_request: str | None = None,
    limit: int = 50,
    offset: int = 0,
) -> Listing[EpisodeRow]:
    """The episodes that were not retracted, newest first."""
    link, marked = None if pull_request is None else normal_link(pull_request), marks(view)
    found = [
        each
        for each in episodes_in(view, env)[::-1]
        if link in (None, each.body["pull_request"]) and marked.get(each.id) != "retracted"
    ]
    page = found[offset : offset + limit]
    rows = _rows(view, page, [marked.get(each.id, "current") for each in page])
    return Listing(rows, offset + limit if len(found) > offset + limit else None)


@reads
def episode(view: View, reference: Reference) -> EpisodeDetails:
    """One episode, with each gate's result and each replay."""
    record = view.facts.get(resolve(view, reference, "episode"))
    (row,) = _rows(view, [record], [mark_of(view, record.id)])
    return EpisodeDetails(
        **vars(row),
        candidate_commit=record.body["candidate_commit"],
        base_commit=record.body["base_commit"],
        gate_results=[Fields(result) for result in record.body["gate_results"]],
        replays=replays_of(view, [record])[record.id],
    )


def environment_of(episode: Record) -> str:
    return str(episode.source("environment", "env"))


def episodes_in(view: View, env: Reference | None) -> list[Record]:
    """Oldest first. A name covers every version of that name."""
    found = view.facts.of_kind("episode")
    if env is None:
        return found
    versions = {alike for v in candidates(view, env, ["env"]) for alike in view.checkout.equated(v)}
    return [each for each in found if environment_of(each) in versions]


def replays_of(view: View, records: Iterable[Record]) -> dict[str, list[ReplayRow]]:
    first = {each.id: each.body["gate_results"] for each in records}
    found, retracted = defaultdict(list), all_retracted(view.facts)
    for replay in view.facts.of_kind("replay"):
        if replay.subject in first and replay.id not in retracted:
            moved = moved_gates(first[replay.subject], replay.body["gate_results"])
            row = ReplayRow(replay.id, replay.body["verdict"], moved, replay.time)
            found[replay.subject].append(row)
    return found


def _rows(view: View, records: Sequence[Record], states: Sequence[State]) -> list[EpisodeRow]:
    called, replays = labels(view.facts, map(environment_of, records)), replays_of(view, records)
    return [
        EpisodeRow(
            each.id,
            each.body["verdict"],
            failed_gates(each.body["gate_results"]),
            sorted({gate.name for replay in replays[each.id] for gate in replay.moved}),
            environment_of(each),
            called[environment_of(each)],
            each.body["candidate_tree"],
            each.body["patch_hash"],
            each.body["pull_request"],
            each.body["evidence"],
            state,
            is_stale(state),
            each.time,
        )
        for each, state in zip(records, states, strict=True)
    ]
