"""Numbers, steps and clocks, as logs and spreadsheets spell them."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime
from typing import Any

from rltrack.metrics.points import MAX_INTEGER_BITS, MAX_STEP, Number

_MISSING = frozenset({"", "-", "na", "n/a", "#n/a", "<na>", "null", "none"})
_MAX_DIGITS = 300  # Any integer this long still converts to a float.
_SPACES = " \u00a0\u202f'"


def _spelling(point: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands}{_SPACES}]\d{{3}})+|\d+)"
    return re.compile(rf"\s*[-+\u2212]?{whole}(?:[{point}]\d+)?(?:[eE][-+]?\d+)?\s*")


_WITH_POINT, _WITH_COMMA = _spelling(".", ","), _spelling(",", ".")
_ACCOUNTING_NEGATIVE = re.compile(r"\(([\d.,]+(?:[eE][-+]?\d+)?)\)|([\d.,]+(?:[eE][-+]?\d+)?)-")
_SETTING_ROW = re.compile(r"^\|([^|\n]+)\|(.*)\|$", re.MULTILINE)
_FROM_POINT = str.maketrans("\u2212", "-", "," + _SPACES)
_FROM_COMMA = str.maketrans("\u2212,", "-.", "." + _SPACES)


class AmbiguousMark(ValueError):
    """Nothing shows whether this cell, such as `1,234`, has decimals or thousands."""


def is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in _MISSING)


def parse_number(cell: Any, decimal_comma: bool = False) -> Number | None:
    """The number in a table cell or JSON value, or None. Integers stay exact."""
    if type(cell) is float:
        return cell
    if type(cell) is int:
        return cell if cell.bit_length() <= MAX_INTEGER_BITS else None
    if type(cell) is not str or "_" in cell:  # Python would read the trial id `12_00000`.
        return None
    cell = cell.strip()
    if decimal_comma and _WITH_COMMA.fullmatch(cell):
        cell = cell.translate(_FROM_COMMA)
    try:
        value = float(cell)
    except ValueError:
        if negative := _ACCOUNTING_NEGATIVE.fullmatch(cell):
            return parse_number(f"-{negative[1] or negative[2]}", decimal_comma)
        return parse_number(cell.translate(_FROM_POINT)) if _WITH_POINT.fullmatch(cell) else None
    if "." not in cell and cell.lstrip("+-").isdecimal():
        return int(cell) if len(cell) <= _MAX_DIGITS else None
    return value


def plain_numbers(cells: Collection[Any]) -> list[Number] | None:
    """A whole column at once, if each cell is a number as programs write it. Otherwise None."""
    numbers = list(cells)
    if set(map(type, numbers)) == {str}:
        try:
            numbers = json.loads(f"[{','.join(numbers)}]")
        except (ValueError, RecursionError):
            return None
    types = set(map(type, numbers))
    if len(numbers) != len(cells) or not types <= {int, float}:
        return None
    is_huge = int in types and any(abs(n) > 1e250 for n in numbers if type(n) is int)
    return None if is_huge else numbers


def uses_decimal_comma(cells: Callable[[], Iterator[str]], expected: bool) -> bool:
    """Whether a table writes `0,5`, judged by the cells that can be read only one way.

    `expected` says that its separator is the one used where decimals are written with a comma.
    """
    marked = (cell for cell in cells() if "," in cell or (expected and "." in cell))
    if not any(map(_WITH_COMMA.fullmatch, marked)):
        return False
    lead, either_way = 0, None
    for cell in cells():
        if "," in cell or "." in cell:
            with_comma, with_point = _WITH_COMMA.fullmatch(cell), _WITH_POINT.fullmatch(cell)
            lead += bool(with_comma) - bool(with_point)
            if with_comma and with_point:
                either_way = either_way or cell
    if lead == 0 and either_way:
        raise AmbiguousMark(either_way)
    return lead > 0


def as_step(value: Number | None) -> int | None:
    """A whole number that fits a step, or None."""
    if value is None or not 0 <= value <= MAX_STEP or value != int(value):
        return None
    return int(value)


def clock_ms(moment: Any, decimal_comma: bool = False) -> int | None:
    """Milliseconds since 1970 from seconds, milliseconds or ISO text (UTC unless it says)."""
    number = parse_number(moment, decimal_comma)
    if number is None:
        try:
            parsed = datetime.fromisoformat(moment.strip())
            number = parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
        except (AttributeError, ValueError):
            return None
    if not 1e8 <= number < 1e14:  # Before 1973, it is a duration.
        return None
    return round(number * 1000 if number < 1e11 else number)


def settings_in_table(markdown: str) -> dict[str, Any]:
    """CleanRL writes its arguments as a Markdown table."""
    return {key: typed_setting(text) for key, text in _SETTING_ROW.findall(markdown)[2:]}


def typed_setting(text: str) -> Any:
    """A setting that a tool stored as `str(value)`, with its type back where that is certain."""
    constants = {"True": True, "False": False, "None": None}
    if text in constants:
        return constants[text]
    number = parse_number(text)
    return number if number is not None and str(number) == text and text[-1].isdigit() else text
