import pytest
from project import refused

from rltrack.rules.gates import Rates, failed_gates, moved_gates, rates, require_every_gate


def results(**codes):
    return [{"name": n, "exit_code": c, "timed_out": c is None} for n, c in codes.items()]


@pytest.mark.parametrize(
    ("reported", "code"),
    [("", "empty_gate_results"), ("abc", "unknown_gate_result"), ("a", "missing_gate_result")],
)
def test_results_must_cover_exactly_the_declared_gates(reported, code):
    require_every_gate("ab", "ba")
    with refused(code):
        require_every_gate("ab", reported)


def test_a_timeout_fails_and_any_other_ending_has_moved():
    after = results(a=0, b=2, c=None)
    assert failed_gates(after) == ["b", "c"]
    moved = moved_gates(results(a=0, b=1), after)
    assert list(map(str, moved)) == ["b (exit 1 → exit 2)", "c (absent → timed out)"]


def test_rates_count_only_requests_with_both_an_episode_and_an_outcome():
    passes = {"a": [True] * 2, "b": [True, False] * 2, "c": [False], "d": [True], "e": [True]}
    merged = {"a": False, "b": False, "c": True, "d": False, "f": True}
    assert rates(passes, merged) == Rates(0.375, 0.625, 0.25, 5, 8, 1, 4, 0.375, 2, 1)
    assert rates({"a": [True], "b": [False]}, {"a": True, "b": False}).false_fails == 0
    assert rates(passes, {}) == Rates(None, None, None, 0, 0, 0, 0, None, 0, 0)
