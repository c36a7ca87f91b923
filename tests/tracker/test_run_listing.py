import pytest
from project import GRID, refused
from seeds import add_group, add_run, amend

from rltrack.tracker.where import parse_where


def test_seeds_are_grouped_and_only_differing_parameters_are_shown(project):
    for seed, score in enumerate([1, 2, 3]):
        config = {"seed": seed, "gamma": 0.99, "opt": {"lr": 0.1, "name": "adam"}}
        add_run(project.tracker, f"ppo-{seed}", [score], group="ppo", seed=seed, config=config)
    add_run(
        project.tracker, "alone", [9], config={"gamma": 0.99, "opt": {"lr": 0.5, "name": "adam"}}
    )

    listing, lines = project.data("run", "list"), project.text("run", "list").splitlines()

    assert [row["name"] for row in listing["rows"]] == ["alone", "ppo-2", "ppo-1", "ppo-0"]
    assert listing["parameters"] == {"opt.lr": [0.5, 0.1, 0.1, 0.1]}
    assert listing["groups"][0]["metrics"] == {"return": {"mean": 2, "sd": 1}}
    assert lines[0].split()[5:] == ["seed", "opt.lr", "return"]
    assert " ".join(lines[2].split()) == "ppo 3 seeds finished current grid@1 0.1 2 ± 1"
    assert [line[:7] for line in lines[3:]] == ["  ppo-0", "  ppo-1", "  ppo-2"]
    assert "ppo-0" not in project.text("run", "list", "--collapse")
    assert "±" not in project.text("run", "list", "--flat")
    assert "±" not in project.text("run", "list", "--sort", "-metrics.return")


@pytest.mark.parametrize(
    ("options", "pooled"),
    [
        ({"env": GRID | {"version": "2"}}, [(2, True)]),
        ({"config": {"lr": 1}}, [(2, True)]),
        ({"algorithm": "sac"}, [(2, True)]),
        ({"status": "running"}, [(3, False)]),
        ({"seed": 0}, []),
    ],
)
def test_runs_that_are_not_finished_seeds_of_one_thing_get_no_common_mean(project, options, pooled):
    add_group(project.tracker, "ppo", [1, 2])
    add_run(project.tracker, "odd", [0, 90], **{"group": "ppo", "seed": 2} | options)

    groups = project.tracker.runs().groups

    assert [(len(group.runs), bool(group.metrics)) for group in groups] == pooled
    assert "odd" in project.text("run", "list")


@pytest.mark.parametrize(
    ("condition", "holds"),
    [("tag=best", True), ("tags=bes", False), ("tag!=best", False), ("tag~v* and tag=1", True)],
)
def test_a_condition_on_tags_looks_at_each_of_them(condition, holds):
    assert parse_where(condition)({"tags": ["1", "best", "v2"]}) is holds


def test_tags_have_no_order(project):
    with refused("invalid_where"):
        project.tracker.runs(where="tag<b")


def test_an_environment_that_a_script_named_is_shown_and_can_be_asked_for(project):
    other = project.tracker.register_environment(GRID | {"name": "other"}).id
    add_run(project.tracker, "plain", [1])
    amend(project.tracker, add_run(project.tracker, "joined", [1]), env=other)

    (row,) = project.tracker.runs(where="env=other")

    assert (row.name, row.other_env_ids) == ("joined", [other])
    assert "grid@1 + other@1" in project.text("run", "list")
    assert "its script names  other@1" in project.text("run", "show", "joined")


def test_a_key_that_holds_commas_can_be_sorted_by(project):
    for name, value in (("b", 2), ("c", 3), ("a", 1)):
        config = {"x, y": value, "size,seed": value, "size": 0}
        with project.tracker.start_run(name, env="grid", config=config, seed=-value) as run:
            run.log({"acc,none": value}, step=0)

    for order, wanted in (
        ("metrics.acc,none", "abc"),
        ("status,-metrics.acc,none.max,name", "cba"),
        ("config.x, y", "abc"),
        ("config.size,seed", "cba"),
        ('"config.size,seed"', "abc"),
        ("status, -'config.size,seed', name", "cba"),
    ):
        assert "".join(run.name for run in project.tracker.runs(sort=order)) == wanted, order
    for order in ("config.size,sed", "name,sed", '"name",'):
        assert project.error("run", "list", "--sort", order, status=2)["code"] == "invalid_field"
