"""Where the graph's boxes and lines go."""

from __future__ import annotations

from itertools import groupby
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from rltrack.tracker.graph_view import Graph

BOX_WIDTH, BOX_HEIGHT = 196, 46
_COLUMN, _ROW, _MARGIN = 272, 62, 20


class Drawing(NamedTuple):
    corners: dict[int, tuple[int, int]]  # For each node's place, in reading order.
    lines: list[str]  # An SVG path for each edge.
    width: int
    height: int
    box: tuple[int, int] = (BOX_WIDTH, BOX_HEIGHT)


def lay_out(graph: Graph) -> Drawing:
    """Layers run left to right, and a node sits level with its inputs where there is room."""
    nodes, inputs = graph.nodes, {place: list[int]() for place in range(len(graph.nodes))}
    for source, target in graph.edges:
        inputs[target].append(source)
    rows: dict[int, float] = {}

    def level(place: int) -> float:
        before = [p for p in inputs[place] if nodes[p].layer == nodes[place].layer - 1]
        return fmean(rows[p] for p in before) if before else 0

    def order(place: int) -> tuple[object, ...]:
        node = nodes[place]
        return level(place), node.kind != "env", node.kind, node.label

    layers = [list(places) for _, places in groupby(inputs, lambda place: nodes[place].layer)]
    for layer in layers:
        free = 0.0
        for place in sorted(layer, key=order):
            # Roots are placed again below; until then, their rows only give the order.
            rows[place] = max(free, level(place) if nodes[place].layer > 1 else 0)
            free = rows[place] + 1
    free = 0.0
    for root in sorted(layers[0] if layers else (), key=rows.__getitem__):
        children = [rows[b] for a, b in graph.edges if a == root and nodes[b].layer == 1]
        rows[root] = max(free, fmean(children) if children else max(rows.values()) + 1)
        free = rows[root] + 1
    top = min(rows.values(), default=0)
    corners = {
        place: (_MARGIN + nodes[place].layer * _COLUMN, _MARGIN + round((row - top) * _ROW))
        for place, row in sorted(rows.items(), key=lambda item: (nodes[item[0]].layer, item[1]))
    }
    return Drawing(
        corners,
        [_line(corners[source], corners[target]) for source, target in graph.edges],
        max((x for x, _ in corners.values()), default=0) + BOX_WIDTH + _MARGIN,
        max((y for _, y in corners.values()), default=0) + BOX_HEIGHT + _MARGIN,
    )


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
