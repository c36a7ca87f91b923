"""The small language of `--where` and `--sort`."""

from __future__ import annotations

import fnmatch
import json
import operator
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from rltrack.records.record import short
from rltrack.records.refusals import BadInput
from rltrack.store.shortlist import Cell, Narrowing, Ordering, is_exact

Row = dict[str, Any]
FIELDS = (
    *("id", "name", "status", "state", "stale", "env"),
    *("algorithm", "group", "seed", "commit", "started", "attempt", "dirty", "tags"),
)
IN_CHECKOUT = ("state", "stale", "env")  # A summary cannot hold these.
_STATISTICS = {"count": 0, "first": 3, "last": 4, "min": 5, "max": 6}  # Places in a Summary.
_AREAS = ("config.", "metrics.")
_TAG_FIELDS = ("tag", "tags")
_MAX_LENGTH = 10_000
_CONDITION = re.compile(
    r"""([^<>=!~]*+)(<=|>=|==|!=|<|>|=|~)\s*("[^"]*"|'[^']*'|[^\s<>=!]\S*)(?:\s+and\s|\s*$)""",
    re.IGNORECASE,
)
_SORT_PIECE = re.compile(r"""\s*+([+-]?)("[^"]++"|'[^']++')\s*+,|([^,]*+),""")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Condition(NamedTuple):
    field: str
    test: Callable[[Row], bool]
    narrowing: Narrowing | None


def parse_where(expressions: str | Iterable[str]) -> Callable[[Row], bool]:
    """Conditions such as `config.lr<1e-3 and status=finished`; all must hold."""
    tests = [condition.test for condition in parse_conditions(expressions)]
    return lambda row: all(test(row) for test in tests)


def parse_conditions(expressions: str | Iterable[str]) -> list[Condition]:
    conditions = []
    for text in [expressions] if isinstance(expressions, str) else expressions:
        position = 0
        while position < len(text):
            match = _CONDITION.match(text, position) if len(text) <= _MAX_LENGTH else None
            if match is None:
                raise BadInput(
                    "invalid_where",
                    f"cannot read the condition {text[position:].strip()!r:.80}",
                    "Write FIELD OP VALUE with < <= > >= = != or ~ (a glob), join conditions with"
                    " `and`, and quote values that hold spaces.",
                )
            conditions.append(_condition(match[1].strip(), match[2], match[3]))
            position = match.end()
    return conditions


def _condition(field: str, sign: str, text: str) -> Condition:
    is_quoted = text[0] in "\"'" and text[0] == text[-1]
    word = text[1:-1] if is_quoted else text
    asked = field, sign, word, word if is_quoted else _literal(word)
    return Condition(field, _test(*asked), _narrowing(*asked))


def _narrowing(field: str, sign: str, word: str, wanted: Any) -> Narrowing | None:
    """It may let through rows that fail `_test`, but never holds back one that passes."""
    cell = _cell(wanted)
    if field in IN_CHECKOUT or not (is_exact(word) and is_exact(cell)):
        return None
    if field in _TAG_FIELDS:
        return Narrowing(field, "instr({cell}, ?)", (repr(word),)) if sign in ("=", "==") else None
    if sign == "~":
        glob = "{cell} GLOB ? OR typeof({cell}) IN ('integer', 'real')"
        return None if "[" in word else Narrowing(field, glob, (word,))
    if isinstance(wanted, list | dict):
        return None
    if sign in _ORDERINGS:
        return Narrowing(field, f"{{cell}} {sign} ?", (cell,))
    if sign != "!=":
        return Narrowing(field, "{cell} IS ? OR {cell} IS ?", (word, cell))
    could_be_either = isinstance(cell, str) and cell.startswith(("True", "False", "[", "{"))
    return None if could_be_either else Narrowing(field, "{cell} IS NOT ?", (cell,))


def _test(field: str, sign: str, word: str, wanted: Any) -> Callable[[Row], bool]:
    read = field_reader(field)

    def equals(row: Row, value: Any) -> bool:
        if field == "env":  # A name, name@version or id.
            used = zip(
                [value, *row["other_envs"]], [row["env_id"], *row["other_env_ids"]], strict=True
            )
            return any(word in (name, name.rpartition("@")[0], i, short(i)) for name, i in used)
        if isinstance(value, str):
            return value == word
        return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)

    def has_tag(row: Row) -> bool:
        if sign == "~":
            return any(fnmatch.fnmatchcase(tag, word) for tag in row["tags"])
        return (word in row["tags"]) != (sign == "!=")

    def test(row: Row) -> bool:
        value = read(row)
        if sign == "~":
            return value is not None and fnmatch.fnmatchcase(str(value), word)
        if sign not in _ORDERINGS:
            return equals(row, value) != (sign == "!=")
        if isinstance(value, str):
            return isinstance(wanted, str) and bool(_ORDERINGS[sign](value, wanted))
        return _is_number(value) and _is_number(wanted) and bool(_ORDERINGS[sign](value, wanted))

    if field not in _TAG_FIELDS:
        return test
    if sign in _ORDERINGS:
        raise BadInput("invalid_where", "tags have no order", "Write tag=NAME, != or ~ (a glob).")
    return has_tag


def _literal(word: str) -> Any:
    for parse in (int, float, lambda text: json.loads(text.lower().replace("none", "null"))):
        try:
            return parse(word)
        except (ValueError, RecursionError):
            continue
    return word


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and value == value


def field_reader(field: str) -> Callable[[Row], Any]:
    area, _, key = field.partition(".")
    if area == "config" and key:
        return lambda row: _nested(row["config"], key)
    if area == "metrics" and key:
        return lambda row: _statistic(row["metrics"], key)
    if field in _TAG_FIELDS:
        return lambda row: row["tags"] or None
    if field not in FIELDS:
        raise BadInput(
            "invalid_field",
            f"runs have no field {field!r:.60}",
            f"For a parameter write config.{field:.60}, and for a metric metrics.{field:.60}"
            f"[.min|.max|.first|.count]. The other fields are {', '.join(FIELDS)}.",
        )
    return operator.itemgetter(field)


def _nested(config: Any, key: str) -> Any:
    """Keys may hold dots themselves."""
    if not isinstance(config, dict):
        return None
    if key in config:
        return config[key]
    for name, inner in config.items():
        if (
            key.startswith(f"{name}.")
            and (found := _nested(inner, key[len(name) + 1 :])) is not None
        ):
            return found
    return None


def _statistic(metrics: dict[str, list[Any]], key: str) -> Any:
    name, _, statistic = (key, "", "last") if key in metrics else key.rpartition(".")
    if name not in metrics or statistic not in _STATISTICS:
        return None
    value = metrics[name][_STATISTICS[statistic]]
    # Divergence is never the best or the worst value.
    return value if _is_number(value) and value - value == 0 else None


def parse_order(order: str) -> list[Ordering]:
    """Fields such as `group,-metrics.return`.

    A key may hold commas, as `metrics.acc,none` does. It needs quotes only if what follows one
    is a field itself: `"metrics.acc,seed"`.
    """
    found, is_open = list[Ordering](), False
    for sign, quoted, piece in _SORT_PIECE.findall(f"{order},"):
        field = quoted[1:-1] or piece.strip().lstrip("+-")
        is_field = quoted or field in (*FIELDS, *_TAG_FIELDS) or field.startswith(_AREAS)
        if is_open and not is_field:
            found[-1] = found[-1]._replace(field=f"{found[-1].field},{piece.rstrip()}")
        else:
            found.append(Ordering(field, (sign or piece.lstrip()).startswith("-")))
            is_open = not quoted and field.startswith(_AREAS)
    return found


def sort_rows(rows: list[Row], order: str) -> list[Row]:
    """Numbers come before text, and rows that lack the value always come last."""
    for field, is_descending in reversed(parse_order(order)):
        read = cell_reader(field)
        pairs = [(read(row), row) for row in rows]
        having = [pair for pair in pairs if pair[0] is not None]
        having.sort(key=lambda pair: (isinstance(pair[0], str), pair[0]), reverse=is_descending)
        rows = [row for _, row in having] + [row for cell, row in pairs if cell is None]
    return rows


def cell_reader(field: str) -> Callable[[Row], Cell]:
    read = field_reader(field)
    return lambda row: _cell(read(row))


def _cell(value: Any) -> Cell:
    return value if value is None or _is_number(value) else str(value)
