"""The graph as W3C PROV-JSON."""

from __future__ import annotations

import contextlib
import hashlib
from collections import defaultdict
from datetime import datetime
from typing import Any

from rltrack.formats.graphs import Graph, Node, as_document
from rltrack.records.edges import Edge
from rltrack.records.record import canonical, kind_of

_ENTITIES = ("env", "benchmark", "checkpoint", "eval")  # Every other kind is something done.
# By whether an edge's source and target are entities: the relation, and its keys for the two.
_RELATIONS = {
    (True, False): ("used", "prov:entity", "prov:activity"),
    (True, True): ("wasDerivedFrom", "prov:usedEntity", "prov:generatedEntity"),
    (False, False): ("wasInformedBy", "prov:informant", "prov:informed"),
    (False, True): ("wasInfluencedBy", "prov:influencer", "prov:influencee"),
}
_GENERATION = ("wasGeneratedBy", "prov:activity", "prov:entity")

Sections = defaultdict[str, dict[str, Any]]


def as_prov(graph: Graph) -> str:
    sections: Sections = defaultdict(dict, prefix={"rltrack": "urn:rltrack:"})
    for node in graph.nodes:
        section = "entity" if node.kind in _ENTITIES else "activity"
        sections[section][f"rltrack:{node.id}"] = _attributes(node)
        if node.record and node.record.event:
            _add_author(sections, node, node.record.event["author"])
    for edge in graph.edges:
        _add_edge(sections, edge)
    return as_document(sections)


def _attributes(node: Node) -> dict[str, Any]:
    found: dict[str, Any] = {
        "prov:type": _qualified(f"rltrack:{node.kind}"),
        "prov:label": node.label,
        "rltrack:state": node.state,
    }
    if (record := node.record) is None:
        return found
    # PROV has no nested values, and its readers round large integers.
    found["rltrack:body"] = canonical(record.body).decode()
    if node.kind == "checkpoint":
        found["rltrack:sha256"] = record.body["sha256"]
    if node.kind == "eval":
        found["prov:value"] = {"$": repr(record.body["score"]), "type": "xsd:double"}
    if commit := record.event.get("commit"):
        found["rltrack:commit"] = commit
    with contextlib.suppress(ValueError):  # A definition has no time.
        time = datetime.fromisoformat(record.time).isoformat()
        found["rltrack:recorded"] = {"$": time, "type": "xsd:dateTime"}
    return found


def _add_author(sections: Sections, node: Node, author: str) -> None:
    agent = f"rltrack:author-{hashlib.sha256(author.encode()).hexdigest()[:16]}"
    sections["agent"][agent] = {"prov:label": author}
    relation, key = (
        ("wasAttributedTo", "prov:entity")
        if node.kind in _ENTITIES
        else ("wasAssociatedWith", "prov:activity")
    )
    _relate(sections, relation, {key: f"rltrack:{node.id}", "prov:agent": agent})


def _add_edge(sections: Sections, edge: Edge) -> None:
    ends = (kind_of(edge.source) in _ENTITIES, kind_of(edge.target) in _ENTITIES)
    is_made = edge.type == "produced" and ends == (False, True)
    relation, source, target = _GENERATION if is_made else _RELATIONS[ends]
    between = {source: f"rltrack:{edge.source}", target: f"rltrack:{edge.target}"}
    _relate(sections, relation, between | {"prov:type": _qualified(f"rltrack:{edge.type}")})


def _relate(sections: Sections, relation: str, attributes: dict[str, Any]) -> None:
    sections[relation][f"_:{relation}{len(sections[relation])}"] = attributes


def _qualified(name: str) -> dict[str, str]:
    return {"$": name, "type": "xsd:QName"}
