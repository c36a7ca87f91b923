from types import SimpleNamespace

from rltrack.graph.provenance import Provenance
from rltrack.records.edges import Edge

EDGES = [Edge("derived", *pair) for pair in ("ac", "ab", "bd", "cd", "de", "ae")]


def provenance(roots, direction, checked, **options):
    facts = SimpleNamespace(edges_reachable=lambda *asked: EDGES, require_readable=checked.extend)
    return Provenance(facts, roots, direction, **options)


def test_paths_are_the_shortest_and_among_equals_the_lowest():
    graph = provenance("a", "downstream", [])
    paths = {node: "".join(path) for node, path in graph.reached.items()}
    assert paths == {"a": "a", "b": "ab", "c": "ac", "e": "ae", "d": "abd"}
    assert ("e" in graph.paths("cz"), "b" in graph.paths("cz"), len(graph.reached)) == (1, 0, 5)
    assert graph.inputs("d") == ["b", "c"]


def test_all_that_is_reached_must_be_readable_unless_it_is_for_a_view():
    provenance("d", "upstream", checked := [])
    provenance("d", "upstream", unchecked := [], tolerant=True)
    assert (checked, unchecked) == (["d", "b", "c", "a"], [])
