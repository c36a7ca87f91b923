"""Q-learning on small mazes. The agent sees only the walls beside it and the way to the goal, so
what it learns carries over to mazes that it has never seen."""

import json
import random
import runpy
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
CONFIG = {"episodes": 3000, "learning_rate": 0.05, "discount": 0.9, "exploration": 0.2}
SIZE, WALLS, HORIZON = 7, 8, 40
MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))

Cell = tuple[int, int]
Table = defaultdict[str, list[float]]
Reward = Callable[[bool, bool, int], float]


def new_table() -> Table:
    return defaultdict(lambda: [0.0] * len(MOVES))


def open_cells(maze: str) -> list[Cell]:
    cells = [(x, y) for x in range(SIZE) for y in range(SIZE)]
    return random.Random(maze).sample(cells, len(cells) - WALLS)


def observe(cells: set[Cell], at: Cell, goal: Cell) -> str:
    walls = "".join("." if (at[0] + dx, at[1] + dy) in cells else "#" for dx, dy in MOVES)
    return walls + "".join("<=>"[(g > a) - (g < a) + 1] for a, g in zip(at, goal, strict=True))


def play(
    table: Table, cells: list[Cell], rng: random.Random, reward: Reward | None = None
) -> tuple[bool, int, float]:
    """One episode: success, length and return. Given a reward, the agent learns from it."""
    (at, goal), free, total = rng.sample(cells, 2), set(cells), 0.0
    for length in range(1, HORIZON + 1):
        values = table[observe(free, at, goal)]
        explores = rng.random() < (CONFIG["exploration"] if reward else 0.1)
        action = rng.randrange(len(MOVES)) if explores else values.index(max(values))
        ahead = (at[0] + MOVES[action][0], at[1] + MOVES[action][1])
        before, at = at, ahead if ahead in free else at
        if reward:
            nearer = sum(abs(g - b) - abs(g - a) for a, b, g in zip(at, before, goal, strict=True))
            gain = reward(at == goal, at == before, nearer)
            future = 0 if at == goal else CONFIG["discount"] * max(table[observe(free, at, goal)])
            values[action] += CONFIG["learning_rate"] * (gain + future - values[action])
            total += gain
        if at == goal:
            return True, length, total
    return False, HORIZON, total


def success_rate(table: Table, episodes: int) -> float:
    tasks = json.loads((HERE / "benchmarks/holdout.json").read_text())["task_suite"]
    mazes, rng = [open_cells(task) for task in tasks], random.Random(0)
    return sum(play(table, mazes[n % len(mazes)], rng)[0] for n in range(episodes)) / episodes


def train(tracker: Any, env: str, seed: int, tick: Callable[[int], object] = int) -> Any:
    spec = json.loads((HERE / f"envs/{env}.json").read_text())
    reward: Reward = lambda reached_goal, bumped, progress: float(reached_goal)  # noqa: E731
    if "rewards.py" in spec["sources"]:
        reward = runpy.run_path(str(HERE / "rewards.py"))["reward"]
    mazes, rng, table = (
        [open_cells(t) for t in spec["task_suite"]],
        random.Random(seed),
        new_table(),
    )

    options = {"algorithm": "q-learning", "config": CONFIG, "seed": seed, "group": env}
    with tracker.start_run(f"{env}-{seed}", env=env, **options) as run:
        for episode in range(int(CONFIG["episodes"])):
            reached, length, total = play(table, rng.choice(mazes), rng, reward)
            run.log({"return": total, "success": float(reached), "length": length}, step=episode)
            tick(1)
        weights = HERE / "checkpoints" / f"{run.name}.json"
        weights.parent.mkdir(exist_ok=True)
        weights.write_text(json.dumps(table))
        run.checkpoint(weights, step=episode)

    score = success_rate(table, 400)
    return tracker.record_eval(benchmark="holdout", checkpoint=weights, score=score, samples=400)


if __name__ == "__main__":
    import rltrack

    result = train(rltrack.open(HERE), "grid", seed=0)
    print(f"Success rate {result.score}. Try: rltrack leaderboard holdout --env grid")  # noqa: T201
