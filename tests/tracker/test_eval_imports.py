import json

import pytest
from project import GRID, HOLDOUT, sha
from team import holds

RESULTS = {
    "results": {
        "sums": {"exact_match,none": 0.5, "exact_match_stderr,none": 0.05},
        "stories": {"acc,none": 0.9, "perplexity,none": 12},
    },
    "higher_is_better": {
        "sums": {"exact_match": True},
        "stories": {"acc": True, "perplexity": False},
    },
    "versions": {"sums": 3.0},
    "n-shot": {"sums": 5},
    "n-samples": {"sums": {"original": 1000, "effective": 100}},
    "config": {
        "model_args": "pretrained=tiny,token=hunter2hunter2",
        "random_seed": 7,
        "limit": 100.0,
    },
}
LEAVES = ("algebra", "history")
# As the harness writes it: all but the scores and the version is said of the tasks alone.
NESTED = {
    "results": {name: {"acc,none": 0.5} for name in ("exam", "science", *LEAVES)},
    "group_subtasks": {"exam": ["science", "history"], "science": ["algebra"], "history": []},
    "higher_is_better": {name: {"acc": True} for name in LEAVES},
    "versions": {"exam": "2"},
    "n-shot": dict.fromkeys(LEAVES, 5),
    "n-samples": {name: {"original": 40, "effective": 10} for name in LEAVES},
    "config": {"limit": 10.0},
}
IMPORT = ("eval", "import", "results.json", "--checkpoint")


@pytest.fixture(autouse=True)
def _results(project):
    project.write("results.json", RESULTS)


def test_each_score_goes_to_a_benchmark_made_from_its_task(project):
    run = project.train("ppo")
    rows = project.data(*IMPORT, "ppo.pt")["rows"]
    record = project.data("show", rows[0]["id"])["body"]

    assert {row["name"]: row["score"] for row in rows} == {
        "sums": 0.5,
        "stories/acc": 0.9,
        "stories/perplexity": 12,
    }
    assert (rows[0]["run"], rows[0]["standard_error"]) == (run.id, 0.05)
    assert (record["evidence"], record["samples"], record["seed"]) == ("reported", 100, 7)
    assert project.tracker.leaderboard("sums@3.0-5shot-first100").rows[0].score == 0.5
    assert not holds(project, "hunter2")


@pytest.mark.parametrize(
    ("change", "version"),
    [
        ({}, "2-5shot-first20"),
        ({"config": {"limit": None}, "n-shot": {"algebra": 5}}, "2-0+5shot-picked20"),
        ({"n-samples": None, "n-shot": None}, "2-limit10"),
    ],
)
def test_a_group_is_ranked_by_how_its_tasks_were_asked(project, change, version):
    project.write("results.json", NESTED | change)
    project.data(*IMPORT, sha(1), "--task", "exam")

    assert project.tracker.leaderboard(f"exam@{version}").rows[0].score == 0.5


def test_training_on_a_task_contaminates_every_group_above_it(project):
    project.write("results.json", NESTED)
    project.write("algebra.json", GRID | {"name": "homework", "task_suite": ["algebra"]})
    project.train("sft", env=project.root / "algebra.json")
    project.data(*IMPORT, sha(1), "--task", "exam")
    (row,) = project.data(*IMPORT, sha(1), "--benchmark", "exam")["rows"]

    assert (row["task"], row["samples"]) == ("exam", 20)
    assert project.cli("contamination", "check", "exam", "sft.pt")[1].startswith("contaminated")


def test_a_second_import_adds_nothing_even_reformatted(project):
    first, before = project.data(*IMPORT, sha(1)), project.tip()
    project.write("results.json", json.dumps(RESULTS, indent=2))
    again = project.data(*IMPORT, sha(1))

    assert (first["created"], again["created"], project.tip()) == (True, False, before)
    assert [row["id"] for row in again["rows"]] == [row["id"] for row in first["rows"]]


def test_the_same_results_cannot_be_claimed_for_other_weights(project):
    project.data(*IMPORT, sha(1))

    assert project.error(*IMPORT, sha(2), status=4)["code"] == "import_conflict"


def test_a_benchmark_picks_its_score_by_task_and_function(project):
    project.write("results.json", RESULTS | {"config": {}})
    project.write("own.json", HOLDOUT | {"name": "stories", "scoring_function": "acc"})
    (row,) = project.data(*IMPORT, sha(1), "--benchmark", "own.json")["rows"]

    assert (row["metric"], row["passed"]) == ("acc,none", True)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        (["--benchmark", "holdout"], "ambiguous_score"),
        (["--benchmark", "holdout", "--metric", "perplexity"], "invalid_direction"),
        (["--task", "typo"], "unknown_score"),
    ],
)
def test_a_score_is_never_guessed(project, options, code):
    assert project.error(*IMPORT, sha(1), *options, status=2)["code"] == code


def test_a_score_on_a_part_counts_only_for_a_benchmark_that_is_that_part(project):
    given = (*IMPORT, sha(1), "--task", "sums", "--benchmark", "own.json")
    project.write("own.json", HOLDOUT)
    assert project.error(*given, status=4)["code"] == "partial_score"
    project.write("own.json", HOLDOUT | {"version": "1-first100"})
    assert project.data(*given)["rows"][0]["samples"] == 100


def test_a_metric_without_a_direction_gets_no_benchmark(project, caplog):
    project.write("results.json", RESULTS | {"higher_is_better": {"sums": {"exact_match": True}}})

    assert len(project.data(*IMPORT, sha(1))["rows"]) == 1
    assert "stories acc,none" in caplog.text


def test_a_folder_stands_for_its_only_results_file(project):
    folder = ("eval", "import", "out", "--checkpoint", sha(1))
    project.write("out/model/samples.jsonl", "")
    assert project.error(*folder, status=2)["code"] == "invalid_format"
    project.write("out/model/results_1.json", RESULTS)
    assert len(project.data(*folder)["rows"]) == 3
    project.write("out/other/mine_2026-01-21T03-44-18.458309.json", RESULTS)
    assert project.error(*folder, status=2)["code"] == "ambiguous_results"
