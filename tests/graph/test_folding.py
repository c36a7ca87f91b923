import pytest

from rltrack.graph.folding import Folded
from rltrack.records.edges import Edge


def folded(pairs):
    return Folded([], [Edge("derived", *pair) for pair in pairs], str.isdigit)


@pytest.mark.parametrize(("fan", "folds"), [(8, 9), (9, 2)])
def test_only_a_large_fan_folds(fan, folds):
    graph = folded(f"a{number}" for number in range(fan))
    assert len(graph.folds) == folds
    assert graph.downstream({0}) == set(range(1, folds))


def test_a_loop_shares_a_layer_and_a_self_edge_is_not_drawn():
    graph = folded(["ab", "ba", "bc", "cc"])
    assert [(*fold.members, fold.layer) for fold in graph.folds] == [("a", 0), ("b", 0), ("c", 1)]
    assert graph.edges == [(0, 1), (1, 0), (1, 2)]
    assert graph.downstream({0, 1}) == {2}
