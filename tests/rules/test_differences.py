from dataclasses import astuple

from rltrack.rules.differences import differences


def test_differences_are_leaf_by_leaf_and_true_is_not_one():
    a = {"same": 1, "flag": 1, "opt": {"lr": 1, "old": 2}, "layers": [1], "x": {}, "y": []}
    b = {"same": 1.0, "flag": True, "opt": {"lr": 2}, "layers": [1, 2], "x": 3, "y": 4}
    assert list(map(astuple, differences(a, b))) == [
        ("flag", "changed", 1, True),
        ("layers[1]", "added", None, 2),
        ("opt.lr", "changed", 1, 2),
        ("opt.old", "removed", 2, None),
        ("x", "changed", {}, 3),
        ("y", "changed", [], 4),
    ]
