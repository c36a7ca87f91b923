"""The part of the provenance graph that a question can reach, and exact paths within it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping

from rltrack.records.edges import Flow, carrying
from rltrack.store.facts import Direction, Facts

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

    def of(self, nodes: Container[str]) -> dict[str, list[str]]:
        """Many paths at once, each made from that of the record before it."""
        paths: dict[str, list[str]] = {}
        for node, previous in self._previous.items():
            if node in nodes:
                paths[node] = [*paths[previous], node] if previous in paths else self[node]
        return paths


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
        self._outputs = defaultdict[str, list[str]](list)
        self._inputs = defaultdict[str, list[str]](list)
        for _, source, target in facts.edges_reachable(roots, carrying(flow), direction):
            self._outputs[source].append(target)
            self._inputs[target].append(source)
        self._search = _Search({*roots, *self._outputs, *self._inputs}) if roots else None
        self.reached = self.paths(roots, direction)
        if not tolerant:
            facts.require_readable(self.reached)

    def paths(self, roots: Iterable[str], direction: Direction = "downstream") -> Paths:
        onward = self._outputs if direction == "downstream" else self._inputs
        return self._search.paths(roots, onward) if self._search else Paths({})

    def inputs(self, node: str) -> list[str]:
        return sorted(set(self._inputs.get(node, ())))


def dependants(facts: Facts, roots: Collection[str]) -> Paths:
    """For a listing, which decides nothing: what `Provenance` reaches, from the index's edges."""
    onward = facts.sealed_dependants(roots)
    if onward is None:
        return Provenance(facts, roots, "downstream").reached
    return _Search(set(roots).union(*onward.values())).paths(roots, onward)


class _Search:
    """Breadth first. networkx asks for each record's neighbours, so it need not copy the edges."""

    def __init__(self, nodes: Iterable[str]) -> None:
        import networkx

        self._graph: networkx.Graph[str] = networkx.Graph()
        self._graph.add_nodes_from([_START, *nodes])

    def paths(self, roots: Iterable[str], onward: Mapping[str, Iterable[str]]) -> Paths:
        import networkx

        def neighbours(node: str) -> list[str]:
            return sorted(first if node == _START else onward.get(node, ()))

        first = [root for root in roots if root in self._graph]
        steps = networkx.generic_bfs_edges(self._graph, _START, neighbours)
        return Paths({node: previous for previous, node in steps})
