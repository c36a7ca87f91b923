import gc
import json
import math

import pytest
from project import GRID, sha
from team import Team, holds

LOG = "step,loss,return\n0,0.5,\n1,nan,10\n2,0.25,20\n"
TIMED = "step,timestamp,loss\n0,1700000000,0.5\n1,1700000060,0.4\n"
REWOUND = "step,loss\n0,9\n1,8\n2,7\n3,6\n2,5\n"


def take(project, *arguments, env="grid"):
    return project.data("run", "import", *arguments, "--env", env)["rows"]


def curve(project, run, metric="loss", **options):
    series = project.tracker.series(run, metric, **options)
    return list(zip(series.steps, series.values, strict=True))


def test_a_log_becomes_a_finished_run_with_reported_provenance(project):
    project.write("logs/ppo.csv", LOG)
    project.write(
        "logs/config.yaml", "lr: 1e-4\nseed: 3\nenv_id: Maze-v0\nhub_token: hunter2hunter2\n"
    )
    project.write("rewards.py", "# An edit that the run never saw.\n")
    (row,) = take(project, "logs", "--group", "ppo")
    run = project.data("run", "show", "ppo")

    assert (row["created"], row["files"], row["events"]) == (True, ["logs/ppo.csv"], 5)
    assert (run["status"], run["group"], run["seed"]) == ("finished", "ppo", 3)
    assert (run["config"]["lr"], row["reported_env"], run["env"]) == (1e-4, "Maze-v0", "grid@1")
    assert (run["commit"], run["dirty"], run["receipt"]) == (None, None, None)
    assert (run["evidence"], run["reported_env"]) == ("reported", "Maze-v0")
    assert curve(project, "ppo", "return") == [(1, 10), (2, 20)]
    assert not holds(project, "hunter2")


def test_a_reward_edit_makes_an_import_stale_and_a_second_import_does_not_freshen_it(project):
    project.write("ppo.csv", LOG)
    (first,) = take(project, "ppo.csv")
    project.write("rewards.py", "def reward(goal):\n    return 2.0\n")
    before = project.tip()
    (again,) = take(project, "ppo.csv")

    assert (again["id"], again["created"], project.tip()) == (first["id"], False, before)
    assert [run.stale for run in project.tracker.runs()] == [True]


def test_a_moved_or_resaved_log_adds_nothing(project):
    project.write("a/ppo.csv", LOG)
    project.write("b/other.csv", LOG.replace(",", ";").replace(".", ","))
    (first,), before = take(project, "a"), project.tip()
    (again,) = take(project, "b", "--name", "renamed")

    assert (again["id"], again["added"], project.tip()) == (first["id"], 0, before)
    assert [notice["code"] for notice in again["notices"]] == ["name_kept"]


@pytest.mark.parametrize("log", [REWOUND, TIMED])
@pytest.mark.heavy
def test_two_clones_that_import_one_log_end_with_one_run(tmp_path, log):
    team = Team(tmp_path)
    first, second = team.first, team.clone("second")
    second.commit("Elsewhere")
    for clone in first, second:
        clone.write("ppo.csv", log)
        clone.write("results.json", {"results": {"holdout": {"success_rate": 0.5}}})
        take(clone, "ppo.csv")
        clone.tracker.import_evals("results.json", checkpoint=sha(1), benchmark="holdout")
    alone = curve(first, "ppo")
    for clone in first, second, first:
        clone.tracker.sync()
    third = team.clone("third")
    third.write("moved.csv", log)

    assert [(run.name, run.status) for run in first.tracker.runs()] == [("ppo", "finished")]
    assert curve(first, "ppo") == alone
    assert first.tracker.leaderboard("holdout").rows[0].attempts == 1
    assert not take(third, "moved.csv")[0]["created"]
    first.data("verify")


def test_a_purged_run_is_not_brought_back(project):
    project.write("ppo.csv", LOG)
    project.tracker.purge(take(project, "ppo.csv")[0]["id"])

    assert (
        project.error("run", "import", "ppo.csv", "--env", "grid", status=4)["code"] == "was_purged"
    )


def test_a_run_that_is_being_continued_is_not_extended(project):
    project.write("ppo.csv", LOG)
    take(project, "ppo.csv")
    project.write("ppo.csv", LOG + "3,0.1,30\n")
    with project.tracker.start_run(resume="ppo"):
        error = project.error("run", "import", "ppo.csv", "--env", "grid", status=4)

    assert error["details"]["status"] == "running"


def test_a_rewind_becomes_a_resume_and_is_reported(project):
    project.write("ppo.csv", REWOUND)
    (row,) = take(project, "ppo.csv")

    assert (row["attempts"], [notice["code"] for notice in row["notices"]]) == (2, ["rewind"])
    assert curve(project, "ppo") == [(0, 9), (1, 8), (2, 5)]
    assert curve(project, "ppo", attempt=1)[-1] == (3, 6)
    assert project.tracker.run("ppo").dirty is None
    assert project.cli("run", "restore", "ppo", "restored")[0] != 0


def test_an_environment_that_an_import_registers_is_declared_on_this_commit(project):
    project.write("envs/cliff.json", GRID | {"name": "cliff"})
    head = project.commit()
    project.write("ppo.csv", LOG)
    take(project, "ppo.csv", env="envs/cliff.json")
    declarations = project.tracker.read(lambda view: view.facts.of_kind("declaration"))

    assert declarations[-1].event["commit"] == head


def test_a_log_that_has_grown_extends_its_run(project):
    project.write("ppo.csv", "step,loss\n0,nan\n")
    (first,) = take(project, "ppo.csv")
    project.write("ppo.csv", "step,loss\n0,nan\n0,8\n1,7\n2,6\n1,5\n")
    (grown,) = take(project, "ppo.csv")

    assert (first["status"], grown["status"]) == ("failed", "finished")
    assert (grown["id"], grown["added"], grown["attempts"]) == (first["id"], 4, 2)
    assert repr(curve(project, "ppo")) == repr([(0, math.nan), (0, 8), (1, 5)])
    counted = project.tracker.read(
        lambda view: (view.facts.about(first["id"], "finish"), view.facts.segments(first["id"]))
    )
    assert max(len(finish.body["segments"]) for finish in counted[0]) == len(counted[1])


def test_times_identify_a_log_that_both_moved_and_grew_and_an_older_copy_adds_nothing(project):
    project.write("a.csv", TIMED)
    project.write("b.csv", TIMED + "2,1700000120,0.3\n3,1700000180,0.2\n")
    project.write("c.csv", TIMED + "2,1700000120,0.3\n")
    rows = [take(project, name)[0] for name in ("a.csv", "b.csv", "c.csv")]

    assert [(row["name"], row["added"]) for row in rows] == [("a", 2), ("a", 2), ("a", 0)]
    assert project.tracker.run("a").started.startswith("2023-11-14T22:13:20")


@pytest.mark.parametrize("later", ["step,loss\n0,1\n1,3\n2,4\n", "step,loss,return\n0,1,7\n"])
def test_a_log_that_was_overwritten_is_another_run(project, later):
    project.write("ppo.csv", "step,loss\n0,1\n1,2\n")
    take(project, "ppo.csv")
    project.write("ppo.csv", later)
    (row,) = take(project, "ppo.csv")

    assert (row["name"], row["created"]) == ("ppo-2", True)
    assert curve(project, "ppo") == [(0, 1), (1, 2)]


def test_another_environment_for_a_known_log_is_refused_until_it_is_retracted(project):
    project.write("envs/cliff.json", GRID | {"name": "cliff"})
    project.write("ppo.csv", LOG)
    take(project, "ppo.csv")
    error = project.error("run", "import", "ppo.csv", "--env", "envs/cliff.json", status=4)
    project.tracker.retract("ppo", reason="wrong environment")

    assert (error["code"], error["details"]["fields"]) == ("import_conflict", ["env"])
    assert take(project, "ppo.csv")[0]["status"] == "retracted"
    assert take(project, "ppo.csv", env="envs/cliff.json")[0]["created"]
    assert [run.env for run in project.tracker.runs()] == ["cliff@1"]


def test_as_new_keeps_seeds_with_equal_curves_and_still_adds_nothing_twice(project):
    for seed in "abc":
        project.write(f"logs/{seed}.csv", "step,success\n0,0\n1,0\n")

    assert [row["created"] for row in take(project, "logs", "--as-new")] == [True] * 3
    assert [row["created"] for row in take(project, "logs", "--as-new")] == [False] * 3


def test_a_column_of_seeds_gives_a_run_for_each(project):
    project.write("all.csv", "seed,step,return\n0,0,1\n1,0,1\n0,1,3\n1,1,4\n")
    take(project, "all.csv", "--split-by", "seed", "--name", "ppo")
    runs = project.tracker.runs(sort="seed")

    assert [(run.name, run.seed) for run in runs] == [("ppo-all-seed-0", 0), ("ppo-all-seed-1", 1)]


@pytest.mark.parametrize(
    ("second", "options", "status", "code"),
    [
        ("tick,loss\n0,1\n", [], 2, "step_column_unknown"),
        (f"step,{'x' * 2000}\n0,1\n", [], 2, "event_too_large"),
        ("step,loss\n0,1\n", ["--seed", 1], 2, "invalid_seed"),
        ("step,loss\n0,1\n", ["--env", "nowhere"], 3, "not_found"),
    ],
)
def test_a_refused_import_writes_none_of_its_runs(project, second, options, status, code):
    project.write("logs/a.csv", LOG)
    project.write("logs/b.csv", second)

    error = project.error("run", "import", "logs", "--env", "grid", *options, status=status)
    assert error["code"] == code


def test_a_run_that_its_tracker_saw_fail_has_failed(project):
    project.write("sacred/7/metrics.json", {"loss": {"steps": [0], "values": [1]}})
    project.write("sacred/7/run.json", {"status": "FAILED"})

    assert [(row["name"], row["status"]) for row in take(project, "sacred")] == [
        ("sacred-7", "failed")
    ]


def test_a_name_that_was_asked_for_gets_no_suffix(project):
    project.train("ppo")
    project.write("a.csv", LOG)
    error = project.error("run", "import", "a.csv", "--env", "grid", "--name", "ppo", status=4)

    assert error["code"] == "name_taken"


def test_tags_that_differ_only_in_a_secret_lose_the_secret_and_no_point(project):
    tags = [{"url": f"https://me:hunter2pw{step}@example.invalid/"} for step in (0, 1)]
    events = [{"step": n, "metric": "loss", "tags": tags[n], "value": n} for n in (0, 1)]
    project.write("ppo.jsonl", "".join(json.dumps(event) + "\n" for event in events))
    take(project, "ppo.jsonl")

    assert project.tracker.run("ppo").metrics["loss"].count == 2
    assert not holds(project, "hunter2")


def test_neither_a_host_nor_an_outside_folder_is_stored(project, tmp_path):
    project.train("ppo")
    project.tracker.export_runs(output=tmp_path / "private", format="tensorboard")
    (file,) = (tmp_path / "private").rglob("events*")
    file.rename(file.with_name("events.out.tfevents.1700000000.alices-laptop.7.0"))
    (row,) = take(project, tmp_path / "private")

    assert row["files"] == ["events.out.tfevents.1700000000"]


def test_the_installed_command_reports_a_torn_ending_on_stderr(project):
    project.write("ppo.jsonl", json.dumps({"step": 0, "loss": 1}) + '\n{"step": 1, "lo')
    done = project.installed("run", "import", "ppo.jsonl", "--env", "grid")

    assert (done.returncode, done.stdout.split()[-1]) == (0, "new")
    assert "ppo.jsonl, line 2: the last record is cut short" in done.stderr


@pytest.mark.parametrize(("second_seed", "is_told"), [(1, True), (0, False)])
def test_a_table_of_several_seeds_is_not_pooled_in_silence(project, caplog, second_seed, is_told):
    project.write("all.csv", f"step,seed,return\n1,0,5\n1,{second_seed},7\n")
    project.tracker.import_runs(["all.csv"], env="grid")
    assert ("--split-by seed" in caplog.text) == is_told


def test_garbage_is_collected_again_after_a_refused_import(project):
    error = project.error("run", "import", "missing.csv", "--env", "grid", status=2)

    assert error["code"] == "file_read_failed"
    assert gc.isenabled()
