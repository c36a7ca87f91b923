"""Keeping text as text in a spreadsheet, which would run `=1+1` and make `3-4` a date."""

from __future__ import annotations

import re

_GUARD = "'"
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_CONVERTED = re.compile(rf"true|false|(?:{_MONTHS})[a-z]*[-/ .]*\d[-/ ,\d]*", re.IGNORECASE)


def guarded(text: str) -> str:
    plain = text[:1].isalpha() and text == text.strip() and not _CONVERTED.fullmatch(text)
    return text if plain else _GUARD + text


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith(_GUARD) else cell.strip()
