"""The graph as DOT and Mermaid. Users' text appears only inside labels, and escaped."""

from __future__ import annotations

import re

from rltrack.formats.graphs import Graph, Node
from rltrack.records.notices import printable

_LONGEST_LABEL = 80
_RED, _AMBER, _GREY = "#fdd8d6", "#fdf0c4", "#e4e4e4"
_FILLS = {
    **dict.fromkeys(("stale", "retracted", "void"), _RED),
    **dict.fromkeys(("elsewhere", "unverifiable", "missing"), _AMBER),
    "retired": _GREY,
}
_DOT_SHAPES = {"env": "folder", "benchmark": "folder", "checkpoint": "cylinder", "eval": "note"}
_MERMAID_SHAPES = {"env": ("[[", "]]"), "benchmark": ("[[", "]]"), "checkpoint": ("[(", ")]")}
# Mermaid reads labels as Markdown and HTML, so an address would become a link.
_NOT_PLAIN_IN_MERMAID = re.compile(r"[^A-Za-z0-9 ,=/().@-]|(?<=www)\.|@(?![\d.]+$)", re.IGNORECASE)


def as_dot(graph: Graph) -> str:
    lines = [
        "digraph provenance {",
        "  rankdir=LR;",
        '  node [shape=box, style=filled, fillcolor=white, fontname="Helvetica"];',
        '  edge [fontname="Helvetica", fontsize=10];',
    ]
    for node in graph.nodes:
        label = "\\n".join(map(_dot_text, _caption(node)))
        shape = f", shape={_DOT_SHAPES[node.kind]}" if node.kind in _DOT_SHAPES else ""
        fill = f', fillcolor="{_FILLS[node.state]}"' if node.state in _FILLS else ""
        lines.append(f'  "{node.id}" [label="{label}"{shape}{fill}];')
    lines += [f'  "{e.source}" -> "{e.target}" [label="{e.type}"];' for e in graph.edges]
    return "\n".join([*lines, "}\n"])


def as_mermaid(graph: Graph) -> str:
    # Numbered, since Mermaid limits the length of its source.
    names = {node.id: f"n{number}" for number, node in enumerate(graph.nodes)}
    lines = ["flowchart LR"]
    for node in graph.nodes:
        label = "<br>".join(map(_mermaid_text, _caption(node)))
        opening, closing = _MERMAID_SHAPES.get(node.kind, ("[", "]"))
        style = f":::{node.state}" if node.state in _FILLS else ""
        lines.append(f'  {names[node.id]}{opening}"{label}"{closing}{style}')
    lines += [f"  {names[e.source]} -->|{e.type}| {names[e.target]}" for e in graph.edges]
    marked = sorted({node.state for node in graph.nodes} & _FILLS.keys())
    lines += [f"  classDef {state} fill:{_FILLS[state]},color:#000" for state in marked]
    return "\n".join(lines) + "\n"


def _caption(node: Node) -> tuple[str, str]:
    """The state is spelt out too, for those who cannot see the colour."""
    label = printable(node.label)
    heading = node.kind if node.state == "current" else f"{node.kind} ({node.state})"
    return heading, label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"


def _dot_text(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")


def _mermaid_text(text: str) -> str:
    return _NOT_PLAIN_IN_MERMAID.sub(lambda found: f"#{ord(found[0])};", text)
