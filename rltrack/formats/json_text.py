"""JSON and JSON Lines as trainers write them: bare NaN, nested keys, an ending cut by a crash."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from rltrack.formats.source import Source, lines_of, shown
from rltrack.formats.table import Table
from rltrack.records.documents import MAX_DEPTH, json_fault, unique_keys

DECODER = json.JSONDecoder(object_pairs_hook=unique_keys)
_TWO_RECORDS = re.compile(r"\s*+\{[^\n]*\}[^\S\n]*+\n\s*+\{")


def is_json_lines(text: str) -> bool:
    """Whether the first line is a whole object, and more follows it."""
    return _TWO_RECORDS.match(text) is not None


def parse_json(source: Source, text: str, line: int | None = None) -> tuple[Any, bool]:
    """The value, and whether the text stopped early: the value is then what came before."""
    try:
        value = DECODER.decode(text)
        if "\\ud" in text or "\\uD" in text:  # Half a surrogate pair could never be stored.
            json.dumps(value, ensure_ascii=False).encode()
        return value, False
    except RecursionError:
        raise _too_deep(source, line) from None
    except json.JSONDecodeError as error:
        if "}" not in text[error.pos :] and (start := _partial(text)):
            return start, True
        cause, place = json_fault(error), line or error.lineno
        raise source.refusal("invalid_json", cause, "Mend the JSON there.", place) from None
    except ValueError as error:
        raise source.refusal("invalid_json", str(error), "Mend the JSON there.", line) from None


def _partial(text: str) -> Any:
    from pydantic_core import from_json

    try:
        return from_json(text, allow_partial=True)
    except (ValueError, TypeError):
        return None


def json_lines(source: Source, text: str) -> Iterator[tuple[int, Any]]:
    for line, written in enumerate(lines_of(text), 1):
        record = written.strip()
        if not record or record.startswith(("#", "//")):
            continue
        if written[-1] not in "\r\n" and record.startswith("{") and not _is_whole(record):
            source.torn(line)
            return
        value, cut = parse_json(source, record, line)
        if cut:
            source.notice("damaged_record", "the record is cut short, and was left out", line)
        else:
            yield line, value


def _is_whole(record: str) -> bool:
    try:
        json.loads(record)
    except (ValueError, RecursionError):
        return False
    return True


def table_of_objects(source: Source, rows: Iterable[tuple[int, Any]]) -> Table:
    """A column for each key, with nested keys joined by `/`."""
    table = Table(source, "jsonl")
    for line, row in rows:
        if not isinstance(row, dict):
            raise source.refusal(
                "malformed_line",
                f"expected an object, found {shown(row)}",
                'Write each record like {"step": 3, "loss": 0.5}.',
                line,
            )
        _add_members(table, "", row, line, 1)
    return table


def _add_members(table: Table, prefix: str, members: dict[str, Any], line: int, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise _too_deep(table.source, line)
    for key, value in members.items():
        name = prefix + key
        if not isinstance(value, dict) or name == "tags":
            # A list is no metric, and RLlib's are long: keep only that there was one.
            table.column(name, line)[line] = [] if isinstance(value, list) else value
        elif name == "config":
            table.config = table.config or value
        else:
            _add_members(table, f"{name}/", value, line, depth + 1)


def _too_deep(source: Source, line: int | None) -> Exception:
    return source.too_large(f"nested deeper than {MAX_DEPTH} levels", line)
