"""Whether ten times the input costs each reader about ten times: reader_growth.py [WORD ...]

Each case runs through the Python API, in a new process and store, and counts CPU time with git's.
The words choose cases by name.
"""

import gc
import json
import os
import random
import resource
import sqlite3
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy

sys.path.insert(0, str(Path(__file__).parents[1]))

from project import GRID, HOLDOUT, Project, sha

from rltrack.formats.event_messages import Event
from rltrack.formats.event_records import framed

WORST_RATIO = 16  # The processor's caches explain this much. A square would cost 100.
MOST_SECONDS = 30
noise = random.Random(0).random


def table(rows, columns=5, separator=",", text=""):
    header = ["step", *(f"m{n}" for n in range(columns)), "note"]
    body = ([step, *(noise() for _ in range(columns)), text] for step in range(rows))
    return "".join(separator.join(map(str, cells)) + "\n" for cells in (header, *body))


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def rows(count, columns=5, **more):
    return [{"step": s, **{f"m{n}": noise() for n in range(columns)}, **more} for s in range(count)]


def events(steps, series=5):
    places = ((step, f"m{n}") for step in steps for n in range(series))
    return [{"step": step, "metric": metric, "value": noise()} for step, metric in places]


def event_file(records):
    def event(step, metric, value):
        return Event(
            step=step, summary={"value": [{"tag": metric.encode(), "simple_value": value}]}
        )

    return b"".join(framed(event(**record).SerializeToString()) for record in records)


def long_table(records):
    return "step,metric,value\n" + "".join("{step},{metric},{value}\n".format(**r) for r in records)


def monitor(episodes):
    return '#{"t_start": 1.7e9}\nr,l,t\n' + "".join(f"{noise()},9,{n}\n" for n in range(episodes))


def sacred(steps, series):
    curves = ({"steps": [*range(steps)], "values": [noise()] * steps} for _ in range(series))
    return {f"m{n}": curve for n, curve in enumerate(curves)}


def chart(runs):
    names = [f"r{n} - loss{end}" for n in range(runs) for end in ("", "__MIN", "__MAX")]
    return ",".join(["Step", *names]) + "\n" + ",".join(["0", *(str(noise()) for _ in names)])


def mlflow_folders(runs=1, series=1, steps=5):
    files = {}
    for run in range(runs):
        files[f"0/{run}/meta.yaml"] = f"run_id: r{run}\nstatus: 3\n"
        for n in range(series):
            files[f"0/{run}/metrics/m{n}"] = "".join(f"1 {noise()} {s}\n" for s in range(steps))
    return files


def mlflow_database(runs, steps):
    """Without an index on `run_uuid`, as early versions made it."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(
            "CREATE TABLE runs (run_uuid, name, status, lifecycle_stage, start_time);"
            "CREATE TABLE params (key, value, run_uuid);"
            "CREATE TABLE metrics (key, value, timestamp, run_uuid, step, is_nan);"
        )
        for run in map(str, range(runs)):
            database.execute("INSERT INTO runs VALUES (?1, ?1, 'FINISHED', 'active', 0)", [run])
            points = ((noise(), run, step) for step in range(steps))
            database.executemany("INSERT INTO metrics VALUES ('m', ?, 1, ?, ?, 0)", points)
        database.commit()
        return {"mlflow.db": database.serialize()}


def evaluations(count):
    with tempfile.TemporaryFile() as file:
        numpy.savez(file, timesteps=numpy.arange(count), results=numpy.ones((count, 5)))
        file.seek(0)
        return file.read()


def scores(tasks):
    results = {f"t{n}": {"acc,none": noise()} for n in range(tasks)}
    return {"results": results, "higher_is_better": {name: {"acc": True} for name in results}}


def tasks(count, words=8):
    return [f"question {n} " + "word " * words for n in range(count)]


def imported(make, **options):
    def prepare(project, size):
        for name, content in make(size).items():
            project.write(f"logs/{name}", content)
        return partial(project.tracker.import_runs, project.root / "logs", env="grid", **options)

    return prepare


def logged(make):
    def prepare(project, size):
        run = project.tracker.create_run("run", env="grid").id
        return partial(project.tracker.log_file, run, project.write("lines", lines(make(size))))

    return prepare


def exported(make, form):
    def prepare(project, size):
        imported(make)(project, size)()
        output = project.root / "out"
        return partial(project.tracker.export_runs, output=output, format=form)

    return prepare


def spec(extension, entry):
    def prepare(project, size):
        head = [f'{key} = "1"' for key in ("name", "version")] + ['task_suite = ["a"]']
        text = {
            "toml": "\n".join([*head, "[reward_specification]", *map(entry, range(size))]),
            "yaml": "\n".join([*head, "reward_specification:"]).replace(" =", ":")
            + "".join(f"\n  {entry(n)}" for n in range(size)),
            "json": GRID | {"reward_specification": {entry(n): n for n in range(size)}},
        }[extension]
        return partial(project.tracker.register_environment, project.write(f"e.{extension}", text))

    return prepare


def task_file(name, make):
    def prepare(project, size):
        project.write(name, make(size))
        fields = HOLDOUT | {"name": "filed", "task_suite": [{"file": name}]}
        return partial(project.tracker.register_benchmark, fields)

    return prepare


def lm_eval(project, size):
    path = project.write("results.json", scores(size))
    return partial(project.tracker.import_evals, path, checkpoint=sha(1))


def each(count, name, make):
    return {name.format(n): make(n) for n in range(count)}


def resumed(attempts):
    return {"a.jsonl": lines(r for n in range(attempts) for r in events([n, n + 1, n + 2]))}


def in_folders(count):
    return each(count, "{}/a.csv", lambda _: table(3))


TB = "events.out.tfevents.{:06}"
# For each case: its larger size, and what prepares it at a size.
CASES = {
    "run log: events": (200_000, logged(lambda n: events(range(n // 5)))),
    "run log: rows": (50_000, logged(rows)),
    "run log: series": (20_000, logged(lambda n: events(range(5), n))),
    "run log: line length": (20_000, logged(lambda n: rows(5, n))),
    "CSV: rows": (30_000, imported(lambda n: {"a.csv": table(n)})),
    "CSV: columns": (10_000, imported(lambda n: {"a.csv": table(5, n)})),
    "CSV: line length": (4_000_000, imported(lambda n: {"a.csv": table(3, text="x" * n)})),
    "CSV: events": (200_000, imported(lambda n: {"a.csv": long_table(events(range(n // 5)))})),
    "CSV: series": (10_000, imported(lambda n: {"a.csv": long_table(events(range(5), n))})),
    "CSV: runs": (
        500,
        imported(lambda n: {"a.csv": table(n), "config.yaml": "a: 1"}, split_by="m0"),
    ),
    "CSV: files": (1000, imported(lambda n: each(n, "{}.csv", lambda _: table(3)))),
    "CSV: folders": (500, imported(in_folders)),
    "CSV: copies": (2000, imported(lambda n: each(n, "{}/a.csv", lambda _: "step,m\n0,1\n"))),
    "CSV beside JSONL: files": (
        2000,
        imported(
            lambda n: (
                each(n, "{}.csv", lambda _: table(3))
                | each(n, "{}.jsonl", lambda _: lines(rows(3)))
            )
        ),
    ),
    "JSONL: rows": (30_000, imported(lambda n: {"a.jsonl": lines(rows(n))})),
    "JSONL: columns": (10_000, imported(lambda n: {"a.jsonl": lines(rows(5, n))})),
    "JSONL: sparse columns": (
        10_000,
        imported(lambda n: {"a.jsonl": lines({"step": s or "-", f"m{s}": 1} for s in range(n))}),
    ),
    "JSONL: remarks": (
        5000,
        imported(lambda n: {"a.jsonl": lines([*rows(1, n), *[{"step": "end"}] * n])}),
    ),
    "JSONL: line length": (500_000, imported(lambda n: {"a.jsonl": lines(rows(5, at=[0.5] * n))})),
    "JSONL: attempts": (3000, imported(resumed)),
    "trainer state: rows": (
        30_000,
        imported(lambda n: {"trainer_state.json": {"log_history": rows(n)}}),
    ),
    "TensorBoard: events": (100_000, imported(lambda n: {TB: event_file(events(range(n // 5)))})),
    "TensorBoard: series": (10_000, imported(lambda n: {TB: event_file(events(range(5), n))})),
    "TensorBoard: files": (
        1000,
        imported(lambda n: each(n, TB, lambda s: event_file(events([s])))),
    ),
    "monitor: rows": (50_000, imported(lambda n: {"monitor.csv": monitor(n)})),
    "monitor: files": (1000, imported(lambda n: each(n, "{}.monitor.csv", lambda _: monitor(5)))),
    "evaluations: rows": (200_000, imported(lambda n: {"evaluations.npz": evaluations(n)})),
    "Sacred: rows": (30_000, imported(lambda n: {"metrics.json": sacred(n, 5)})),
    "Sacred: series": (10_000, imported(lambda n: {"metrics.json": sacred(5, n)})),
    "W&B: runs": (500, imported(lambda n: {"a.csv": chart(n)})),
    "W&B: media": (
        9000,
        imported(
            lambda n: {"a.jsonl": lines(rows(1, n, **each(n, "v{}", lambda _: {"_type": ""})))}
        ),
    ),
    "DVCLive: files": (
        2000,
        imported(lambda n: each(n, "plots/metrics/{}.tsv", lambda _: table(5, 1, "\t"))),
    ),
    "MLflow folders: rows": (100_000, imported(lambda n: mlflow_folders(steps=n))),
    "MLflow folders: series": (3000, imported(lambda n: mlflow_folders(series=n))),
    "MLflow folders: runs": (300, imported(mlflow_folders)),
    "MLflow database: rows": (100_000, imported(lambda n: mlflow_database(1, n))),
    "MLflow database: runs": (500, imported(lambda n: mlflow_database(n, 100))),
    "lm-eval: tasks": (1000, lm_eval),
    "spec: JSON values": (50_000, spec("json", "k{}".format)),
    "spec: YAML values": (5000, spec("yaml", "k{}: 1".format)),
    "spec: TOML values": (20_000, spec("toml", "k{} = 1".format)),
    "tasks: JSONL rows": (50_000, task_file("t.jsonl", lambda n: lines(tasks(n)))),
    "tasks: CSV rows": (50_000, task_file("t.csv", lambda n: "\n".join(["prompt", *tasks(n)]))),
    "tasks: line length": (500_000, task_file("t.txt", lambda n: "\n".join(tasks(3, n)))),
    "export: points": (30_000, exported(lambda n: {"a.csv": table(n)}, "csv")),
    "export: runs": (500, exported(in_folders, "ndjson")),
    "export: attempts": (2000, exported(resumed, "tensorboard")),
}


def cpu_seconds():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def measure(prepare, size, folder):
    work = prepare(Project.create(Path(folder, str(size))), size)
    gc.collect()
    began = cpu_seconds()
    work()
    return cpu_seconds() - began


def main(words):
    failed = False
    with tempfile.TemporaryDirectory() as folder:  # Most modules are imported once, for all.
        measure(CASES["CSV: rows"][1], 1, folder)
    for name, (size, prepare) in CASES.items():
        if words and not any(word in name for word in words):
            continue
        print(f"{name:26}{size:>10,}", end="", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            if (child := os.fork()) == 0:
                os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Notices and progress bars.
                resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
                try:
                    _, small, large = (  # The first pays for importing modules.
                        measure(prepare, n, folder) for n in (5, size // 10, size)
                    )
                    print(
                        f"{small:7.2f} s {large:6.2f} s {large / small:5.1f}x", end="", flush=True
                    )
                    os._exit(large > WORST_RATIO * small)
                except Exception as error:  # noqa: BLE001  The child must not go on with the loop.
                    print(f"  {error!r:.200}", end="", flush=True)
                    os._exit(1)
            failed |= (status := os.waitpid(child, 0)[1]) != 0
        print("  FAILED" * bool(status), flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
