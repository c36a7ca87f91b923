"""REINFORCE on a two-armed contextual bandit, with one weight and nothing but the standard library.

The environment and each benchmark list `examples`: {"id", "feature", "rewards": [r0, r1]}.
Action 1 has the probability 1 / (1 + exp(-weight * feature)).
"""

from __future__ import annotations

import hashlib
import json
import math
from pathlib import Path
from typing import Any

from rltrack.records.refusals import Refusal

Json = dict[str, Any]
DEFAULTS = {"weight": 0.0, "samples": 256, "rate": 0.5}
MULTIPLIER, INCREMENT, MODULUS = 1664525, 1013904223, 2**32


class Bandit:
    max_generations = 100
    max_samples = 100_000  # Over all generations.

    def collect(self, request: Json) -> Json:
        samples, examples = self._config(request)["samples"], _examples(request["environment"])
        weight, digest = _load(request["weights"])
        state, batch = _skip(request["seed"], (request["attempt"] - 1) * samples), []
        for index in range(samples):
            example = examples[index % len(examples)]
            state = (MULTIPLIER * state + INCREMENT) % MODULUS
            chance = _chance(weight, example["feature"])
            action = int(state / MODULUS < chance)
            batch.append((example["feature"], chance, action, example["rewards"][action]))
        Path(request["output"], "batch.json").write_text(json.dumps(batch))
        ones = sum(action for _, _, action, _ in batch)
        metrics = {"action_0": samples - ones, "action_1": ones}
        return {
            "data": "batch.json",
            "steps": samples,
            "metrics": metrics,
            "weights_sha256": digest,
        }

    def train(self, request: Json) -> Json:
        config = self._config(request)
        weight = float(config["weight"])
        if request["weights"]:
            batch, gradient = json.loads(Path(request["data"]).read_text()), 0.0
            for feature, chance, action, reward in batch:
                gradient += reward * (action - chance) * feature
            weight = _load(request["weights"])[0] + (config["rate"] * gradient) / len(batch)
        Path(request["output"], "weight.json").write_text(json.dumps({"weight": weight}))
        return {"checkpoint": "weight.json", "steps": 0, "metrics": {"weight": weight}}

    def evaluate(self, request: Json) -> Json:
        """The expected reward, exactly."""
        (weight, digest), examples = _load(request["weights"]), _examples(request["benchmark"])
        total = 0.0
        for example in examples:
            chance, rewards = _chance(weight, example["feature"]), example["rewards"]
            total += (1 - chance) * rewards[0] + chance * rewards[1]
        score = total / len(examples)
        return {"score": score, "samples": len(examples), "steps": 0, "weights_sha256": digest}

    def _config(self, request: Json) -> Json:
        config: Json = DEFAULTS | request["config"]
        samples, generation = config["samples"], max(1, request["attempt"])
        _require(config.keys() == DEFAULTS.keys(), f"config takes only {', '.join(DEFAULTS)}")
        _require(0 <= request["seed"] < MODULUS, "the seed is outside 0 to 2^32 - 1")
        _require(_is_within(config["weight"], -20, 20), "weight is outside -20 to 20")
        _require(_is_within(config["rate"], 0, 1) and config["rate"] > 0, "rate is not in (0, 1]")
        _require(type(samples) is int and samples > 0, "samples is not a positive whole number")
        _require(generation <= self.max_generations, f"over {self.max_generations} generations")
        _require(generation * samples <= self.max_samples, f"over {self.max_samples} samples")
        return config


def _chance(weight: float, feature: float) -> float:
    return 1 / (1 + math.exp(-weight * feature))


def _skip(state: int, draws: int) -> int:
    """The generator's state after so many draws, so that no job depends on an earlier process."""
    power = pow(MULTIPLIER, draws, (MULTIPLIER - 1) * MODULUS)
    return (power * state + INCREMENT * ((power - 1) // (MULTIPLIER - 1))) % MODULUS


def _load(path: str) -> tuple[float, str]:
    data = Path(path).read_bytes()
    return json.loads(data)["weight"], hashlib.sha256(data).hexdigest()


def _examples(spec: Json) -> list[Json]:
    examples: list[Json] = spec.get("examples", [])
    _require(type(examples) is list and 0 < len(examples) <= 10_000, "give 1 to 10,000 examples")
    for example in examples:
        rewards = example.get("rewards") if isinstance(example, dict) else None
        is_pair = isinstance(rewards, list) and [_is_within(r, 0, 1) for r in rewards] == [True] * 2
        _require(is_pair, "an example needs two rewards from 0 to 1")
        _require(_is_within(example.get("feature"), -1, 1), "a feature is outside -1 to 1")
    ids = sorted(str(example.get("id")) for example in examples)
    if len(set(ids)) < len(ids):
        raise Refusal("bandit_overlap", f"{spec['name']} repeats an example's id", "Rename it.")
    # Contamination is checked on the task suite, so that must say what is really used.
    _require(
        ids == sorted(map(str, spec["task_suite"])), "task_suite should list the examples' ids"
    )
    return examples


def _is_within(value: Any, low: float, high: float) -> bool:
    return type(value) in (int, float) and bool(low <= value <= high)


def _require(condition: bool, cause: str) -> None:
    if not condition:
        raise Refusal("bandit_invalid", cause, "Correct the spec, and start a new loop.")
