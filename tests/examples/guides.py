"""For each guide, what a reader has at hand. Commands that a scene leaves are typed after it."""

import asyncio
import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from unittest import mock

import zstandard
from examples import props
from examples.exceptions import parse_pre_commit_config
from lineages import Programme, new_key
from manual import blocks, browse, commands, is_like
from project import GRID, Project
from ruamel.yaml import YAML
from seeds import add_run

from rltrack.execution.loops.demo import loop_project
from rltrack.rules.studies.replies import read_reply

WANDB_SWEEP = """program: train.py
method: random
metric: {name: return, goal: maximize}
parameters:
  lr: {distribution: log_uniform_values, min: 1.0e-5, max: 1.0e-2}
"""
TUNES = """import os, sys
base = open(sys.argv[2]).read() if "--from" in sys.argv else ""
open(os.environ["RLTRACK_METRICS"], "a").write('{"step": 0, "return": 1}\\n')
open(sys.argv[-1], "w").write(base + open("rewards.py").read())
"""
# It pays so well that the untrained policy meets the loop's target.
EASY_ENVIRONMENT = """import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

gymnasium.register(
    "Easy-v0", lambda: gymnasium.wrappers.TransformReward(CartPoleEnv(), lambda _: 100.0)
)
"""
RAY_CLUSTER = """import sys, ray
ray.init(address="local", num_cpus=4, include_dashboard=False, object_store_memory=100 << 20)
print(ray.get_runtime_context().gcs_address, flush=True)
sys.stdin.read()
"""


def _shape(value):
    """Its keys, at every depth."""
    if isinstance(value, dict):
        return {key: _shape(each) for key, each in value.items()}
    return [_shape(each) for each in value] if isinstance(value, list) else None


def readme(reader):
    props.add_run(project := reader.project)
    props.edit(project)
    ((line, shown),) = commands(reader.take("text"))
    reader.type(line, f"{shown}...\n")
    reader.save_files()
    reader.run_python()
    assert project.tracker.run("ppo").status == "finished"


def agents(reader):
    from mcp import Client, StdioServerParameters

    async def ask(server):
        async with Client(StdioServerParameters(**server, env=dict(os.environ))) as client:
            return await client.call_tool("invalidate", {"reference": "grid", "limit": 1})

    props.add_run(reader.project)
    reader.blanks["/path/to/project"] = reader.folder
    reply = asyncio.run(ask(json.loads(reader.take("json"))["mcpServers"]["rltrack"]))
    with_short_ids = re.sub("-[0-9a-f]{64}", "-…", reply.content[0].text)
    assert json.loads(with_short_ids) == json.loads(reader.take("json")), with_short_ids


def approvers(reader):
    ours = reader.go_to(Programme.start(reader.home / "programme"))
    ours.grant()
    (keys := reader.home / ".ssh").mkdir()
    lead, deputy = new_key(keys, "approver"), new_key(keys, "deputy")
    ours.write("deputy.pub", deputy.with_suffix(".pub").read_text())
    assert "deputy" in reader.follow()

    theirs = ours.copy(reader.home / "theirs")
    ours.data("approver", "remove", "deputy", "--sign-with", lead)
    revenge = theirs.data("approver", "remove", "lead", "--sign-with", deputy)
    ours.take_store_of(theirs)
    deadlocked = ours.copy(reader.home / "deadlocked")
    reader.blanks["approver-3fa41c09b2d7"] = revenge["id"]
    for clone in (ours, deadlocked):
        reader.go_to(clone)
        reader.follow()
        assert [row.name for row in clone.tracker.approvers().rows if row.status == "current"] == [
            "lead"
        ]


def concepts(reader):
    props.add_first_files(project := reader.go_to(props.empty_repository(reader.home / "first")))
    for path in ("envs/grid.json", "benchmarks/holdout.json"):
        project.write(path, reader.take("json"))
    ((_, shown),) = commands(blocks("README.md", "text")[0])
    assert is_like(reader.follow(), f"{shown}...\n")


def contamination(reader):
    project = reader.project
    project.tracker.register_environment(
        GRID | {"name": "leaky", "task_suite": ["maze-8", "maze-9"], "sources": []}
    )
    project.train("first", env="leaky")
    project.write("soup", "the mean of some weights")
    project.tracker.derive_checkpoint("soup", ["first.pt"])
    project.train("second", base="soup")


def export(reader):
    programme = reader.go_to(Programme.start(reader.home / "programme"))
    programme.grant()
    programme.promoted("g1")
    props.add_run(programme)


def loop(reader):
    (bandit, _), (torch, _) = commands(reader.take("sh"))
    reader.type(bandit, f"...\n{reader.take('text')}...\n")
    assert "stopped: target reached" in reader.type(torch)

    loop_project("torch", str(reader.home / "easy"))
    project = reader.go_to(Project(reader.home / "easy"))
    project.write("easy.py", EASY_ENVIRONMENT)
    for spec in project.root.glob("*/*.json"):
        text = spec.read_text().replace("CartPole-v1", "easy:Easy-v0")
        spec.write_text(json.dumps({k: v for k, v in json.loads(text).items() if k != "bounds"}))
    project.write("loop.json", reader.take("json"))
    assert "stopped: target reached" in reader.follow()


def python(reader):
    props.add_first_files(reader.project)
    reader.run_python()


def review(reader):
    project = reader.project
    props.add_run(project, score=None)
    url = props.add_remote(project)
    project.git("switch", "-qc", "idea")
    props.edit(project)
    project.commit()
    project.write("model.pt", "other weights")
    add_run(project.tracker, "ppo-8", [1])
    reader.follow()

    project.tracker.retire(project.tracker.run("ppo-7").env, reason="It was meant.")
    project.git("push", "-q", "origin", "idea")
    summary, workflow = reader.home / "summary.md", YAML(typ="safe").load(reader.take("yaml"))
    checkout, *steps = workflow["jobs"]["review"]["steps"]
    clone = f"git clone -q -b idea {url} --depth"
    reader.type(f"{clone} {checkout['with']['fetch-depth']} ../github && cd ../github")
    with mock.patch.dict(os.environ, GITHUB_STEP_SUMMARY=str(summary)):
        for step in steps:
            reader.type(step["run"])
    assert "grid@1" in summary.read_text()

    reader.type(f"{clone} 1 ../elsewhere && cd ../elsewhere")
    assert "grid@1" in reader.follow()
    parse_pre_commit_config(reader.take("yaml"), reader.home)


def sim_to_real(reader):
    props.add_run(project := reader.project)
    props.add_environments(project, "robot")
    project.write("gates.yaml", reader.take("yaml"))
    project.write("scripts/check.sh", "true")
    project.commit()


def statistics(reader):
    tracker, wide = reader.project.tracker, {"group": "wide", "config": {"lr": 1e-3}}
    add_run(tracker, "ppo-0", [7.66342], seed=0, config={"lr": 3e-4})
    add_run(tracker, "wide-0", [9.90632], seed=0, **wide)
    add_run(tracker, "wide-1", [9.81951], seed=1, **wide)
    reader.follow()
    props.add_groups(project := reader.go_to(Project.create(reader.home / "groups")))
    project.write("human.json", reader.take("json"))


def storage(reader):
    project = reader.project
    with project.tracker.start_run("ppo", env="grid") as run:
        run.log_columns({"loss": [0.9, 0.7, 0.5]}, steps=range(3))
    project.write("model.pt", "weights")
    project.tracker.record_eval(benchmark="holdout", checkpoint="model.pt", score=0.91)
    reader.type(f"git clone -q {props.add_remote(project)} ../plain && cd ../plain")
    notes = {
        note: subprocess.check_output(["git", "cat-file", "blob", note], cwd=project.root)
        for note in project.git("notes", "--ref=rltrack", "list").split()
    }
    (record,) = (note for note in notes if b'"kind":"eval"' in notes[note])
    (segment,) = (note for note in notes if notes[note].startswith(zstandard.FRAME_HEADER))
    reader.blanks = {"show <id>": f"show {record}", "blob <id>": f"blob {segment}"}
    header, series = map(json.loads, reader.follow().splitlines())

    stored, shown = json.loads(notes[record]), json.loads(reader.take("json"))
    assert stored.pop("body").items() >= shown.pop("body").items()  # Fields may be added.
    assert _shape(stored) == _shape(shown), stored
    shown, shown_series = map(json.loads, reader.take("json").splitlines())
    assert header.keys() >= shown.keys(), header
    assert (header["series"], series) == (shown["series"], shown_series), (header, series)


def studies(reader):
    props.add_ledge(reader.project)
    reply = reader.take("json")
    assert read_reply(reply.encode(), json.loads(reply), ["success"], 3, "success").score


@contextmanager
def _ray_cluster(home):
    """On loopback. With its address in RAY_ADDRESS, `auto` looks for no other."""
    # Without this file, Ray asks the clouds' metadata services even with usage statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    private = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        mock.patch.dict(os.environ, private, HOME=str(home)),
        subprocess.Popen([sys.executable, "-c", RAY_CLUSTER], **pipes) as cluster,
    ):
        os.environ["RAY_ADDRESS"] = address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        yield


def sweeps(reader):
    props.add_scripts(project := reader.project)
    reader.save_files()
    reader.follow()
    status = project.tracker.sweep_status("lr")
    assert (len(status.rows), status.undecided) == (18, None)

    props.add_scripts(project := reader.go_to(Project.create(reader.home / "wandb")))
    project.write("sweep.yaml", WANDB_SWEEP)
    assert "20 arms" in reader.follow()

    props.add_scripts(project := reader.go_to(Project.create(reader.home / "stale")))
    project.write("train.py", TUNES)
    reader.type(
        "rltrack run exec pre --env grid --checkpoint pre.pt -- python train.py --out pre.pt"
    )
    reader.type(
        "rltrack run exec tuned --env grid --base pre.pt --checkpoint tuned.pt"
        " -- python train.py --from pre.pt --out tuned.pt"
    )
    reader.type(
        "rltrack eval exec --benchmark holdout --checkpoint tuned.pt -- python score.py tuned.pt"
    )
    props.edit(project)
    reader.follow()

    (on_gpus, _), (on_ray, _), (on_slurm, _) = commands(reader.take("sh"))
    with mock.patch.dict(os.environ, CUDA_VISIBLE_DEVICES="0"):
        _run_one_arm(reader, "gpus", on_gpus)
    with _ray_cluster(reader.home):
        project = _run_one_arm(reader, "ray", on_ray)
    props.edit(project)
    reader.type(on_slurm)
    assert project.tracker.sweep_status("lr-2").winner

    project.write("src/fit.py", "open('fitted', 'w').write(open('base.pt').read())")
    project.write("w/3.pt", "weights")
    reader.run_python()
    assert [each.read_text() for each in project.root.glob("jobs/**/fitted")] == ["weights"]


def _run_one_arm(reader, folder, line):
    project = reader.go_to(Project.create(reader.home / folder))
    project.tracker.plan_sweep("lr", props.add_sweep_file(project))
    reader.type(line)
    assert project.tracker.sweep_status("lr").winner
    return project


def teams(reader):
    props.add_run(reader.project)
    reader.blanks["URL"] = props.add_remote(reader.project)
    reader.type("mkdir ../teammate && cd ../teammate")


def tutorial(reader):
    reader.type("cd ..")
    reader.follow()
    reader.save_files()


def web(reader):
    props.add_run(reader.project)
    assert browse([sys.executable, "-uc", reader.take("python")], reader.folder) == 0
    assert (reader.folder / "report.html").exists()


def _with(add):
    return lambda reader: add(reader.project)


GUIDES = {
    "README": readme,
    "agents": agents,
    "annotations": _with(props.add_run),
    "approvers": approvers,
    "audit": _with(props.add_ledge),
    "code": _with(props.add_run),
    "concepts": concepts,
    "contamination": contamination,
    "export": export,
    "importing": _with(props.add_logs),
    "loop": loop,
    "python": python,
    "review": review,
    "sim-to-real": sim_to_real,
    "statistics": statistics,
    "storage": storage,
    "studies": studies,
    "sweeps": sweeps,
    "teams": teams,
    "training": _with(props.add_scripts),
    "tutorial": tutorial,
    "web": web,
}
