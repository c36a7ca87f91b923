"""Users' text in Markdown."""

from __future__ import annotations

import re

from rltrack.records.notices import printable


def code_span(text: str) -> str:
    """Inside one, nothing is a link, a mention or HTML."""
    text = printable(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
