"""The few fields that listings were asked to filter or sort by, copied out of every summary.

SQLite scans them a hundred times faster than Python parses summaries. Readers make the copy, so
writers pay nothing for it, and summaries that were written since are read whole.
"""

from __future__ import annotations

import contextlib
import json
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from operator import add
from typing import Any, NamedTuple

from rltrack.records.notices import progress
from rltrack.store.facts import parse_summaries
from rltrack.store.index import MOST_SHORTLISTED, Index, IndexDamaged

Summary = dict[str, Any]
Cell = int | float | str | None
_MOST_UNCOPIED = 200
_MOST_NARROWINGS = 32  # SQLite limits the depth of an expression.
_FIRST_FETCH = 256
_PARSED_AT_ONCE = 64
# A revision that is gone has been written again since.
_WITH_REVISIONS = "SELECT data FROM json_each(?) CROSS JOIN summaries ON revision = value"


class Narrowing(NamedTuple):
    """SQL that holds wherever a condition does, with `{cell}` for the field's value."""

    field: str
    sql: str
    parameters: tuple[Cell, ...] = ()


class Ordering(NamedTuple):
    field: str
    is_descending: bool


def is_exact(cell: object) -> bool:
    """Whether SQLite compares it as Python does."""
    if isinstance(cell, str):
        return "\0" not in cell and cell.encode(errors="replace").decode() == cell
    return -(2**63) <= cell < 2**63 if isinstance(cell, int) else cell == cell


class Shortlist:
    def __init__(self, index: Index, fields: Collection[str]) -> None:
        self._index, self._db, self._wanted = index, index.db, list(dict.fromkeys(fields))
        self._read_state()

    def _read_state(self) -> None:
        state = self._db.execute("SELECT fields, through FROM shortlist").fetchone()
        self._fields: list[str] = json.loads(state[0]) if state else []
        # Every summary up to this revision has its cells.
        self.through: int = state[1] if state and set(self._wanted) <= set(self._fields) else 0

    def is_behind(self) -> bool:
        newest = self._db.execute("SELECT max(revision) FROM summaries").fetchone()[0] or 0
        return 0 < len(self._wanted) <= MOST_SHORTLISTED and newest - self.through > _MOST_UNCOPIED

    def catch_up(self, cell_reader: Callable[[str], Callable[[Summary], Cell]]) -> None:
        """It only saves time, so it gives way to a writer, a snapshot or a full disk."""
        with contextlib.suppress(sqlite3.Error, IndexDamaged):
            if not self._db.in_transaction and self._index.try_begin_writing():
                with self._db:
                    self._read_state()
                    if (tip := self._index.tip()) and self.is_behind():
                        self._copy(cell_reader)
                        self._index.set_tip(tip)

    def _copy(self, cell_reader: Callable[[str], Callable[[Summary], Cell]]) -> None:
        if not self.through:
            self._fields = list(dict.fromkeys(self._wanted + self._fields))[:MOST_SHORTLISTED]
            self._db.execute("DELETE FROM cells")
        readers = list(map(cell_reader, self._fields))
        later = "FROM summaries WHERE revision > ?"
        count, newest = self._db.execute(
            f"SELECT count(*), max(revision) {later}", (self.through,)
        ).fetchone()
        columns = ", ".join(map(self._column, self._fields))
        insert = (
            f"INSERT OR REPLACE INTO cells (time, key, revision, is_exact, {columns})"
            f" VALUES (?, ?, ?, ?{', ?' * len(readers)})"
        )
        rows = self._db.execute(f"SELECT time, key, revision, data {later}", (self.through,))
        with progress("Indexing fields", count, shown_from=20_000) as advance:
            while chunk := rows.fetchmany(1000):
                summaries = parse_summaries(row[-1:] for row in chunk)
                cells = (_cells(summary, readers) for summary in summaries)
                self._db.executemany(insert, map(add, (row[:-1] for row in chunk), cells))
                advance(len(chunk))
        self._db.execute("DELETE FROM shortlist")
        self._db.execute("INSERT INTO shortlist VALUES (?, ?)", (json.dumps(self._fields), newest))

    def others(self) -> list[Summary]:
        """Those that `select` leaves out, in no order."""
        query = (
            "SELECT data FROM summaries WHERE revision > ? UNION ALL SELECT data FROM summaries"
            " WHERE revision IN (SELECT revision FROM cells WHERE NOT is_exact)"
        )
        return parse_summaries(self._db.execute(query, (self.through,)))

    def select(
        self, narrowings: Sequence[Narrowing], order: Sequence[Ordering]
    ) -> Iterator[Summary]:
        """In that order, with a lacking value last, and among equals newest first."""
        narrowings = narrowings[:_MOST_NARROWINGS]
        tests = [f"({each.sql.format(cell=self._column(each.field))})" for each in narrowings]
        keys = [
            ("{0} DESC" if is_descending else "{0} IS NULL, {0}").format(self._column(field))
            for field, is_descending in dict.fromkeys(order)
        ]
        query = (
            f"SELECT revision FROM cells WHERE {' AND '.join(['is_exact', *tests])}"
            f" ORDER BY {', '.join([*keys, 'time DESC', 'key DESC'])} LIMIT ? OFFSET ?"
        )
        parameters = [value for each in narrowings for value in each.parameters]
        # With a small limit SQLite keeps only the best rows, and sorts nothing else.
        seen, wanted = 0, _FIRST_FETCH
        while True:
            revisions = [r for (r,) in self._db.execute(query, (*parameters, wanted, seen))]
            for start in range(0, len(revisions), _PARSED_AT_ONCE):
                chunk = str(revisions[start : start + _PARSED_AT_ONCE])
                yield from parse_summaries(self._db.execute(_WITH_REVISIONS, (chunk,)))
            if len(revisions) < wanted:
                return
            seen, wanted = seen + wanted, wanted * 16

    def _column(self, field: str) -> str:
        return f"c{self._fields.index(field)}"


def _cells(summary: Summary, readers: list[Callable[[Summary], Cell]]) -> tuple[Cell, ...]:
    cells = [read(summary) for read in readers]
    return (True, *cells) if all(map(is_exact, cells)) else (False, *[None] * len(cells))
