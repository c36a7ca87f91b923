import json
import re
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from project import GRID, sha

from rltrack.integrations.ancestry import MARK, unknown_run
from rltrack.integrations.recorder import Recorder
from rltrack.tracker.spools import spool_folder

LEAKY = GRID | {"name": "leaky", "task_suite": ["maze-8"]}


@pytest.fixture(autouse=True)
def _inside(project, tmp_path, monkeypatch):
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


@contextmanager
def no_room_for_spools(project):
    folder = Path(spool_folder(project.tracker.repository))
    if folder.exists():
        folder.rmdir()
    folder.write_text("in the way")
    yield
    folder.unlink()


def started():
    recorder = Recorder("ppo", {"env": "grid"})
    recorder.start()
    return recorder


def test_rows_wait_until_the_run_can_start(project, caplog):
    with no_room_for_spools(project):
        recorder = started()
        recorder.log({"loss": 1}, 0)
    recorder.log({"loss": 2}, 1)
    recorder.finish()

    assert "could not start the run" in caplog.text
    assert list(project.tracker.series("ppo", "loss").values) == [1, 2]
    assert project.tracker.run("ppo").status == "finished"


def test_rows_that_never_reach_a_run_are_saved_for_import(project, caplog):
    with no_room_for_spools(project):
        recorder = started()
        recorder.log({"loss": 1}, 0)
        recorder.log({"loss": float("inf")}, 1)
        recorder.finish()
    (row,) = project.tracker.import_runs(re.search(r"run import (\S+)", caplog.text)[1], env="grid")

    assert list(project.tracker.series(row.id, "loss").values) == [1, float("inf")]


def test_a_busy_lock_at_the_end_loses_nothing(project, caplog, monkeypatch):
    monkeypatch.setenv("RLTRACK_LOCK_SECONDS", "0.05")
    recorder = started()
    recorder.log({"loss": 1}, 0)
    with project.tracker.store.lock():
        recorder.finish()
    project.train("next")

    assert "lock" in caplog.text
    assert project.tracker.run("ppo").metrics["loss"].count == 1
    assert project.tracker.run("ppo").status == "finished"


def test_training_on_under_another_environment_is_another_run(project, caplog):
    recorder = Recorder("ppo", {})
    for step, env in enumerate(["grid", "grid", GRID | {"name": "cliff"}], 1):
        recorder.start(env=env, from_step=step)
        recorder.log({"loss": 1}, step)
        recorder.finish()
    runs = project.tracker.runs(sort="name")

    assert [(run.env, run.metrics["loss"].count) for run in runs] == [("grid@1", 2), ("cliff@1", 1)]
    assert "so this is a new run" in caplog.text


def train(recorder, model, env, step=0):
    recorder.training_begins(step, [model])
    recorder.start(env=env, from_step=step or None)
    recorder.log({"loss": 1}, step + 1)
    recorder.finish()
    return recorder.run.id


def verdict(project, run):
    return json.loads(project.cli("--json", "contamination", "check", "holdout", run)[1])["data"]


@pytest.mark.parametrize("step", [0, 5])
def test_weights_that_train_on_in_memory_keep_their_past(project, step):
    recorder, model = Recorder("ppo", {"base": sha(1)}), {}
    train(recorder, model, LEAKY)

    assert verdict(project, train(recorder, model, "grid", step))["verdict"] == "contaminated"
    assert verdict(project, train(recorder, {}, "grid"))["verdict"] == "clean"


def test_a_run_is_not_resumed_with_weights_that_another_has_trained(project):
    recorder, model = Recorder("ppo", {}), {}
    first = train(recorder, model, "grid")
    train(Recorder("between", {}), model, LEAKY, 5)

    assert verdict(project, train(recorder, model, "grid", 10))["verdict"] == "contaminated"
    assert verdict(project, first)["verdict"] == "clean"


def test_weights_from_a_run_that_the_store_lacks_are_external(project):
    run = train(Recorder("ppo", {}), {MARK: unknown_run()}, "grid")

    assert len(verdict(project, run)["external"]) == 1


def test_a_fault_is_reported_once_and_then_counted(project, caplog):
    recorder = started()
    for step in range(3):
        recorder.log({"loss": [1, 2]}, step)
    recorder.checkpoint("missing.pt")
    recorder.finish()

    assert caplog.text.count("could not log metrics") == 1
    assert "3 attempts failed to log metrics" in caplog.text
    assert "could not record the checkpoint missing.pt" in caplog.text
    assert project.tracker.run("ppo").status == "failed"


def test_a_run_of_the_scripts_own_is_left_open(project):
    with project.tracker.start_run("own", env="grid") as run:
        recorder = Recorder(run, {})
        recorder.start()
        recorder.log({"loss": 1}, 0)
        recorder.finish()
        run.log({"loss": 2}, step=1)

    assert project.tracker.run("own").metrics["loss"].count == 2
