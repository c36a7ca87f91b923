"""Records made by hand, for rules that need no store."""

from rltrack.records.edges import Edge
from rltrack.records.record import Record


def fact(kind, number, body=None, **sources):
    """Each keyword is an edge's type, with the record that it comes from."""
    own = f"{kind}-{number:064x}"
    edges = tuple(Edge(edge_type, source.id, own) for edge_type, source in sources.items())
    return Record(own, kind, body or {}, edges, {})
