"""Clean tables with a row for each point, such as our exports, read in bulk.

Such a table repeats a few labels on very many rows. It is folded into a table with one row for
each set of labels, which the common code interprets. Any irregularity sends the whole file to
the general readers, which name the line and the cause.
"""

from __future__ import annotations

import csv
import io
import json
import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any, TextIO

from rltrack.formats.json_text import DECODER
from rltrack.formats.numerals import parse_number, plain_numbers
from rltrack.formats.parsed import Curve
from rltrack.formats.source import ReadOptions, Source
from rltrack.formats.table import Table

_LABELS = frozenset({"run", "attempt", "from_step", "metric", "axis", "tags"})
_ROWS_AT_ONCE = 250  # Few enough to be freed before the garbage collector ever visits them.
_JSON_EVENT = re.compile(
    r'^\{(.*)"step": ?(\d+),(.*?)"value": ?("?)([-+.\w]+)\4(?:, ?"wall_clock_ms": ?(\d+))?\}\r?\n',
    re.MULTILINE | re.ASCII,
)
Labels = dict[str, Any]
Batch = tuple[Sequence[Hashable], Sequence[str], Sequence[str], Sequence[str]]
"""The labels, steps, values and clocks of some rows, as written."""


def read_event_table(source: Source, syntax: str) -> Table | None:
    """None unless the file is such a table, and clean throughout."""
    if source.options != ReadOptions():
        return None
    with source.open() as stream, io.TextIOWrapper(stream, "utf-8-sig", newline="") as text:
        try:
            return _csv_table(source, text) if syntax == "csv" else _json_table(source, text)
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError, csv.Error):
            return None


def _csv_table(source: Source, text: TextIO) -> Table:
    header = text.readline(1024).rstrip("\r\n").split(",")
    names = [name for name in header if name in _LABELS]
    timed = "wall_clock_ms" in header
    _require("metric" in names and len(set(header)) == len(header) == len(names) + 2 + timed)
    step, value = header.index("step"), header.index("value")

    def batches() -> Iterator[Batch]:
        while lines := list(islice(text, _ROWS_AT_ONCE)):
            rows = list(csv.reader(lines, skipinitialspace=True, strict=True))
            _require(len(rows) == len(lines) and lines[-1].endswith("\n"))
            columns = list(zip(*rows, strict=True))
            _require(len(columns) == len(header))
            labels = list(zip(*(columns[header.index(name)] for name in names), strict=True))
            clocks = columns[header.index("wall_clock_ms")] if timed else [""] * len(rows)
            yield labels, columns[step], columns[value], clocks

    def parse(cells: Any) -> Labels:
        _require("\0" not in "".join(cells) and not cells[0].startswith("# "))
        return {name: cell for name, cell in zip(names, cells, strict=True) if cell}

    columns: dict[str, dict[int, Any]] = {name: {} for name in names}
    return _folded(Table(source, "csv", columns), batches(), parse, first_line=2)


def _json_table(source: Source, text: TextIO) -> Table:
    def batches() -> Iterator[Batch]:
        count = 1  # Most other logs are known by their first line.
        while lines := list(islice(text, count)):
            _require(max(map(len, lines)) < 1024)  # Keeps the pattern's backtracking short.
            rows = _JSON_EVENT.findall("".join(lines))
            _require(len(rows) == len(lines))
            before, steps, between, _, values, clocks = zip(*rows, strict=True)
            yield list(zip(before, between, strict=True)), steps, values, clocks
            count = _ROWS_AT_ONCE

    def parse(parts: Any) -> Labels:
        written = '{{{}"step":0,{}"value":0}}'.format(*parts)
        labels: Labels = DECODER.decode(written)
        _require(labels.keys() - _LABELS == {"step", "value"} and "\\ud" not in written.lower())
        del labels["step"], labels["value"]
        _require(all(type(cell) in (str, int) for name, cell in labels.items() if name != "tags"))
        return labels

    return _folded(Table(source, "jsonl"), batches(), parse, first_line=1)


def _folded(
    table: Table, batches: Iterator[Batch], parse: Callable[[Any], Labels], first_line: int
) -> Table:
    curves: dict[Hashable, Curve] = {}
    for labels, step_cells, value_cells, clock_cells in batches:
        steps, values = _counts(step_cells), plain_numbers(value_cells)
        _require(values is not None)
        rows = range(first_line, first_line + len(labels))
        columns = (steps, values or [], _clocks(clock_cells), rows)
        for label, pick in _pickers(labels).items():
            if label not in curves:
                curves[label] = Curve()
                line = pick(rows)[0]
                table.folded[line] = curves[label]
                for name, cell in (parse(label) | {"step": "0", "value": "0"}).items():
                    table.column(name, line)[line] = cell
                # The common code takes a column of numbers for a metric, not for names.
                _require(parse_number(table.columns["metric"][line]) is None)
            curves[label].extend(*map(pick, columns))
        first_line = rows.stop
    _require(bool(curves))
    return table


def _pickers(labels: Sequence[Hashable]) -> dict[Hashable, Callable[[Any], Any]]:
    """For each label, what takes its rows out of a column."""
    if labels.count(labels[0]) == len(labels):
        return {labels[0]: itemgetter(slice(None))}
    rows: dict[Hashable, list[int]] = defaultdict(list)
    for row, label in enumerate(labels):
        rows[label].append(row)
    return {
        label: itemgetter(*own) if len(own) > 1 else itemgetter(slice(own[0], own[0] + 1))
        for label, own in rows.items()
    }


def _counts(cells: Sequence[str]) -> array[int]:
    _require(all(cells) and "".join(cells).isdigit())
    return array("q", json.loads(f"[{','.join(cells)}]"))


def _clocks(cells: Sequence[str]) -> Sequence[int | None]:
    if all(cells):
        return _counts(cells)
    known = iter(_counts(list(filter(None, cells))) if any(cells) else ())
    return [next(known) if cell else None for cell in cells]


def _require(is_regular: bool) -> None:
    if not is_regular:
        raise ValueError("irregular")
