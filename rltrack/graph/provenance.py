"""The part of the provenance graph that a question can reach, and exact paths within it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from rltrack.records.edges import Flow, carrying
from rltrack.store.facts import Direction, Facts

if TYPE_CHECKING:
    import networkx

_START = ""


class Paths(Mapping[str, list[str]]):
    """The shortest path from any root to each record reached; among equals, the lowest ids win.

    A root's path is itself alone. Records come nearest first.
    """

    def __init__(self, previous: dict[str, str]) -> None:
        self._previous = previous

    def __getitem__(self, node: str) -> list[str]:
        path = [node]
        while (node := self._previous[node]) != _START:
            path.append(node)
        return path[::-1]

    def __contains__(self, node: object) -> bool:
        return node in self._previous

    def __iter__(self) -> Iterator[str]:
        return iter(self._previous)

    def __len__(self) -> int:
        return len(self._previous)


class Provenance:
    """All that lies up- or downstream of some records, from records that were hashed again.

    It refuses if any of that is missing or unreadable, unless `tolerant`, as views are.
    """

    def __init__(
        self,
        facts: Facts,
        roots: Collection[str],
        direction: Direction,
        flow: Flow = "staleness",
        *,
        tolerant: bool = False,
    ) -> None:
        import networkx

        # Only whether something flows matters here, so parallel edges may collapse.
        edges = facts.edges_reachable(roots, carrying(flow), direction)
        self._graph: networkx.DiGraph[str] = networkx.DiGraph()
        self._graph.add_nodes_from(roots)
        self._graph.add_edges_from((edge.source, edge.target) for edge in edges)
        self.reached = self.paths(roots, direction)
        if not tolerant:
            facts.require_readable(self.reached)

    def paths(self, roots: Iterable[str], direction: Direction = "downstream") -> Paths:
        import networkx

        starts = sorted(root for root in set(roots) if root in self._graph)
        onward = self._graph.successors if direction == "downstream" else self._graph.predecessors

        def neighbours(node: str) -> Iterator[str]:
            return iter(starts if node == _START else sorted(onward(node)))

        self._graph.add_node(_START)
        steps = networkx.generic_bfs_edges(self._graph, _START, neighbours)
        return Paths({node: previous for previous, node in steps})

    def inputs(self, node: str) -> list[str]:
        return sorted(self._graph.predecessors(node))
