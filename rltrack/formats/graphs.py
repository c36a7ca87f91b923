"""The provenance graph as the writers of other formats are given it."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from rltrack.records.edges import Edge
from rltrack.records.record import Record


class Node(NamedTuple):
    id: str
    kind: str
    label: str
    state: str  # As in this checkout, or `void` or `missing`.
    record: Record | None  # None if it was purged, or has not been fetched.


class Graph(NamedTuple):
    nodes: list[Node]
    edges: list[Edge]


def as_document(content: dict[str, Any]) -> str:
    """In ASCII, so that no name can drive a terminal, or be mangled by one."""
    return json.dumps(content, indent=2, allow_nan=False) + "\n"
