import csv
import io
import re

import pytest
from faults.forgeries import LISTINGS
from lineages import Programme
from project import GRID, HOLDOUT, sha

NAME = "-=1+1 ../\"a'\nFORGED \x1b[2J\x9b\u202e[/b] $(x)"


@pytest.mark.heavy
def test_an_awkward_name_stays_text_in_every_view(tmp_path):
    project = Programme.start(tmp_path / "project")
    tracker, measured = project.tracker, {"metric": NAME, "direction": "maximize"}
    project.git("config", "user.name", NAME)
    with tracker.batch():
        named = {"name": NAME, "version": NAME}
        env = tracker.register_environment(GRID | named).id
        benchmark = tracker.register_benchmark(HOLDOUT | named).id
        options = {"algorithm": NAME, "group": NAME, "config": {NAME: NAME}, "policy": "g0.pt"}
        with tracker.start_run(NAME, env=env, **options) as run:
            run.log({NAME: 1}, step=0, tags={NAME: NAME})
            run.checkpoint(sha(1), step=0, name=NAME)
        other = project.train("other", env=env).id
        result = tracker.record_eval(benchmark=benchmark, checkpoint=sha(1), score=1).id
        tracker.note(run.id, NAME.replace("\n", " "))  # A note's lines are shown as lines.
        tracker.tag(run.id, NAME[:13])
        approval = project.grant(NAME, reason=NAME).id
        generation = tracker.register_generation(
            NAME, checkpoint=sha(2), parent="g0", collection_runs=[run.id], config={NAME: NAME}
        ).id
        measurements = [measured | {"source": 1, "target": 2}]
        tracker.record_transfer(
            NAME, checkpoint=sha(1), source=env, target="grid", measurements=measurements
        )
    views = [
        *LISTINGS.values(),
        *(f"{view} {run.id}" for view in ("run show", "run metrics", "plot", "transfer gap")),
        *(f"show {each}" for each in (run.id, env, generation)),
        *(f"why {result}", f"invalidate {env}", f"env show {env}", f"env diff {env} grid"),
        *(f"leaderboard {benchmark}", f"compare {run.id} {other}", f"approval show {approval}"),
        *(f"generation show {generation}", f"contamination check {benchmark} {run.id}"),
        "show nothing",
    ]
    for view in views:
        status, stdout, stderr = project.cli(*view.split())
        assert status == 3 * (view == "show nothing"), stderr
        assert not re.search("[\x1b\x9b\u202e]|^ *FORGED", stdout + stderr, re.MULTILINE), view
    assert project.data("run", "show", "--", NAME)["name"] == NAME

    tracker.export_runs([run.id], output=tmp_path / "out.csv")
    rows = csv.reader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig")))
    assert not [cell for row in rows for cell in row if cell.startswith("-=")]
    (tmp_path / "events").mkdir()
    tracker.export_runs([run.id], output=tmp_path / "events/inner", format="tensorboard")
    assert {path.name for path in tmp_path.iterdir()} == {"project", "out.csv", "events"}
    assert [path.name for path in (tmp_path / "events").iterdir()] == ["inner"]
