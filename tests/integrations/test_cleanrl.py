import math
import sys
from pathlib import Path

import numpy
import pytest
from project import refused

from rltrack.integrations.cleanrl import SummaryWriter


@pytest.fixture(autouse=True)
def _inside(project, monkeypatch):
    monkeypatch.chdir(project.root)


@pytest.mark.heavy
def test_the_guides_script_is_recorded(project, script, example):
    script(example("CleanRL"))
    run = project.tracker.run("random")

    assert (run.status, run.seed, run.config) == ("finished", 1, {"num_envs": 2})
    assert (run.metrics["charts/reward"].count, run.env[:8]) == (50, "CartPole")


@pytest.mark.heavy
def test_under_run_exec_the_writer_joins_that_run(project):
    code = (
        "from rltrack.integrations.cleanrl import SummaryWriter\n"
        "with SummaryWriter('ignored') as writer: writer.add_scalar('return', 3, 0)\n"
        "with writer: writer.add_scalar('return', 4, 1)"
    )
    done = project.installed(
        "run", "exec", "ppo", "--env", "grid", "--", sys.executable, "-c", code
    )
    (run,) = project.tracker.runs()

    assert (done.returncode, run.name, run.status) == (0, "ppo", "finished"), done.stderr
    assert list(project.tracker.series("ppo", "return").values) == [3, 4]


def test_numpy_values_nan_and_repeated_steps_are_kept(project, caplog):
    with SummaryWriter("runs/ppo", env="grid", config={"own": 1}, flush_secs=5) as writer:
        writer.add_hparams({"lr": 0.1}, {})
        writer.add_scalar("return", numpy.array([21.0], numpy.float32), numpy.int64(4))
        writer.add_scalar("return", math.nan, 4)
        writer.add_scalars("loss", {"value": 1}, 5)
        writer.add_histogram("weights", [1, 2])
        writer.add_histogram("weights", [1, 2])

    assert repr(list(project.tracker.series("ppo", "return").values)) == "[21.0, nan]"
    assert project.tracker.run("ppo").config == {"lr": 0.1, "own": 1}
    assert project.tracker.run("ppo").metrics["loss/value"].last == 1
    assert caplog.text.count("add_histogram") == 1


def test_the_script_can_save_its_model_in_the_log_folder(project):
    with SummaryWriter("runs/dqn", env="grid") as writer:
        writer.add_scalar("return", 1, 0)
        (model := Path(writer.get_logdir(), "dqn.cleanrl_model")).write_text("weights")
        writer.checkpoint(model)

    assert project.tracker.run("dqn").checkpoints[0].name == "runs/dqn/dqn.cleanrl_model"


def test_closing_while_an_error_ends_the_script_is_a_failure(project):
    with pytest.raises(ZeroDivisionError), SummaryWriter("ppo", env="grid") as writer:
        writer.add_scalar("return", 1, 0)
        raise ZeroDivisionError

    assert project.tracker.run("ppo").status == "failed"


def test_a_mistake_in_the_set_up_is_raised_at_the_start():
    with refused("not_found"):
        SummaryWriter("ppo", env="typo").add_scalar("return", 1, 0)
