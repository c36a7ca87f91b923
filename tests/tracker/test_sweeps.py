import math
import sys

import pytest
from project import GRID, REWARDS, refused
from sweep_project import plan

from rltrack.records.search_space import planned_arm, planned_arms
from rltrack.tracker.arms import add_arm


def finish(project, name, value, step=10, status="finished", **options):
    run = project.tracker.start_run(name, **options)
    run.log({"return": value, "loss": 1.0}, step=step)
    run.finish(status=status)
    return run.id


def finish_all(project, values, steps=None):
    pairs = enumerate(zip(values, steps or [10] * len(values), strict=True), 1)
    return [finish(project, f"lr-arm-{number}", *pair) for number, pair in pairs]


def test_arms_are_the_product_with_names_sorted_and_seeds_fastest(project):
    planned = plan(project, search_space={"lr": [2, 1], "b": ["x", "y"]}, seeds=2)
    rows = project.data("sweep", "status", "lr")["rows"]
    assert planned.arms == len(rows) == 8
    assert [(*row["config"].values(), row["seed"]) for row in rows[:5]] == [
        ("x", 2, 0),
        ("x", 2, 1),
        ("x", 1, 0),
        ("x", 1, 1),
        ("y", 2, 0),
    ]
    body = project.tracker.read(lambda view: view.facts.get(planned.id)).body
    assert [planned_arm(body, number) for number in range(1, 9)] == list(planned_arms(body))
    assert {(row["id"], row["status"]) for row in rows} == {(None, "planned")}


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"search_space": {}}, "invalid_search_space"),
        ({"search_space": {"lr": []}}, "invalid_search_space"),
        ({"search_space": {"lr": 0.1}}, "invalid_search_space"),
        ({"search_space": {"lr": [1, 1]}}, "invalid_search_space"),
        ({"search_space": {f"k{n}": [0, 1] for n in range(400)}}, "invalid_search_space"),
        ({"seeds": 10**12}, "invalid_search_space"),
        ({"seeds": [1, 1]}, "invalid_search_space"),
        ({"seeds": ["a"]}, "invalid_sweep_seeds"),
        ({"selection_rule": "best:return"}, "invalid_selection_rule"),
        ({"selection_rule": "max_final:"}, "invalid_selection_rule"),
        ({"command": "python train.py"}, "invalid_sweep_command"),
        ({"command": ["python", "--lr={rate}"]}, "invalid_sweep_command"),
        ({"command": ["env", "bash", "-ec", "train {lr}"]}, "invalid_sweep_command"),
        ({"search_space": {"lr": ["a\0b"]}}, "invalid_sweep_search_space"),
        ({"command": ["t", "--hub_token", "s3cr3t-v4lue-0f-m1ne"]}, "credential_detected"),
        ({"checkpoints": ["out/{rate}.pt"]}, "invalid_sweep_command"),
        ({"timeout": "soon"}, "invalid_sweep_timeout"),
        ({"seed": 1}, "invalid_sweep_key"),
        ({"env": None}, "missing_env"),
        ({"env": "nowhere"}, "not_found"),
    ],
)
def test_a_bad_sweep_is_refused_and_writes_nothing(project, fields, code):
    before = project.tip()
    with refused(code):
        plan(project, **fields)
    assert project.tip() == before


def test_taken_names_are_refused(project):
    plan(project, command=["sh", "-c", 'train "$1"', "sh", "{lr}"])
    with refused("sweep_exists"):
        plan(project)
    project.train("other-arm-3")
    with refused("sweep_arm_exists"):
        plan(project, "other")


def test_there_is_no_winner_until_every_arm_has_finished(project):
    plan(project)
    _, second = finish_all(project, [1, 5])
    status = project.tracker.sweep_status("lr")
    assert (status.winner, status.leader) == (None, second)
    third = finish(project, "lr-arm-3", 9, status="failed")
    assert project.tracker.sweep_status("lr").winner is None
    assert "rltrack retract ARM" in project.text("sweep", "status", "lr")
    project.tracker.retract(third, reason="it ran out of memory")
    assert project.tracker.sweep_status("lr").winner == second
    assert "Winner: lr-arm-2 (lr=0.2), with 5" in project.text("sweep", "status", "lr")


@pytest.mark.parametrize(("tolerance", "wins"), [(0.0, False), (0.05, True)])
def test_arms_must_end_at_an_equal_step(project, tolerance, wins):
    plan(project, step_tolerance=tolerance, selection_rule="min_final:return")
    runs = finish_all(project, [3, 2, 1], [97, 100, 100])
    status = project.tracker.sweep_status("lr")
    assert status.winner == (runs[2] if wins else None)
    assert wins or status.undecided == "lr-arm-1 ends at step 97 and lr-arm-2 at step 100"


def test_a_diverged_arm_never_wins_and_ties_are_named(project):
    plan(project)
    _, *equal = finish_all(project, [math.inf, 2, 2])
    status = project.data("sweep", "status", "lr")
    assert [status["winner"], *status["tied"]] == sorted(equal)


@pytest.mark.parametrize("rule", ["none", "max_final:unlogged"])
def test_nothing_wins_without_a_measure(project, rule):
    plan(project, selection_rule=rule)
    finish_all(project, [1, 2, 3])
    status = project.tracker.sweep_status("lr")
    assert status.winner is None and rule[-4:] in status.undecided


def test_one_lucky_seed_does_not_win(project):
    plan(project, search_space={"lr": [1, 2]}, seeds=[7, 8])
    runs = finish_all(project, [20, -10, 6, 7])
    status = project.tracker.sweep_status("lr")
    assert (status.winner, status.value) == (runs[3], 6.5)
    project.tracker.retract(runs[1], reason="it did badly")
    assert project.tracker.sweep_status("lr").winner == runs[3]


def test_a_dimension_called_seed_lists_seeds_too(project):
    plan(project, search_space={"seed": [7, 8], "width": [1, 2]}, command=None)
    runs = finish_all(project, [20, 6, -10, 7])
    status = project.tracker.sweep_status("lr")
    assert (status.winner, status.value) == (runs[3], 6.5)


def test_a_sweep_file_is_read_as_people_type_it(project, caplog):
    project.write(
        "sweep.yaml",
        "env: grid\nsearch_space: {lr: [1]}\nseeds: 2\nselection_rule: none\n"
        "command: [train, {lr}, --cuda, true]\ncheckpoints: model.pt\ntimeout: 30m\n",
    )
    sweep = project.tracker.plan_sweep("lr", "sweep.yaml").id
    body = project.tracker.read(lambda view: view.facts.get(sweep)).body
    assert body["command"] == ["train", "{lr}", "--cuda", "true"]
    assert (body["checkpoints"], body["timeout"]) == (["model.pt"], 1800)
    assert "no {seed}, so it must read that from RLTRACK_SEED" in caplog.text


def test_an_arm_that_ran_twice_counts_by_its_mean(project):
    sweep = plan(project, search_space={"lr": [1, 2]}).id
    _, second = finish_all(project, [0, 6])
    again = finish(project, "again", 10, env="grid", config={"lr": 1})
    project.tracker.write(lambda view: add_arm(view, sweep, 1, again))
    status = project.tracker.sweep_status("lr")
    assert ([row.value for row in status.rows], status.winner) == ([5, 6], second)


def test_a_run_with_other_settings_is_no_arm(project):
    sweep = plan(project, search_space={"lr": [1]}).id
    with refused("arm_mismatch"):
        project.tracker.start_run("lr-arm-1", config={"lr": 2})
    with refused("arm_mismatch"):
        project.tracker.start_run("lr-arm-1", env=GRID | {"name": "other"})
    impostor = finish(project, "impostor", 10, env="grid", config={"lr": 2})
    project.tracker.write(lambda view: add_arm(view, sweep, 1, impostor))
    status = project.tracker.sweep_status("lr")
    assert status.winner is None and "another lr" in status.undecided


def test_metrics_that_arrive_after_the_finish_do_not_count(project):
    from rltrack.metrics.header import Origin
    from rltrack.metrics.points import Points, as_column, series_key, step_column
    from rltrack.metrics.segment import build_segments

    plan(project, search_space={"lr": [1, 2]})
    first, second = finish_all(project, [1, 2])
    late = [(series_key("return"), Points(step_column([10]), as_column([99.0])))]
    (segment,) = build_segments(Origin(first, 1, "late", 9, "n"), late)
    project.tracker.write(lambda view: view.transaction.add_segment(segment))
    assert project.tracker.sweep_status("lr").winner == second


@pytest.mark.heavy
@pytest.mark.parametrize(("bonus", "wins"), [("1", True), ("rate", False)])
def test_arms_that_trained_on_different_rewards_have_no_winner(project, bonus, wins):
    script = f"""
import sys, rltrack
rate = float(sys.argv[1])
env = {GRID} | dict(name="shaped", reward_specification=dict(bonus={bonus}))
rltrack.start_run(env=env).log({{"return": rate}})
"""
    plan(project, command=[sys.executable, "-c", "import shaped", "{lr}"], checkpoints=None)
    project.write("shaped.py", script)
    said = project.text("sweep", "run", "lr")
    status = project.tracker.sweep_status("lr")
    assert status.leader == status.rows[-1].id
    assert status.winner == (status.leader if wins else None)
    assert ("differ in reward_specification.bonus (0.1 → 0.2)" in said) != wins
    assert ("on one benchmark" in said) != wins


def test_a_stale_sweep_has_no_winner(project):
    sweep = plan(project).id
    finish_all(project, [1, 2, 3])
    assert project.tracker.sweep_status("lr").winner
    project.write("rewards.py", REWARDS.replace("1.0", "2.0"))
    assert project.tracker.sweep_status("lr").winner is None
    assert sweep in [each.id for each in project.tracker.status().stale]


def test_logging_to_a_planned_arm_starts_it(project):
    plan(project, search_space={"lr": [1]}, command=None)
    assert project.error("run", "log", "lr-arm-1", stdin="{", status=2)
    project.text("run", "log", "lr-arm-1", stdin='{"step": 1, "return": 2}')
    finished = project.data("run", "finish", "lr-arm-1")
    assert project.data("sweep", "status", "lr")["winner"] == finished["id"]
    assert project.data("run", "show", "lr-arm-1")["config"] == {"lr": 1}
