import importlib
import json
import pickle
import sys
from pathlib import Path

import cloudpickle
import gymnasium as gym
import pytest
from gymnasium import wrappers
from project import HOLDOUT, refused

pytestmark = pytest.mark.heavy
SHAPING = """
import gymnasium as gym
from bonuses import BONUS
from learner import RATE

class Shaped(gym.RewardWrapper):
    def __init__(self, env, weights=None):
        super().__init__(env)
        self.weights, self.seen, self.visits, self.total = weights or {"alive": 1}, [], {}, 0

    def reward(self, reward):
        self.seen.append(reward * self.weights["alive"])
        self.visits[reward] = self.weights["alive"]
        self.total += reward
        return reward * self.weights["alive"] + BONUS

class Tally:
    def __init__(self, weight):
        self.weight, self.calls = weight, 0

    def score(self):
        self.calls += 1

def make():
    return gym.make("CartPole-v1").unwrapped

def doubling():
    return lambda r: r * 2

def train():
    return RATE
"""


def cartpole(**arguments):
    return gym.make("CartPole-v1", **arguments)


def start(project, env, **options):
    with project.tracker.start_run("a", env=env, **options) as run:
        run.log({"return": 1})
    return project.tracker.read(lambda view: view.facts.get(run.id))


def version(project, env):
    return start(project, env).source("trained_on")


def spec(project, env):
    found = version(project, env)
    return project.tracker.read(lambda view: view.facts.get(found).body)


@pytest.fixture
def shaping(project, monkeypatch):
    project.write("shaping.py", SHAPING)
    project.write("bonuses.py", "BONUS = 0.5\n")
    project.write("learner.py", "RATE = 0.1\n")
    monkeypatch.syspath_prepend(project.root)
    yield importlib.import_module("shaping")
    for name in ("shaping", "bonuses", "learner"):
        del sys.modules[name]


def with_gravity(gravity):
    env = cartpole()
    env.unwrapped.gravity = gravity
    return env


def scaled(scale):
    return wrappers.TransformReward(cartpole(), lambda reward: reward * scale)


def test_each_change_to_an_environment_is_another_version(project):
    environments = [
        cartpole(),
        cartpole(sutton_barto_reward=True),
        cartpole(max_episode_steps=7),
        with_gravity(3.7),
        wrappers.ClipReward(cartpole(), 0, 1),
        wrappers.ClipReward(cartpole(), 0, 2),
        wrappers.TransformReward(cartpole(), lambda reward: reward + 1),
        wrappers.TransformReward(cartpole(), lambda reward: reward - 1),
        scaled(2),
        scaled(3),
        gym.make("Pendulum-v1", g=9.0),
        gym.make("Pendulum-v1", g=10.0),
    ]
    assert len({version(project, env) for env in environments}) == len(environments)


@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1", "Blackjack-v1", "Pendulum-v1"])
def test_playing_an_environment_leaves_its_version(project, name):
    env = wrappers.NormalizeReward(wrappers.RecordEpisodeStatistics(gym.make(name)))
    env = wrappers.FrameStackObservation(env, 2)
    before = version(project, env)
    env.reset(seed=3)
    for _ in range(30):
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()
    assert version(project, env) == before


def test_editing_a_reward_wrapper_or_what_it_imports_makes_its_runs_stale(project, shaping):
    env = shaping.Shaped(cartpole())
    pinned = spec(project, env)
    assert (sorted(pinned["files"]), list(pinned["packages"])) == (
        ["bonuses.py", "shaping.py"],
        ["gymnasium"],
    )
    env.reset()
    env.step(0)
    assert spec(project, env) == pinned != spec(project, shaping.Shaped(cartpole(), {"alive": 2}))
    project.write("learner.py", "RATE = 0.2\n")
    assert project.data("status")["stale"] == []

    project.write("shaping.py", SHAPING.replace("+ BONUS", "- BONUS"))

    assert {row["name"] for row in project.data("status")["stale"]} == {"a", "a-2", "a-3"}


READING = """
import json, pathlib
import gymnasium as gym

with open("rewards.json") as file:
    WEIGHTS = json.load(file)

class Reading(gym.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.size = len((pathlib.Path(__file__).parent / "assets" / "arm.xml").read_text())
        open("episodes.csv", "a").close()

    def reward(self, reward):
        return reward * WEIGHTS["alive"] + len("untracked.txt")
"""


def test_the_tracked_files_that_an_environments_code_reads_are_sources(project, monkeypatch):
    project.write("lab/reading.py", READING)
    for path in ("rewards.json", "lab/assets/arm.xml", "episodes.csv"):
        project.write(path, {"alive": 1})
    project.commit()
    project.write("untracked.txt", "")
    monkeypatch.chdir(project.root)
    monkeypatch.syspath_prepend(project.root / "lab")
    env = importlib.import_module("reading").Reading(cartpole())
    pinned = spec(project, env)["files"]
    del sys.modules["reading"]
    assert sorted(pinned) == ["lab/assets/arm.xml", "lab/reading.py", "rewards.json"]


def test_a_function_that_was_sent_to_a_worker_is_the_same_and_pins_its_file(project, shaping):
    sent = pickle.loads(cloudpickle.dumps(shaping.doubling()))
    pinned = spec(project, wrappers.TransformReward(cartpole(), sent))
    assert pinned == spec(project, wrappers.TransformReward(cartpole(), shaping.doubling()))
    assert list(pinned["files"]) == ["shaping.py"]


def test_a_helper_object_counts_by_its_settings_and_not_by_its_state(project, shaping):
    def holding(tally):
        env = cartpole()
        env.unwrapped.tally = tally
        return version(project, env)

    used = shaping.Tally(1)
    used.score()
    assert holding(used) == holding(shaping.Tally(1)) != holding(shaping.Tally(2))


def test_the_factory_that_an_id_is_registered_with_is_a_source(project, shaping, monkeypatch):
    monkeypatch.setitem(
        gym.registry, "Own-v0", gym.envs.registration.EnvSpec("Own-v0", "shaping:make")
    )
    assert list(spec(project, gym.make("Own-v0"))["files"]) == ["shaping.py"]


def test_another_simulator_version_is_another_environment(project, tmp_path, monkeypatch):
    before = version(project, cartpole())
    (newer := tmp_path / "site/gymnasium-99.0.dist-info").mkdir(parents=True)
    (newer / "METADATA").write_text("Name: gymnasium\nVersion: 99.0\n")
    monkeypatch.syspath_prepend(newer.parent)
    assert project.data("status")["changed"][0]["files"] == ["package gymnasium"]
    assert version(project, cartpole()) != before


def test_a_tracked_file_that_an_environment_names_is_a_source_and_its_log_is_not(project):
    env = cartpole()
    env.unwrapped.level = str(project.write("levels/one.txt", "#..#"))
    project.commit()
    env.unwrapped.log_path = project.write("episodes.log", "")
    pinned = spec(project, env)
    assert list(pinned["files"]) == ["levels/one.txt"]
    assert str(project.root) not in json.dumps(pinned)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_vector_of_copies_is_the_same_version_with_a_seed_for_each(project, mode):
    def doubled(env):
        return wrappers.TransformReward(env, lambda reward: reward * 2)

    envs = gym.make_vec("CartPole-v1", 3, vectorization_mode=mode, wrappers=[doubled])
    try:
        assert start(project, envs).body["reset_seeds"] is None
        assert start(project, envs, seed=5).body["reset_seeds"] == [5, 6, 7]
        envs.reset(seed=[9, 1, 4])
        run = start(project, envs)
        assert run.body["reset_seeds"] == [9, 1, 4]
        assert run.source("trained_on") == version(project, doubled(cartpole()))
        assert envs.step(envs.action_space.sample())[1].tolist() == [2, 2, 2]
        envs = wrappers.vector.ClipReward(envs, 0, 1)
        assert version(project, envs) != run.source("trained_on")
    finally:
        envs.close()


class Weighted(gym.vector.VectorWrapper):
    def __init__(self, env, *weights):
        super().__init__(env)
        self.weights, self.per_copy = list(weights), [0] * env.num_envs


@pytest.mark.parametrize(
    "wrapper", [wrappers.vector.ClipReward, wrappers.vector.RescaleAction, Weighted]
)
def test_a_vector_wrapper_counts_by_its_settings_and_not_by_its_width(project, wrapper):
    def wrapped(width, least):
        return version(project, wrapper(gym.make_vec("Pendulum-v1", width), least, 0))

    assert wrapped(3, -1) == wrapped(4, -1) != wrapped(3, -2)


def test_a_natively_vectorised_environment_is_one_version_at_any_width(project):
    narrow, wide = (gym.make_vec("CartPole-v1", count) for count in (2, 4))
    wide.reset(seed=0)
    assert version(project, narrow) == version(project, wide)


def test_stable_baselines3_vectors_are_seen_through(project):
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize

    plain, dummy = version(project, cartpole()), make_vec_env("CartPole-v1", 2, seed=10)
    run = start(project, dummy)
    assert (run.source("trained_on"), run.body["reset_seeds"]) == (plain, [10, 11])
    forked = SubprocVecEnv([cartpole, cartpole], start_method="fork")
    assert version(project, forked) == plain
    forked.close()
    normalised = VecNormalize(dummy, gamma=0.9)
    before = version(project, normalised)
    normalised.reset()
    normalised.step([0, 1])
    assert version(project, normalised) == before
    assert len({plain, before, version(project, VecNormalize(dummy, gamma=0.8))}) == 3
    assert version(project, VecFrameStack(dummy, 2)) != version(project, VecFrameStack(dummy, 4))


@pytest.mark.parametrize(
    ("options", "verdict"),
    [({"seed": 0}, "clean"), ({"seed": 99}, "contaminated"), ({}, "contaminated")],
)
def test_reset_seeds_narrow_contamination(project, options, verdict):
    suite = [{"id": "CartPole-v1", "seeds": {"from": 100, "to": 199}}]
    project.tracker.register_benchmark(HOLDOUT | {"name": "poles", "task_suite": suite})
    project.train("a", env=gym.make_vec("CartPole-v1", 2, vectorization_mode="sync"), **options)
    _, stdout, _ = project.cli("--json", "contamination", "check", "poles", "a")
    assert f'"verdict": "{verdict}"' in stdout


def test_a_seed_that_the_script_uses_later_is_added_and_reported(project, caplog):
    from rltrack.tracker.run_settings import settings_of

    env = cartpole()
    with project.tracker.start_run("a", env=env, seed=0) as run:
        env.reset(seed=150)
        run.log({"return": 1})
    assert project.tracker.read(lambda v: settings_of(v.facts, run.id))["reset_seeds"] == [0, 150]
    assert "reset_seeds=" in caplog.text


def test_anything_else_is_refused_as_an_environment(project):
    before = project.tip()
    with refused("invalid_env"):
        project.tracker.start_run("a", env=cartpole)
    assert project.tip() == before


def test_the_example_in_the_docs_runs(project, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/training.md").read_text(encoding="utf-8")
    monkeypatch.chdir(project.root)
    exec(page.split("```python\n")[1].partition("```")[0], {})
    shown = project.tracker.run("ppo")
    assert (shown.status, shown.env.partition("@")[0]) == ("finished", "CartPole-v1")


def test_seeds_are_pooled_only_on_one_version(project):
    pool = ("stats", "aggregate", "--group", "g", "--metric", "return")
    for seed in range(3):
        start(project, cartpole(), seed=seed, group="g")
    assert project.data(*pool)["mean"]["value"] == 1
    start(project, with_gravity(3.7), seed=3, group="g")
    assert "environment" in project.error(*pool, status=4)["code"]
