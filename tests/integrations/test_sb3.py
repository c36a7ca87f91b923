import csv

import numpy
import pytest

pytestmark = pytest.mark.heavy

WRAPPER = """\
import gymnasium


class Centred(gymnasium.Wrapper):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 0.1 * abs(float(state[0])), *rest
"""
AFTERWARDS = """
again = RLTrackCallback("twice")
model.set_logger(configure("more", []))
model.learn(1024, callback=again)
model.learn(1024, callback=again, reset_num_timesteps=False)
model.learn(1024, callback=again)
loaded = PPO.load("ppo.zip", gymnasium.make("CartPole-v0"), n_steps=64)
loaded.learn(64, callback=RLTrackCallback("loaded"))
"""


def test_ppo_learns_and_a_reward_edit_makes_its_run_stale(project, script, example):
    project.write("rewards.py", WRAPPER)
    script(example("Stable-Baselines3"), AFTERWARDS)
    run, tracker = project.tracker.run("ppo"), project.tracker
    with open(project.root / "logs/progress.csv") as file:
        rows = list(csv.DictReader(file))

    assert (run.status, run.algorithm, run.seed, run.stale) == ("finished", "ppo", 0, False)
    assert (run.config["n_steps"], run.config["clip_range"]) == (1024, 0.2)
    assert run.metrics["rollout/ep_len_mean"].last > 2 * run.metrics["rollout/ep_len_mean"].first
    assert run.metrics.keys() == rows[0].keys() - {"time/total_timesteps"}
    for series in tracker.run_metrics("ppo").series:
        own = [row for row in rows if row[series.metric]]
        assert list(series.steps) == [int(row["time/total_timesteps"]) for row in own]
        for value, row in zip(series.values, own, strict=True):
            # The CSV holds a float32 as its shortest digits.
            assert value in (float(row[series.metric]), float(numpy.float32(row[series.metric])))
    assert list(tracker.series("twice", "time/fps").steps) == [1024, 2048]
    assert list(tracker.series("twice-2", "time/fps").steps) == [1024]

    project.write("rewards.py", WRAPPER.replace("0.1", "0.5"))
    stale = {row["name"] for row in project.data("status")["stale"]}

    assert {"ppo", "ppo.zip", "loaded"} <= stale
