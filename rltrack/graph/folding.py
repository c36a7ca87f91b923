"""A provenance graph small enough to draw: records that play one part fold into one node."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rltrack.records.edges import Edge

if TYPE_CHECKING:
    import networkx

_LARGEST_FAN = 8


@dataclass
class Fold:
    members: list[str]
    layer: int


class Folded:
    """Records fold only if they have the same inputs, so what a lone record reaches is exact."""

    def __init__(
        self, ids: Iterable[str], edges: Iterable[Edge], likeness: Callable[[str], Hashable]
    ) -> None:
        import networkx

        graph: networkx.DiGraph[str] = networkx.DiGraph()
        graph.add_nodes_from(ids)
        graph.add_edges_from((e.source, e.target) for e in edges if e.source != e.target)
        self.folds: list[Fold] = []
        self.place_of: dict[str, int] = {}
        for layer, records in enumerate(_layers(graph)):
            alike: dict[Hashable, list[str]] = {}
            for record in sorted(records):
                inputs = frozenset(self.place_of.get(i, i) for i in graph.predecessors(record))
                alike.setdefault((likeness(record), inputs), []).append(record)
            for fan in alike.values():
                for members in [fan] if len(fan) > _LARGEST_FAN else [[each] for each in fan]:
                    self.place_of |= dict.fromkeys(members, len(self.folds))
                    self.folds.append(Fold(members, layer))
        self.edges = sorted({(self.place_of[a], self.place_of[b]) for a, b in graph.edges})
        self._graph: networkx.DiGraph[int] = networkx.DiGraph(self.edges)
        self._graph.add_nodes_from(range(len(self.folds)))

    def downstream(self, places: set[int]) -> set[int]:
        import networkx

        return set[int]().union(*networkx.bfs_layers(self._graph, list(places))) - places


def _layers(graph: networkx.DiGraph[str]) -> list[list[str]]:
    import networkx

    try:
        return list(networkx.topological_generations(graph))
    except networkx.NetworkXUnfeasible:  # Two clones may each derive a checkpoint from the other.
        loops = networkx.condensation(graph)
        return [
            [record for loop in layer for record in loops.nodes[loop]["members"]]
            for layer in networkx.topological_generations(loops)
        ]
