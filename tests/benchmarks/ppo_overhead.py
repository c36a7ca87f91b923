"""The share of a Stable-Baselines3 PPO run that is spent inside rltrack.

python tests/benchmarks/ppo_overhead.py [--steps N]

It counts importing rltrack, starting the run, every callback and log call, and finishing.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import torch
from stable_baselines3 import PPO

SET_UP = "import sys, project; project.Project.create(sys.argv[1])"
inside: Counter[str] = Counter()


def timed(owner: type, name: str) -> None:
    method = getattr(owner, name)

    def call(*arguments, **options):
        began = time.perf_counter()
        result = method(*arguments, **options)
        inside[name] += time.perf_counter() - began
        return result

    setattr(owner, name, call)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200_000, help="enough for a minute or more")
    steps = parser.parse_args().steps
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        # In another process, so that this one pays for every import as a user's would.
        subprocess.run(
            [sys.executable, "-c", SET_UP, scratch], cwd=Path(__file__).parents[1], check=True
        )
        os.chdir(scratch)
        model = PPO("MlpPolicy", "CartPole-v1", seed=0, device="cpu")
        began = time.perf_counter()
        import rltrack
        from rltrack.integrations import sb3

        inside["import"] = time.perf_counter() - began
        for hook in ("on_training_start", "on_step", "update_locals", "on_training_end"):
            timed(sb3.RLTrackCallback, hook)
        timed(sb3._Writer, "write")
        model.learn(steps, callback=sb3.RLTrackCallback("ppo"))
        total = time.perf_counter() - began
        run = rltrack.open().run("ppo")
        assert run.status == "finished"
    for name, seconds in inside.items():
        print(f"{name:20} {seconds:6.3f} s")
    print(f"{run.events:,} points; {inside.total() / total:.2%} of {total:.0f} s inside rltrack")


if __name__ == "__main__":
    main()
