"""Clipped policy gradient (PPO) for Gymnasium, with discrete or continuous actions.

Tasks are {"id": "CartPole-v1", "seeds": ...}. Every episode is reset with one of its task's seeds,
so what the contamination check reads is what the policy saw. It needs `rltrack[torch]`.
"""

# ruff: noqa: TID253

from __future__ import annotations

import hashlib
import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load, save_file
from torch import Tensor, nn
from torch.distributions import Categorical, Independent, Normal

Json = dict[str, Any]
Episode = tuple[str, int]  # An environment's id, and the seed to reset it with.


@dataclass
class Config:
    steps: int = 4096  # For each generation.
    envs: int = 16
    hidden: int = 64
    learning_rate: float = 1e-3
    epochs: int = 10
    minibatch: int = 256
    gamma: float = 0.99
    gae_lambda: float = 0.95
    clip: float = 0.2
    entropy: float = 0.0
    threads: int = 1  # Fixed, since a sum depends on how it is split.
    max_episodes: int = 1000  # Of a benchmark.


class Policy(nn.Module):
    def __init__(self, env: Any, hidden: int) -> None:
        super().__init__()
        self.observations, self.actions = env.observation_space, env.action_space
        self.is_discrete = isinstance(self.actions, gymnasium.spaces.Discrete)
        if not self.is_discrete and not isinstance(self.actions, gymnasium.spaces.Box):
            raise ValueError(f"actions should be Discrete or Box, not {self.actions}")
        inputs, outputs = map(gymnasium.spaces.flatdim, (self.observations, self.actions))
        self.actor, self.critic = (
            _network(inputs, hidden, outputs, 0.01),
            _network(inputs, hidden, 1, 1),
        )
        self.log_std = nn.Parameter(torch.zeros(outputs))

    def forward(self, seen: Tensor) -> Any:
        if self.is_discrete:
            return Categorical(logits=self.actor(seen), validate_args=False)
        return Independent(Normal(self.actor(seen), self.log_std.exp()), 1)

    def encode(self, observations: list[Any]) -> Tensor:
        rows = np.array([gymnasium.spaces.flatten(self.observations, o) for o in observations])
        return torch.as_tensor(rows, dtype=torch.float32, device=self.log_std.device)

    def decode(self, chosen: Tensor) -> list[Any]:
        space, rows = self.actions, chosen.cpu().numpy()
        if self.is_discrete:
            return [int(row + space.start) for row in rows]
        return [row.reshape(space.shape).clip(space.low, space.high) for row in rows]


def _network(inputs: int, hidden: int, outputs: int, gain: float) -> nn.Sequential:
    layers = [nn.Linear(inputs, hidden), nn.Linear(hidden, hidden), nn.Linear(hidden, outputs)]
    for layer, scale in zip(layers, (2**0.5, 2**0.5, gain), strict=True):
        nn.init.orthogonal_(layer.weight, scale)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2])


class PolicyGradient:
    @torch.no_grad()
    def collect(self, request: Json) -> Json:
        config, policy, digest = _set_up(request, f"collect {request['attempt']}")
        budget = min(config.steps, request["max_steps"] or config.steps)
        tasks = _tasks(request["environment"])
        names = [tasks[i % len(tasks)] for i in range(min(max(config.envs, len(tasks)), budget))]
        envs: list[Any] = [gymnasium.make(name) for name, _ in names]
        seen = [env.reset(seed=random.choice(names[i][1]))[0] for i, env in enumerate(envs)]
        rows, running, returns = [], [0.0] * len(envs), []
        for _ in range(budget // len(envs)):
            states = policy.encode(seen)
            choice = policy(states)
            chosen = choice.sample()
            steps = [env.step(a) for env, a in zip(envs, policy.decode(chosen), strict=True)]
            seen = [step[0] for step in steps]
            following = policy.critic(policy.encode(seen))[:, 0]
            outcome = states.new_tensor(
                [(float(r), end, end or cut) for _, r, end, cut, _ in steps]
            )
            values = policy.critic(states)[:, 0]
            rows.append((states, chosen, choice.log_prob(chosen), values, following, *outcome.T))
            for i, (_, reward, ended, cut, _) in enumerate(steps):
                running[i] += float(reward)
                if ended or cut:
                    returns.append(running[i])
                    seen[i], running[i] = envs[i].reset(seed=random.choice(names[i][1]))[0], 0.0
        keys = (
            "states",
            "actions",
            "log_probs",
            "values",
            "next_values",
            "rewards",
            "ends",
            "cuts",
        )
        batch = {
            k: torch.stack(c).cpu() for k, c in zip(keys, zip(*rows, strict=True), strict=True)
        }
        save_file(batch, Path(request["output"], "batch.safetensors"), {"policy": digest})
        for env in envs:
            env.close()
        return {
            "data": "batch.safetensors",
            "steps": len(rows) * len(envs),
            "metrics": {"episode_return": np.mean(returns or running), "episodes": len(returns)},
            "weights_sha256": digest,
        }

    def train(self, request: Json) -> Json:
        config, policy, digest = _set_up(request, f"train {request['attempt']}")
        metrics = {}
        if request["data"]:
            with safe_open(request["data"], "pt", str(policy.log_std.device)) as file:
                if file.metadata()["policy"] != digest:
                    raise ValueError("the batch was collected by other weights")
                batch = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            metrics = _update(policy, batch, config)
        weights = {name: tensor.cpu().contiguous() for name, tensor in policy.state_dict().items()}
        metrics["weight_norm"] = float(sum(w.square().sum() for w in weights.values())) ** 0.5
        save_file(weights, Path(request["output"], "policy.safetensors"))
        return {"checkpoint": "policy.safetensors", "steps": 0, "metrics": metrics}

    @torch.no_grad()
    def evaluate(self, request: Json) -> Json:
        """The mean return of one episode for each seed of each task, with sampled actions."""
        config, policy, digest = _set_up(request, "evaluate")
        waiting = list(islice(_episodes(request["benchmark"]), config.max_episodes + 1))
        if (episodes := len(waiting)) > config.max_episodes:
            raise ValueError(f"give the benchmark at most {config.max_episodes} seeds")
        total, steps = 0.0, 0
        while group := waiting[:64]:
            del waiting[:64]
            envs: list[Any] = [gymnasium.make(name) for name, _ in group]
            live = [(e, e.reset(seed=seed)[0]) for e, (_, seed) in zip(envs, group, strict=True)]
            while live:
                actions = policy.decode(policy(policy.encode([seen for _, seen in live])).sample())
                moved = [(env, env.step(a)) for (env, _), a in zip(live, actions, strict=True)]
                total, steps = total + sum(float(s[1]) for _, s in moved), steps + len(moved)
                live = [(env, step[0]) for env, step in moved if not (step[2] or step[3])]
            for env in envs:
                env.close()
        score = total / episodes
        return {"score": score, "samples": episodes, "steps": steps, "weights_sha256": digest}


def _update(policy: Policy, batch: dict[str, Tensor], config: Config) -> dict[str, float]:
    # A time limit cuts an episode's sum short, but the state after it is still worth something.
    errors = batch["rewards"] + config.gamma * batch["next_values"] * (1 - batch["ends"])
    errors -= batch["values"]
    advantages, later = torch.zeros_like(errors), torch.zeros_like(errors[0])
    for t in reversed(range(len(errors))):
        later = errors[t] + config.gamma * config.gae_lambda * (1 - batch["cuts"][t]) * later
        advantages[t] = later
    targets = (advantages + batch["values"]).flatten()
    advantages = ((advantages - advantages.mean()) / (advantages.std() + 1e-8)).flatten()
    states, actions, before = (batch[k].flatten(0, 1) for k in ("states", "actions", "log_probs"))
    optimizer, losses = torch.optim.Adam(policy.parameters(), config.learning_rate, eps=1e-5), []
    for _ in range(config.epochs):
        for rows in torch.split(torch.randperm(len(states)).to(states.device), config.minibatch):
            choice = policy(states[rows])
            ratio = (choice.log_prob(actions[rows]) - before[rows]).exp()
            clipped = ratio.clamp(1 - config.clip, 1 + config.clip)
            gain = torch.min(ratio * advantages[rows], clipped * advantages[rows]).mean()
            value_loss = (policy.critic(states[rows])[:, 0] - targets[rows]).square().mean()
            loss = value_loss - gain - config.entropy * choice.entropy().mean()
            optimizer.zero_grad()
            loss.backward()
            for network in (policy.actor, policy.critic):
                nn.utils.clip_grad_norm_(network.parameters(), 0.5)
            optimizer.step()
            losses.append(loss.item())
    return {"loss": float(np.mean(losses))}


def _set_up(request: Json, purpose: str) -> tuple[Config, Policy, str]:
    """Everything random follows from the request, so a repeated job gives the same bytes."""
    config = Config(**request["config"])
    torch.set_num_threads(config.threads)
    random.seed(f"{request['seed']} {purpose}")
    torch.manual_seed(random.getrandbits(63))
    with gymnasium.make(_tasks(request["environment"])[0][0]) as env:
        policy = Policy(env, config.hidden).to("cuda" if request["gpus"] else "cpu")
    data = Path(request["weights"]).read_bytes() if request["weights"] else b""
    if data:
        policy.load_state_dict(load(data))
    return config, policy, hashlib.sha256(data).hexdigest()


def _tasks(spec: Json) -> list[tuple[str, Any]]:
    tasks = []
    for task in spec["task_suite"]:
        if not isinstance(task, dict) or not (seeds := task.get("seeds")):
            raise ValueError(f"each task of {spec['name']} needs an `id` and `seeds`")
        is_range = isinstance(seeds, dict)
        tasks.append((task["id"], range(seeds["from"], seeds["to"] + 1) if is_range else seeds))
    return tasks


def _episodes(spec: Json) -> Iterator[Episode]:
    return ((name, seed) for name, seeds in _tasks(spec) for seed in seeds)
