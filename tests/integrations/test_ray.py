import json

import pytest

pytestmark = pytest.mark.heavy

OWN_CLUSTER = """
import ray

ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
"""
AFTERWARDS = """
import pathlib, signal, tempfile

import rltrack
from rltrack.integrations.ray import log_result


def train(config):
    is_retry = tune.get_checkpoint() is not None
    for iteration in (2, 3) if is_retry else (1, 2, 3):
        with tempfile.TemporaryDirectory() as folder:
            pathlib.Path(folder, "weights").write_text(str(config))
            saved = tune.Checkpoint.from_directory(folder) if iteration == 1 else None
            tune.report({"score": iteration * (10 if is_retry else 1)}, checkpoint=saved)
    if not is_retry or config["lr"] > 1:
        raise RuntimeError("the node was lost")


retried = tune.RunConfig(
    storage_path=os.path.abspath("retried"),
    failure_config=tune.FailureConfig(max_failures=1),
    callbacks=[RLTrackCallback("own", env=lambda config: "grid", group="sweep")],
)
tune.Tuner(train, param_space={"lr": tune.grid_search([0.5, 5])}, run_config=retried).fit()


class CtrlC(tune.Callback):
    def on_trial_result(self, iteration, trials, trial, result, **info):
        if result["training_iteration"] == 1:
            signal.raise_signal(signal.SIGINT)


def endless(config):
    while True:
        tune.report({"score": 1})


cut_short = tune.RunConfig(
    storage_path=os.path.abspath("cut"),
    callbacks=[RLTrackCallback("cut", env="grid", group="cut"), CtrlC()],
)
tune.Tuner(endless, run_config=cut_short).fit()
assert [row.status for row in rltrack.Tracker().runs(where="group=cut")] == ["stopped"]


class Member(tune.Trainable):
    def setup(self, config):
        self.score = config["lr"]

    def step(self):
        return {"score": self.score}

    def save_checkpoint(self, folder):
        pathlib.Path(folder, "score").write_text(f"{self.score} {self.trial_id} {self.iteration}")

    def load_checkpoint(self, folder):
        self.score = float(pathlib.Path(folder, "score").read_text().split()[0])

    def reset_config(self, config):
        self.setup(config)
        return True


population = tune.schedulers.PopulationBasedTraining(
    "training_iteration", "score", "max", 1, hyperparam_mutations={"lr": [7]}, synch=True
)
tune.Tuner(
    Member,
    param_space={"lr": tune.grid_search([1, 2])},
    tune_config=tune.TuneConfig(scheduler=population, reuse_actors=True),
    run_config=tune.RunConfig(
        storage_path=os.path.abspath("population"),
        stop={"training_iteration": 2},
        callbacks=[RLTrackCallback("pbt", env="grid", group="pbt")],
    ),
).fit()

with rltrack.start_run("alone", env="grid") as run:
    log_result(run, config.build_algo().train())
"""


def test_each_trial_is_a_run_equal_to_its_own_log(project, script, example):
    script(OWN_CLUSTER, example("Ray Tune and RLlib"), AFTERWARDS)
    tracker = project.tracker
    (run,) = tracker.runs(where="algorithm=ppo")
    (log,) = project.root.glob("results/*/*/result.json")
    results = [json.loads(line) for line in log.read_text().splitlines()]
    returns = tracker.series(run.id, "env_runners/episode_return_mean")

    assert (run.status, run.seed, run.config["num_epochs"]) == ("finished", 0, 1)
    assert run.env.startswith("CartPole")
    assert list(returns.steps) == [256, 512]
    assert list(returns.values) == [r["env_runners"]["episode_return_mean"] for r in results]
    assert tracker.run("alone").metrics["env_runners/episode_return_mean"].last_step == 256

    recovered, failed = tracker.runs(where="group=sweep", sort="config.lr")
    scores = tracker.series(recovered.id, "score")

    assert (recovered.status, failed.status) == ("finished", "failed")
    assert (scores.axis, list(scores.values)) == ("iterations", [1, 20, 30])
    assert len(tracker.run(recovered.id).checkpoints) == 1

    replaced, best, heir = tracker.runs(where="group=pbt", sort="config.lr")

    assert (replaced.status, heir.status, heir.name) == (
        "stopped",
        "finished",
        f"{replaced.name}-2",
    )
    assert tracker.run(heir.id).base in [saved.id for saved in tracker.run(best.id).checkpoints]
    assert list(tracker.series(heir.id, "score").values) == [2]

    (imported,) = tracker.import_runs(log.parent, env="grid")

    assert tracker.series(imported.id, returns.metric).values == returns.values
