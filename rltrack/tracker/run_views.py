"""Listing runs, and showing one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from rltrack.metrics.curves import without_abandoned
from rltrack.metrics.points import unspell
from rltrack.records.refusals import BadInput
from rltrack.rules.staleness import State, is_stale
from rltrack.store.transaction import Transaction
from rltrack.tracker.labels import label_of, name_of
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.results import Fields, Listing
from rltrack.tracker.run_metrics import all_pieces
from rltrack.tracker.run_settings import latest_receipt, opening_of, settings_of
from rltrack.tracker.run_state import RunState, run_state, run_summary
from rltrack.tracker.seed_groups import SeedGroup, parameters_and_groups
from rltrack.tracker.spools import owner_liveness, spooled_runs
from rltrack.tracker.standing import causes, mark_of, marks
from rltrack.tracker.view import View
from rltrack.tracker.where import Row, parse_where, sort_rows
from rltrack.tracker.workspace import reads

_SUMMARY_KEYS = ("count", "first_step", "last_step", "first", "last", "min", "max")


@dataclass
class RunRow:
    id: str
    name: str
    status: str
    stale: bool
    state: State
    env: str  # As name@version.
    env_id: str
    algorithm: str | None
    group: str | None
    seed: int | None
    commit: str | None
    started: str
    attempt: int
    config: dict[str, Any]
    tags: list[str]
    dirty: bool | None  # Whether its code held uncommitted edits; None if that is not known.
    metrics: dict[str, Fields]  # For each name, over all its tags.


@dataclass
class RunListing(Listing[RunRow]):
    """`parameters` has those that differ among the rows, each with its value in every row."""

    parameters: dict[str, list[Any]] = field(default_factory=dict)
    groups: list[SeedGroup] = field(default_factory=list)


@dataclass
class RunDetails(RunRow):
    author: str
    ended: str | None
    reason: str | None
    exit_code: int | None
    receipt: dict[str, Any] | None
    command: dict[str, Any] | None
    evidence: str
    reported_env: str | None
    reset_seeds: list[int] | None
    base: str | None
    policy: str | None
    events: int
    checkpoints: list[Fields]


@reads
def runs(
    view: View,
    *,
    where: str | Iterable[str] = (),
    sort: str | None = None,
    limit: int | None = None,
    offset: int = 0,
    retracted: bool = False,
) -> RunListing:
    """List runs, newest first unless sorted. Retracted runs are left out unless asked for."""
    if offset < 0 or (limit or 0) < 0:
        raise BadInput("invalid_limit", "a limit or offset is negative", "Count from 0.")
    rows: Iterable[Row] = _rows(view, retracted)
    if where:
        rows = filter(parse_where(where), rows)
    if sort:
        rows = sort_rows(list(rows), sort)
    page = list(islice(rows, offset, None if limit is None else offset + limit + 1))
    following = offset + limit if limit is not None and len(page) > limit else None
    shown = [RunRow(**_typed(row)) for row in page[:limit]]
    return RunListing(shown, following, *parameters_and_groups(view.facts, shown))


def _rows(view: View, with_retracted: bool) -> Iterator[Row]:
    if isinstance(view.facts, Transaction):
        view.workspace.store.summarize(view.facts)
    found = causes(view)
    marked, live = marks(view, found), set(spooled_runs(view.facts, view.spools))
    environments: dict[str, str] = {}
    for row in view.facts.summaries("run"):
        if row["id"] in found["retracted"] and not with_retracted:
            continue
        if row["id"] in live:
            row = _live_row(view, run_state(view.facts, row["id"]))
        if (env := row["env_id"]) not in environments:
            environments[env] = label_of(view.facts, env)
        state = marked.get(row["id"], "current")
        row["state"], row["stale"], row["env"] = state, is_stale(state), environments[env]
        yield row


def _live_row(view: View, state: RunState) -> Row:
    row = run_summary(
        view.facts, state, without_abandoned(all_pieces(view, state.run.id), state.resumes)
    )
    if state.status == "running":
        row["status"] = owner_liveness(view.spools, state.run.id, state.attempt) or "running"
    return row


def _typed(row: Row) -> Row:
    metrics = {
        name: Fields(zip(_SUMMARY_KEYS, map(unspell, summary), strict=True))
        for name, summary in row["metrics"].items()
    }
    return row | {"metrics": metrics}


@reads
def run_details(view: View, run: Reference) -> RunDetails:
    """One run: its inputs, status, a summary of each metric, and its checkpoints."""
    state = run_state(view.facts, resolve(view, run, "run"))
    record, row = state.run, _typed(_live_row(view, state))
    finish = state.last if state.last.kind == "finish" else None
    mark = mark_of(view, record.id)
    checkpoints = [
        Fields(id=save.subject, name=name_of(view.facts, save.subject), step=save.body["step"])
        for save in view.facts.holding_edges_from(record.id, "produced")
        if save.kind == "save"
    ]
    return RunDetails(
        **row,
        state=mark,
        stale=is_stale(mark),
        env=label_of(view.facts, row["env_id"]),
        author=record.event["author"],
        ended=finish.time if finish else None,
        reason=finish.body["reason"] if finish else None,
        exit_code=finish.body["exit_code"] if finish else None,
        receipt=latest_receipt(view.facts, state),
        command=opening_of(view.facts, state).body["command"],
        evidence=record.body["evidence"],
        reported_env=record.body["reported_env"],
        reset_seeds=settings_of(view.facts, record.id)["reset_seeds"],
        base=record.source("base"),
        policy=record.source("policy"),
        events=sum(summary["count"] for summary in row["metrics"].values()),
        checkpoints=checkpoints,
    )
