"""Listing runs, and showing one."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

from rltrack.metrics.curves import without_abandoned
from rltrack.metrics.points import unspell
from rltrack.records.record import kind_of
from rltrack.records.refusals import BadInput
from rltrack.rules.staleness import State, is_stale
from rltrack.store.transaction import Transaction
from rltrack.tracker.labels import label_of, name_of
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.results import Fields, Listing
from rltrack.tracker.run_metrics import all_pieces
from rltrack.tracker.run_settings import input_of, latest_receipt, opening_of, settings_of
from rltrack.tracker.run_state import RunState, run_state, run_summary
from rltrack.tracker.seed_groups import SeedGroup, parameters_and_groups
from rltrack.tracker.spools import owner_liveness, spooled_runs
from rltrack.tracker.standing import Causes, causes, mark_of, marks, marks_among, stamp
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
    other_envs: list[str]  # Those that its script named besides.
    other_env_ids: list[str]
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
    total: int | None = None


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
    count: bool = False,
) -> RunListing:
    """List runs, newest first unless sorted. Retracted runs are left out unless asked for.

    With `count`, the listing's `total` says how many match on all pages.
    """
    if offset < 0 or (limit or 0) < 0:
        raise BadInput("invalid_limit", "a limit or offset is negative", "Count from 0.")
    if isinstance(view.facts, Transaction):
        view.workspace.store.summarize(view.facts)
    query = _Query((where,) if isinstance(where, str) else tuple(where), sort, retracted)
    found, live = causes(view), set(spooled_runs(view.facts, view.spools))
    if sort or (count and any(query.where)):
        rows: Iterable[Row] = (matching := _all_matching(view, query, found, live))
        total = len(matching)
    else:  # Newest first, so it can stop at the end of the page.
        stored = view.facts.summaries("run")
        rows = (_row_now(view, row["id"]) if row["id"] in live else row for row in stored)
        rows = _matching(view, rows, query, found)
        hidden = [i for i in found["retracted"] if kind_of(i) == "run" and view.facts.has(i)]
        total = view.facts.count("run") - (0 if retracted else len(hidden)) if count else 0
    page = list(islice(rows, offset, None if limit is None else offset + limit + 1))
    following = offset + limit if limit is not None and len(page) > limit else None
    marked = marks_among(view, found, [row["id"] for row in page])
    shown = [RunRow(**_typed(row)) for row in _in_checkout(view, page[:limit], marked)]
    described = parameters_and_groups(view.facts, shown)
    return RunListing(shown, following, *described, total if count else None)


class _Query(NamedTuple):
    where: tuple[str, ...]
    sort: str | None
    with_retracted: bool

    def ordered(self, newest_first: list[Row]) -> list[Row]:
        return sort_rows(newest_first, self.sort) if self.sort else newest_first

    def may_read(self, *fields: str) -> bool:
        return any(field in text for field in fields for text in (*self.where, self.sort or ""))


def _all_matching(view: View, query: _Query, found: Causes, live: set[str]) -> list[Row]:
    def select() -> list[Row]:
        summaries = view.facts.derived("runs", lambda: view.facts.all_summaries("run"))
        settled = (row for row in summaries if row["id"] not in live)
        return query.ordered(list(_matching(view, settled, query, found)))

    def is_before(row: Row, other: Row) -> bool:
        return (
            query.ordered(sorted((row, other), key=itemgetter("started"), reverse=True))[0] is row
        )

    # A live run changes while the store does not, so each is put in its place afterwards.
    rows = list(view.facts.derived(("runs", query, stamp(view, found), *sorted(live)), select))
    for row in _matching(view, (_row_now(view, run) for run in sorted(live)), query, found):
        rows.insert(bisect_left(rows, True, key=partial(is_before, row)), row)
    return rows


def _row_now(view: View, run: str) -> Row:
    return _live_row(view, run_state(view.facts, run))


def _matching(view: View, rows: Iterable[Row], query: _Query, found: Causes) -> Iterable[Row]:
    if not query.with_retracted:
        rows = (row for row in rows if row["id"] not in found["retracted"])
    if query.may_read("state", "stale"):
        rows = _in_checkout(view, rows, marks(view, found))
    elif query.may_read("env"):
        rows = _in_checkout(view, rows, {})
    return filter(parse_where(query.where), rows) if any(query.where) else rows


def _in_checkout(view: View, rows: Iterable[Row], marked: Mapping[str, State]) -> Iterator[Row]:
    """With the fields that a summary cannot hold."""
    label = cache(lambda env: label_of(view.facts, env))
    for row in rows:
        state, others = marked.get(row["id"], "current"), row.get("other_env_ids", [])
        yield row | {
            "state": state,
            "stale": is_stale(state),
            "env": label(row["env_id"]),
            "other_envs": [label(env) for env in others],
            "other_env_ids": others,
        }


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
    record = state.run
    marked = {record.id: mark_of(view, record.id)}
    (row,) = _in_checkout(view, [_typed(_live_row(view, state))], marked)
    finish = state.last if state.last.kind == "finish" else None
    checkpoints = [
        Fields(id=save.subject, name=name_of(view.facts, save.subject), step=save.body["step"])
        for save in view.facts.holding_edges_from(record.id, "produced")
        if save.kind == "save"
    ]
    return RunDetails(
        **row,
        author=record.event["author"],
        ended=finish.time if finish else None,
        reason=finish.body["reason"] if finish else None,
        exit_code=finish.body["exit_code"] if finish else None,
        receipt=latest_receipt(view.facts, state),
        command=opening_of(view.facts, state).body["command"],
        evidence=record.body["evidence"],
        reported_env=record.body["reported_env"],
        reset_seeds=settings_of(view.facts, record.id)["reset_seeds"],
        base=input_of(view.facts, record.id, "base"),
        policy=input_of(view.facts, record.id, "policy"),
        events=sum(summary["count"] for summary in row["metrics"].values()),
        checkpoints=checkpoints,
    )
