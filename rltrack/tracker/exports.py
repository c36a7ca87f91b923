"""`export`: provenance in other tools' formats."""

from __future__ import annotations

import os
from dataclasses import dataclass

from rltrack.formats.diagrams import as_dot, as_mermaid
from rltrack.formats.export import written_whole
from rltrack.formats.graphs import Graph, Node, as_document
from rltrack.formats.prov_json import as_prov
from rltrack.records.edges import FLOWS, Edge
from rltrack.records.notices import notify
from rltrack.records.record import kind_of
from rltrack.records.refusals import BadInput
from rltrack.tracker.ancestry import Ancestry
from rltrack.tracker.attestation import statement
from rltrack.tracker.labels import labels, names
from rltrack.tracker.pins import VERSION_KINDS
from rltrack.tracker.references import Reference, resolve
from rltrack.tracker.standing import marks
from rltrack.tracker.view import View
from rltrack.tracker.workspace import Workspace

_GRAPH_WRITERS = {"prov": as_prov, "dot": as_dot, "mermaid": as_mermaid}
_BY_ENDING = {
    ".intoto.json": "in-toto",
    **dict.fromkeys((".dot", ".gv"), "dot"),
    **dict.fromkeys((".mmd", ".mermaid"), "mermaid"),
    **dict.fromkeys((".json", ".provjson"), "prov"),
}
_MERMAID_EDGES = 500  # Its default `maxEdges`.
_FLOWING = [edge_type for edge_type, flows in FLOWS.items() if flows]


@dataclass
class ExportedProvenance:
    """It has the `text`, or else the `path` that this was written to."""

    format: str
    records: int
    path: str | None
    text: str | None


def export(
    workspace: Workspace,
    reference: Reference | None = None,
    *,
    format: str | None = None,
    output: Reference | None = None,
) -> ExportedProvenance:
    """Provenance as `prov`, `dot` or `mermaid`: all of it, or all up- and downstream of a record.

    `in-toto` is a statement on a promoted generation's checkpoint. `output` is replaced.
    """
    path = None if output is None else os.fspath(output)
    format = format or _format_of(path)
    if format == "in-toto":
        made, records = workspace.read(lambda view: statement(view, reference))
        text = as_document(made)
    elif format in _GRAPH_WRITERS:
        graph = workspace.read(lambda view: _graph(view, reference))
        text, records = _GRAPH_WRITERS[format](graph), len(graph.nodes)
        if format == "mermaid" and len(graph.edges) > _MERMAID_EDGES:
            notify(f"Mermaid draws {_MERMAID_EDGES} edges at most: name one record, or use dot")
    else:
        raise BadInput(
            "invalid_format",
            f"cannot export as {format!r:.60}" if format else f"{path}: which format?",
            f"Give --format one of: in-toto, {', '.join(_GRAPH_WRITERS)}.",
        )
    if path is None:
        return ExportedProvenance(format, records, None, text)
    with written_whole(workspace.locate(path)) as draft:
        draft.write_text(text, encoding="utf-8")
    return ExportedProvenance(format, records, path, None)


def _format_of(path: str | None) -> str | None:
    if path is None:
        return "prov"
    return next((form for end, form in _BY_ENDING.items() if path.lower().endswith(end)), None)


def _graph(view: View, reference: Reference | None) -> Graph:
    """A broken graph is shown, not refused: what the store lacks is marked `missing`."""
    facts = view.facts
    if reference is None:
        roots = [record.id for record in facts.of_kind(*VERSION_KINDS, "checkpoint")]
        roots += [edge.source for purge in facts.of_kind("purge") for edge in purge.edges]
        roots = [i for i in roots if kind_of(i) != "purge"]
    else:
        subject = resolve(view, reference)
        is_result = kind_of(subject) == "promotion" or not facts.has(subject)
        roots = [subject if is_result else facts.get(subject).subject]
    found = set(facts.edges_reachable(roots, _FLOWING, "downstream"))
    if reference is not None:
        found.update(facts.edges_reachable(roots, _FLOWING, "upstream"))
    ids = {*roots, *(end for edge in found for end in edge[1:])}
    generations = [i for i in ids if kind_of(i) == "generation" and facts.has(i)]
    states: dict[str, str] = dict(marks(view))
    for link in Ancestry(view, generations, tolerant=True).links.values():
        for promotion in link.promotions:
            if {link.record.id, promotion.id} <= ids:
                found.add(Edge("promoted", link.record.id, promotion.id))
        for record in (link.record, *link.promotions) if link.fault else ():
            states[record.id] = "retracted" if states.get(record.id) == "retracted" else "void"
    # `weights` repeats a root's `base`, and would close a loop with what a generation `produced`.
    joined = {frozenset(edge[1:]) for edge in found if edge.type != "weights"}
    edges = [e for e in found if e.type != "weights" or frozenset(e[1:]) not in joined]
    return Graph(_nodes(view, ids, states), sorted(edges, key=lambda edge: (*edge[1:], edge.type)))


def _nodes(view: View, ids: set[str], states: dict[str, str]) -> list[Node]:
    records = view.facts.get_many(list(filter(view.facts.has, ids)))
    versions = [i for i in ids if kind_of(i) in VERSION_KINDS]
    called = names(view.facts, ids) | labels(view.facts, versions)
    return [
        Node(i, kind_of(i), called[i], states.get(i, "current"), records[i])
        if i in records
        else Node(i, kind_of(i), called[i], "missing", None)
        for i in sorted(ids)
    ]
