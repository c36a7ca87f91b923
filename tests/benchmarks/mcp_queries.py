"""MCP queries over stdio on 100,000 records. Give a folder to keep the store between runs."""

import asyncio
import io
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))

from lineages import Programme
from mcp import Client, StdioServerParameters
from project import GRID, HOLDOUT, REWARDS, RLTRACK, sha

RUNS = 20_000  # Each is five records: its start, finish, checkpoint, save and score.
SMALL_ENVIRONMENTS = 20  # Of 100 runs each. All other runs are on `grid`.
REPEATS = 9
QUERIES = [
    ("status", {}),
    ("why", {"reference": "run-19999"}),
    ("show", {"reference": "run-19999"}),
    ("run", {"reference": "run-19999"}),
    ("compare", {"a": "run-19998", "b": "run-19999"}),
    ("lineage", {"head": "g1"}),
    ("check_promotion", {"generation": "g2", "approval": "q1"}),
    ("invalidate", {"reference": "small-0"}),
    ("invalidate", {"reference": "grid"}),
    ("leaderboard", {"benchmark": "few"}),
    ("leaderboard", {"benchmark": "many", "env": ["grid"]}),
    ("runs", {}),
    ("runs", {"where": "config.lr<1e-3", "sort": "-metrics.return"}),
]


def grow(programme):
    tracker = programme.tracker
    programme.grant()
    programme.promoted("g1")
    programme.candidate("g2", 0.7, 0.75, parent="g1")
    names = [f"small-{number}" for number in range(SMALL_ENVIRONMENTS)]
    for name in names:
        programme.write(f"{name}.py", REWARDS)
        programme.write(f"envs/{name}.json", GRID | {"name": name, "sources": [f"{name}.py"]})
    programme.commit()
    small = [tracker.register_environment(f"envs/{name}.json").id for name in names]
    few, many = (tracker.register_benchmark(HOLDOUT | {"name": n}).id for n in ("few", "many"))
    tracker.create_run("first", env="grid")
    template = tracker.show("first")

    def add_all(view):
        """Writes the records that the commands would, without their guards."""
        from rltrack.records.edges import Edge, about
        from rltrack.records.models.base import KINDS

        def add(kind, edges, **fields):
            blank = dict.fromkeys(KINDS[kind].model_fields)
            return view.add(KINDS[kind].model_validate(blank | fields), edges).id

        for number in range(RUNS):
            env = small[number // 100] if number < 100 * len(small) else template.edges[0].source
            config = {"lr": 10 ** -(2 + number % 3), "gamma": 0.99, "batch": 64 + number % 7}
            body = template.body | {"name": f"run-{number}", "config": config, "seed": number}
            run = add("run", [Edge("trained_on", env)], **body)
            line = b'{"step": 0, "return": %d, "loss": 0.5}' % (number * 7919 % 1000)
            tracker.log_file(run, io.BytesIO(line))
            tracker.finish_run(run)
            weights = add("checkpoint", [], sha256=sha(number)[7:])
            edges = [about(weights), Edge("produced", run, weights)]
            add("save", edges, name=f"{number}.pt", evidence="reported")
            edges = [Edge("measured", i) for i in (run, weights, few if number < 100 else many)]
            add("eval", edges, score=number % 997 / 997, evidence="reported")

    tracker.write(add_all)


async def measure(programme):
    server = StdioServerParameters(command=RLTRACK, args=["mcp"], cwd=programme.root)
    async with Client(server) as client:

        async def timed(tool, arguments):
            start = time.perf_counter()
            reply = await client.call_tool(tool, arguments)
            assert not reply.is_error, reply.content
            return (time.perf_counter() - start) * 1000

        async def report(tool, arguments, remark=""):
            await timed(tool, arguments)
            warm = median([await timed(tool, arguments) for _ in range(REPEATS)])
            programme.tracker.note("first", "This moves the store's tip.")
            moved = await timed(tool, arguments)
            asked = " ".join([tool, *map(str, arguments.values())])
            print(f"{warm:7.1f} {moved:14.1f}  {asked}{remark}")

        print(f"Round trips in ms; warm is the median of {REPEATS}\n   warm  after a write")
        for tool, arguments in QUERIES:
            await report(tool, arguments)
        with programme.tracker.start_run("live", env="grid") as run:
            run.log({"return": 1}, step=0)
            await report(*QUERIES[-1], " (beside a live run)")
        for file, stale in (("small-0.py", "300"), ("rewards.py", "54,000")):
            programme.write(file, "changed = True\n")
            try:
                await report("status", {}, f" ({stale} results stale)")
                await report("runs", {}, f" ({stale} results stale)")
            finally:
                programme.write(file, REWARDS)


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else f"{scratch}/project")
    if not folder.exists():
        grow(Programme.start(folder))
    asyncio.run(measure(Programme(folder)))
