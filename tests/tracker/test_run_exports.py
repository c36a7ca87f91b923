import math

import pandas
import pytest
from project import Project

ODD = [math.nan, math.inf, -math.inf, -0.0, 2**63, 0.1]


def everything(tracker, run, **options):
    found = tracker.run_metrics(run, **options).series
    return repr([(s.metric, s.tags, s.axis, list(s.steps), list(s.values)) for s in found])


@pytest.fixture
def resumed(project):
    with project.tracker.start_run("=ppo", env="grid", config={"lr": 0.1}, seed=2**60 + 1) as run:
        run.log_columns({"odd": ODD, "loss": range(6)}, steps=range(6))
        run.log({"return": 1.5}, step=7, axis="episodes", tags={"worker": "0"})
    with project.tracker.start_run(resume="=ppo") as run:
        run.log({"loss": -1}, step=4)
        run.log({"other": 2}, step=0)
    return project


@pytest.mark.parametrize("name", ["out.csv", "out.ndjson"])
@pytest.mark.parametrize("options", [[], ["--all-attempts"]])
def test_an_export_imports_back_equal(resumed, tmp_path, name, options):
    done = resumed.data("run", "export", "--output", tmp_path / name, *options)
    other = Project.create(tmp_path / "other")
    other.tracker.import_runs(tmp_path / name, env="grid")

    assert (done["events"], done["abandoned"]) == ((15, 0) if options else (13, 2))
    assert everything(other.tracker, "=ppo") == everything(resumed.tracker, "=ppo")
    if options:
        tails = [everything(each.tracker, "=ppo", attempt=1) for each in (other, resumed)]
        assert tails[0] == tails[1]


def test_a_long_series_is_exported_whole_and_alike_each_time(project):
    with project.tracker.start_run("ppo", env="grid") as run:
        run.log_columns({"loss": [step / 7 for step in range(100_000)]}, steps=range(100_000))
    first, second = (project.text("run", "export", "ppo") for _ in range(2))

    assert first == second
    assert (first.count("\n"), first.split()[-1]) == (
        100_001,
        f"ppo,1,,loss,step,,99999,{99_999 / 7},",
    )


def test_runs_and_metrics_can_be_chosen(resumed):
    resumed.train("dqn")
    resumed.data("run", "export", "--where", "config.lr>0", "--metric", "loss", "-o", "a.parquet")
    table = pandas.read_parquet(resumed.root / "a.parquet")

    assert (set(table.run), list(table.value)) == ({"=ppo"}, [0, 1, 2, 3, -1])


@pytest.mark.parametrize(
    ("options", "status", "code"),
    [
        (["--metric", "typo", "-o", "a.csv"], 3, "not_found"),
        (["--where", "config.lr>5", "-o", "a.csv"], 3, "not_found"),
        (["-o", "a.xyz"], 2, "invalid_format"),
        (["-o", "missing/a.csv"], 2, "file_write_failed"),
    ],
)
def test_a_refused_export_leaves_no_file(resumed, options, status, code):
    assert resumed.error("run", "export", *options, status=status)["code"] == code
    assert not list(resumed.root.glob("a.*"))


def test_listings_and_series_become_data_frames_without_rounding(resumed):
    resumed.train("dqn")
    runs = resumed.tracker.runs(sort="name").to_pandas().set_index("name")
    loss = resumed.tracker.series("=ppo", "loss").to_pandas()
    points = resumed.tracker.run_metrics("=ppo").to_pandas()

    assert runs.loc["=ppo", ["seed", "config.lr", "metrics.loss.last"]].tolist() == [
        2**60 + 1,
        0.1,
        -1,
    ]
    assert loss[["step", "value"]].to_dict("list") == {
        "step": [0, 1, 2, 3, 4],
        "value": [0, 1, 2, 3, -1],
    }
    assert repr(points[points.metric == "odd"].value.tolist()) == repr(ODD)
    assert points[points.metric == "return"]["tags.worker"].tolist() == ["0"]
    assert resumed.tracker.runs(where="seed=5").to_pandas().empty


def test_a_leaderboard_is_a_listing_too(project):
    project.train("ppo", score=0.9)
    board = project.tracker.leaderboard("holdout")
    assert board.to_pandas()["score"].tolist() == [row.score for row in board] == [0.9]
