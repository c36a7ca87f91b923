"""Real logs from public projects, kept outside the repository, against independent readers."""

import json
from pathlib import Path

import pytest
from project import sha

pytestmark = pytest.mark.heavy
CORPUS = Path(__file__).resolve().parents[3] / "shared" / "corpus"
if not CORPUS.is_dir():
    pytest.skip("no corpus beside the repository", allow_module_level=True)

EXPECTED = json.loads((CORPUS / "expected.json").read_text())["files"]
LOGS = [name for name, e in EXPECTED.items() if "metrics" in e and "task_hashes" not in e]
CLOCKS = {"timestamp", "_timestamp"}


def column_name(run, metric):
    """What a reader that knows nothing of the format calls the metric."""
    return {
        "wandb-chart": f"{run['name']} - {metric}",
        "dvclive": metric.rpartition("/")[2],
        "sb3-evaluations": f"{metric} (mean per row)",
    }.get(run["format"], metric)


def take(project, name):
    return project.data("run", "import", CORPUS / name, "--env", "grid")["rows"]


def summary(points):
    steps, values = zip(*points, strict=True)
    finite = [value for value in values if not isinstance(value, str)]
    return {
        "count": len(values),
        "non_finite": len(values) - len(finite),
        "first": values[0],
        "last": values[-1],
        "min": min(finite, default=None),
        "max": max(finite, default=None),
        "first_step": steps[0],
        "last_step": steps[-1],
        "distinct_steps": len(set(steps)),
    }


@pytest.mark.parametrize("name", LOGS)
def test_a_log_gives_the_expected_values(project, name):
    found = {}
    for run in take(project, name):
        for attempt in range(1, run["attempts"] + 1):
            for series in project.data("run", "metrics", run["id"], "--attempt", attempt)["series"]:
                points = zip(series["steps"], series["values"], strict=True)
                found.setdefault(column_name(run, series["metric"]), []).extend(points)
    names = {n for n in EXPECTED[name]["metric_names"] if not n.endswith(("__MIN", "__MAX"))}

    assert set(found) == names - CLOCKS
    for metric, expected in EXPECTED[name]["metrics"].items():
        actual = {key: summary(found[metric])[key] for key in expected}
        assert actual == (pytest.approx(expected, rel=1e-6) if name.endswith(".npz") else expected)


@pytest.mark.parametrize("name", [name for name, entry in EXPECTED.items() if "keys" in entry])
def test_a_config_gives_the_expected_values(project, name):
    def flat(config, prefix=""):
        for key, value in config.items():
            is_nested = isinstance(value, dict)
            yield from flat(value, f"{prefix}{key}.") if is_nested else [(prefix + key, value)]

    project.write("a.csv", "step,loss\n0,1\n")
    project.data("run", "import", "a.csv", "--env", "grid", "--config", CORPUS / name)
    found = dict(flat(project.data("run", "show", "a")["config"]))

    assert found.keys() == set(EXPECTED[name]["keys"])
    assert EXPECTED[name]["values"].items() <= found.items()


@pytest.mark.parametrize(
    ("folder", "fullest"), [("sb3-ppo", "progress.csv"), ("rllib", "result.json")]
)
def test_a_folder_with_two_formats_counts_once(project, folder, fullest):
    (run,), (again,) = take(project, folder), take(project, f"{folder}/{fullest}")

    assert (again["id"], again["added"], again["events"]) == (run["id"], 0, run["events"])


def test_a_rewound_log_shows_each_step_once(project):
    (run,) = take(project, "tb-rewound")

    assert {summary.count for summary in project.tracker.run(run["id"]).metrics.values()} == {200}
    assert (run["events"], run["notices"][0]["code"]) == (420, "rewind")


def test_a_monitor_keeps_the_environment_of_its_header(project):
    (run,) = take(project, "rlzoo-pendulum")

    assert run["reported_env"] == "Pendulum-v0"
    assert project.tracker.run(run["id"]).config["learning_rate"] == 0.001


def test_metrics_that_hold_only_nan_can_be_listed_and_sorted(project):
    (run,) = take(project, "sacred")
    metrics = project.data("run", "show", run["id"])["metrics"]
    only_nan = [name for name, summary in metrics.items() if summary["max"] is None]

    assert (run["status"], len(only_nan)) == ("finished", 5)
    assert len(project.data("run", "list", "--sort", f"-metrics.{only_nan[0]}")["rows"]) == 1


def test_evaluation_results_give_the_expected_values(project):
    ((name, expected),) = [(n, e) for n, e in EXPECTED.items() if "task_hashes" in e]
    rows = project.data("eval", "import", CORPUS / name, "--checkpoint", sha(1))["rows"]
    found = {}
    for row in rows:
        found[f"{row['task']}/{row['metric']}"] = row["score"]
        found[f"{row['task']}/{row['metric'].replace(',', '_stderr,')}"] = row["standard_error"]

    assert sorted(found) == expected["metric_names"]
    assert all(found[key] == metric["last"] for key, metric in expected["metrics"].items())
    assert {row["task"]: row["reported"]["task_hash"] for row in rows} == expected["task_hashes"]
