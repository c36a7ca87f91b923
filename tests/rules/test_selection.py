from types import SimpleNamespace

from rltrack.rules.selection import Rule, best_configurations, unequal_budgets


def arm(value=None, step=None, status="finished"):
    return SimpleNamespace(name="arm", value=value, step=step, status=status)


def test_the_best_mean_wins_in_either_direction_and_ties_are_all_named():
    arms = [arm(value) for value in (1, 3, 4, 6, 6, 4, 0, 2)]
    assert best_configurations(arms, 2, Rule.parse("max_final:r")) == (5, [2, 4])
    assert best_configurations(arms, 2, Rule.parse("min_final:r")) == (1, [6])
    assert (Rule.parse("none").metric, Rule.parse("max_final:a:b").metric) == (None, "a:b")


def test_rounding_breaks_no_tie():
    arms = [arm(value) for value in (7.0, 7.0, 2.0, 5.0, 5.0, 6.0, 0.1, 0.2, 15.7)]
    assert best_configurations(arms, 3, Rule("r", 1)) == (16 / 3, [0, 3, 6])


def test_a_configuration_that_lacks_a_finite_value_for_a_seed_cannot_win():
    for bad in (arm(), arm(float("inf")), arm(9, status="failed")):
        assert best_configurations([arm(1), arm(1), arm(9), bad], 2, Rule("r", 1)) == (1, [0])


def test_arms_may_differ_in_length_by_the_tolerance_and_no_more():
    assert unequal_budgets([arm(step=100), arm(step=75)], 0.25) is None
    assert unequal_budgets([arm(step=100), arm(step=74)], 0.25)
    assert unequal_budgets([arm(), arm()], 0) is None
    assert unequal_budgets([arm(step=1), arm()], 0) == "arm ends at step 0 and arm at step 1"
