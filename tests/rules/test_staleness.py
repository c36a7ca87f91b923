import pytest

from rltrack.rules.staleness import WORSENING, is_stale, stands, version_state, worst_state

FLAGS = ("retracted", "pins_match", "only_lacks_outside_inputs", "retired")


@pytest.mark.parametrize(
    ("true", "state"),
    [
        ("retracted pins_match", "retracted"),
        ("pins_match retired", "current"),
        ("only_lacks_outside_inputs", "unverifiable"),
        ("only_lacks_outside_inputs retired was_here", "retired"),
        ("retired", "elsewhere"),
        ("", "elsewhere"),
        ("was_here", "stale"),
    ],
)
def test_the_state_of_a_version(true, state):
    flags = {flag: flag in true.split() for flag in FLAGS}
    assert version_state(**flags, was_here=lambda: "was_here" in true) == state


def test_a_result_takes_its_worst_state_and_stands_only_if_current_or_retired():
    assert (worst_state([]), worst_state(["stale", "elsewhere"])) == ("current", "stale")
    assert list(filter(stands, ("current", *WORSENING))) == ["current", "retired"]
    assert list(filter(is_stale, ("current", *WORSENING))) == ["stale", "retracted"]
