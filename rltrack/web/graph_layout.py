"""Where the graph's boxes and lines go."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from rltrack.tracker.graph_view import Graph

BOX_WIDTH, BOX_HEIGHT = 196, 46
_COLUMN, _ROW, _MARGIN = 272, 62, 20


class Drawing(NamedTuple):
    corners: dict[int, tuple[int, int]]  # For each node's place, in reading order.
    lines: dict[tuple[int, int], str]  # An SVG path for each edge that is drawn.
    width: int
    height: int
    box: tuple[int, int] = (BOX_WIDTH, BOX_HEIGHT)


def lay_out(graph: Graph) -> Drawing:
    """Layers run left to right, and a node sits level with its first input where there is room."""
    nodes = graph.nodes
    inputs, outputs = ([list[int]() for _ in nodes] for _ in range(2))
    for source, target in graph.edges:
        inputs[target].append(source)
        outputs[source].append(target)
    columns = [node.layer for node in nodes]
    for place, node in enumerate(nodes):
        if node.kind == "benchmark" and outputs[place]:  # Next to its scores, to spare long lines.
            columns[place] = min(nodes[score].layer for score in outputs[place]) - 1
    rows: dict[int, int] = {}

    def level(place: int) -> int:
        before = [p for p in inputs[place] if p in rows and nodes[p].kind != "benchmark"]
        return min((rows[p] for p in before if columns[p] == columns[place] - 1), default=0)

    def order(place: int) -> tuple[object, ...]:
        node = nodes[place]
        is_aside = node.kind == "benchmark" or not (inputs[place] or outputs[place])
        return is_aside, level(place), node.kind != "env", not outputs[place], node.label

    def stack(places: Iterable[int], wanted: Callable[[int], int]) -> None:
        free = 0
        for place in places:
            rows[place] = max(free, wanted(place))
            free = rows[place] + 1

    def first_output(place: int) -> int:
        return min((rows[p] for p in outputs[place] if columns[p] == 1), default=0)

    by_column = groupby(sorted(range(len(nodes)), key=columns.__getitem__), columns.__getitem__)
    layers = [list(places) for _, places in by_column]
    for column, layer in enumerate(layers):
        stack(sorted(layer, key=order), level)
        if column == 1:  # Roots have no inputs, so they follow their outputs.
            stack(sorted(layers[0], key=rows.__getitem__), first_output)
    corners = {
        place: (_MARGIN + columns[place] * _COLUMN, _MARGIN + rows[place] * _ROW)
        for place in sorted(rows, key=lambda place: (columns[place], rows[place]))
    }
    return Drawing(
        corners,
        {(a, b): _line(corners[a], corners[b]) for a, b in _needed_edges(graph, outputs)},
        max((x for x, _ in corners.values()), default=0) + BOX_WIDTH + _MARGIN,
        max((y for _, y in corners.values()), default=0) + BOX_HEIGHT + _MARGIN,
    )


def _needed_edges(graph: Graph, outputs: list[list[int]]) -> Iterator[tuple[int, int]]:
    """A run's line to a score says nothing that the way through its checkpoint does not."""
    for source, targets in enumerate(outputs):
        nearer = (graph.nodes[target] for target in targets)
        implied = {p for n in nearer for p in n.invalidates if graph.nodes[p].layer > n.layer}
        yield from ((source, target) for target in targets if target not in implied)


def _line(source: tuple[int, int], target: tuple[int, int]) -> str:
    """One that skips a layer runs along the gap below a row, so that it crosses no box."""
    (x, y), (end_x, end_y) = (source[0] + BOX_WIDTH, source[1]), target
    y, end_y, gap = y + BOX_HEIGHT // 2, end_y + BOX_HEIGHT // 2, _COLUMN - BOX_WIDTH

    def bend(from_x: int, from_y: int, to_y: int) -> str:
        middle = from_x + gap // 2
        return f"C{middle},{from_y} {middle},{to_y} {from_x + gap},{to_y}"

    if end_x - x == gap:
        return f"M{x},{y}{bend(x, y, end_y)}"
    lane = y + _ROW // 2
    return f"M{x},{y}{bend(x, y, lane)}H{end_x - gap}{bend(end_x - gap, lane, end_y)}"
