"""Which runs a listing shows, and in what order."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import chain, islice
from typing import NamedTuple

from rltrack.metrics.curves import summaries, without_abandoned
from rltrack.records.record import canonical
from rltrack.records.refusals import BadInput
from rltrack.rules.staleness import State, is_stale
from rltrack.store.shortlist import Cell, Narrowing, Shortlist
from rltrack.tracker.labels import label_of
from rltrack.tracker.run_metrics import all_pieces
from rltrack.tracker.run_state import RunState, run_state, run_summary
from rltrack.tracker.spools import owner_liveness, spooled_runs
from rltrack.tracker.standing import Causes, marks, stamp
from rltrack.tracker.view import View
from rltrack.tracker.where import (
    IN_CHECKOUT,
    Condition,
    Row,
    cell_reader,
    field_reader,
    parse_conditions,
    parse_order,
    parse_where,
    sort_rows,
)
from rltrack.tracker.workspace import Workspace


class _Asked(NamedTuple):
    where: tuple[str, ...]
    sort: str | None
    with_retracted: bool


class Search:
    """`most` is how many rows are wanted from the start, or None for all."""

    def __init__(
        self, where: tuple[str, ...], sort: str | None, with_retracted: bool, most: int | None
    ) -> None:
        self._asked, self._most = _Asked(where, sort, with_retracted), most
        self._conditions = parse_conditions(where)
        self._order = parse_order(sort) if sort else []
        for field, _ in self._order:
            field_reader(field)  # Refuses an unknown one.
        self._sorted_by = [field for field, _ in self._order]
        self._fields = {*self._sorted_by, *(each.field for each in self._conditions)}

    def prepare(self, workspace: Workspace) -> None:
        """Call it before the snapshot is taken, as it may write to the index."""

        def lagging(view: View) -> Shortlist | None:
            shortlist = self._shortlist(view)
            return shortlist if shortlist and shortlist.is_behind() else None

        if self._fields and (shortlist := workspace.read(lagging)):
            with workspace.store.index_handle.in_use:
                shortlist.catch_up(_stored_cell_reader)

    def rows(self, view: View, found: Causes) -> list[Row]:
        live = set(spooled_runs(view.facts, view.spools))
        rows = self._rows(view, found, live)
        # It may as well be two fields, of which the second is misspelt.
        for field in (each for each in self._sorted_by if "," in each):
            every = chain(rows, view.facts.summaries("run"), (_row_now(view, i) for i in live))
            if rows and all(value is None for value in map(field_reader(field), every)):
                raise BadInput(
                    "invalid_field",
                    f"no run has a value for {field!r:.80}",
                    "Check its spelling. If you meant two fields, write the second in full too,"
                    " as in config.lr,metrics.return.",
                )
        return rows

    def _rows(self, view: View, found: Causes, live: set[str]) -> list[Row]:
        if (shortlist := self._shortlist(view)) and shortlist.through:
            return self._from_shortlist(view, found, live, shortlist)[: self._most]
        if self._order or (self._most is None and self._conditions):
            return self._from_all(view, found, live)[: self._most]
        # Newest first, so it can stop at the end of the page.
        stored = view.facts.summaries("run")
        rows = (_row_now(view, row["id"]) if row["id"] in live else row for row in stored)
        return list(islice(self._matching(view, rows, found), self._most))

    def _shortlist(self, view: View) -> Shortlist | None:
        """None where it would not save reading every summary."""
        narrowed = [c.field for c in self._conditions if c.narrowing or c.field == "env"]
        if self._most is None and (view.facts.has_memo or not narrowed):
            return None
        if not (narrowed or self._order) or not set(self._sorted_by).isdisjoint(IN_CHECKOUT):
            return None
        return Shortlist(view.workspace.store.index, [*self._sorted_by, *narrowed])

    def _from_shortlist(
        self, view: View, found: Causes, live: set[str], shortlist: Shortlist
    ) -> list[Row]:
        narrowings = [
            _narrowing_by_env(view, each) if each.field == "env" else each.narrowing
            for each in self._conditions
        ]
        others = [row for row in shortlist.others() if row["id"] not in live]
        others += [_row_now(view, run) for run in live]
        selected = shortlist.select(list(filter(None, narrowings)), self._order)
        rows = chain(others, (row for row in selected if row["id"] not in live))
        enough = None if self._most is None else len(others) + self._most
        return self._ordered(islice(self._matching(view, rows, found), enough))

    def _from_all(self, view: View, found: Causes, live: set[str]) -> list[Row]:
        facts = view.facts

        def select() -> list[Row]:
            stored: Iterable[Row] = facts.summaries("run")
            if facts.has_memo:
                stored = facts.derived("runs", partial(list, stored))
            settled = (row for row in stored if row["id"] not in live)
            return self._ordered(self._matching(view, settled, found))

        def is_before(row: Row, other: Row) -> bool:
            return self._ordered((row, other))[0] is row

        # A live run changes while the store does not, so each is put in its place afterwards.
        rows = list(facts.derived(("runs", self._asked, stamp(view, found), *sorted(live)), select))
        for row in self._matching(view, (_row_now(view, run) for run in live), found):
            rows.insert(bisect_left(rows, True, key=partial(is_before, row)), row)
        return rows

    def _matching(self, view: View, rows: Iterable[Row], found: Causes) -> Iterable[Row]:
        if not self._asked.with_retracted:
            rows = (row for row in rows if row["id"] not in found["retracted"])
        if not self._fields.isdisjoint(IN_CHECKOUT):
            needs_marks = not self._fields.isdisjoint(("state", "stale"))
            rows = in_checkout(view, rows, marks(view, found) if needs_marks else {})
        return filter(parse_where(self._asked.where), rows) if self._conditions else rows

    def _ordered(self, rows: Iterable[Row]) -> list[Row]:
        newest_first = sorted(rows, key=lambda row: (row["started"], row["id"]), reverse=True)
        return sort_rows(newest_first, self._asked.sort) if self._asked.sort else newest_first


def _stored_cell_reader(field: str) -> Callable[[Row], Cell]:
    if field == "env":
        return lambda row: None if "other_env_ids" in row else row["env_id"]
    return cell_reader(field)


def _narrowing_by_env(view: View, condition: Condition) -> Narrowing:
    versions = ({"id": "", "env_id": version.id} for version in view.facts.of_kind("env"))
    failing = [row["env_id"] for row in in_checkout(view, versions, {}) if not condition.test(row)]
    sql = "{cell} IS NULL OR {cell} NOT IN (SELECT value FROM json_each(?))"
    return Narrowing("env", sql, (canonical(failing).decode(),))


def in_checkout(view: View, rows: Iterable[Row], marked: Mapping[str, State]) -> Iterator[Row]:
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


def live_row(view: View, state: RunState) -> Row:
    """Its summary, with what its spools hold."""
    pieces = without_abandoned(all_pieces(view, state.run.id), state.resumes)
    row = run_summary(view.facts, state, summaries(pieces))
    if state.status == "running":
        row["status"] = owner_liveness(view.spools, state.run.id, state.attempt) or "running"
    return row


def _row_now(view: View, run: str) -> Row:
    return live_row(view, run_state(view.facts, run))
