"""Parsing the user's Python without running it."""

from __future__ import annotations

import ast
import warnings


def parse_python(text: bytes) -> ast.Module | None:
    """None if it is no Python that this interpreter reads, as with a compiled extension."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Such as of a bad escape in a string.
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
