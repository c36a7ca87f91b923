import sys
from fractions import Fraction

from rltrack.rules.ranking import exact_mean, mean_score, passes, saturated, shared_ranks, sign_of


def test_means_are_of_the_decimals_as_written():
    assert (exact_mean([0.7, 0.9]), exact_mean([0.8])) == (Fraction(4, 5), Fraction(4, 5))
    assert (mean_score([0.1, 0.2, 0.3]), mean_score([0.7, 0.9]), mean_score([3])) == (0.2, 0.8, 3)


def test_a_difference_beyond_every_float_keeps_its_sign():
    huge, most = Fraction(10**400), sys.float_info.max
    assert (saturated(huge), saturated(-huge), saturated(Fraction(1, 2))) == (most, -most, 0.5)


def test_criteria_include_their_bounds():
    both = {"at_least": 1, "at_most": 2}
    assert [passes(score, both) for score in (0, 1, 2, 3)] == [False, True, True, False]
    assert [passes(1, c) for c in ({"at_least": 1}, {"at_most": 1}, {})] == [True, True, None]


def test_equal_scores_share_a_rank_in_either_direction():
    scores = {"b": 2, "a": 2, "c": 1, "d": 3}
    assert list(shared_ranks(scores, "maximize").items()) == [
        ("d", 1),
        ("a", 2),
        ("b", 2),
        ("c", 4),
    ]
    assert shared_ranks(scores, "minimize") == {"c": 1, "a": 2, "b": 2, "d": 4}
    assert (sign_of("maximize"), sign_of("minimize")) == (1, -1)
