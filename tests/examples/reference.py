"""For each section of the command reference, an order in which its examples make sense."""

import os
from unittest import mock

from examples import props
from gated import branch
from lineages import Programme, new_key
from loop_project import Looper
from manual import blocks
from project import GRID, HOLDOUT
from study_lab import GO, REPLICATE, Lab, terms


def start(reader):
    reader.go_to(props.empty_repository(reader.home / "new"))


def record(reader):
    project = reader.go_to(props.empty_repository(reader.home / "new"))
    project.tracker.init()
    for add in (props.add_first_files, props.add_scripts, props.add_logs):
        add(project)
    project.write("grid.yaml", GRID)
    project.write("holdout.yaml", holdout := HOLDOUT | {"sources": ["score.py"]})
    project.commit()
    reader.follow("env register", "benchmark register")

    stepwise = Programme(project.root).copy(reader.home / "stepwise")
    reader.follow("run exec", "run verify", "run resume")
    reader.go_to(stepwise)
    reader.follow(
        "run start", "run log", "run checkpoint", "run finish", "eval exec", "eval record"
    )
    reader.follow("run import", "eval import", "env show", "benchmark show")

    for noun, file, spec in (("env", "grid.yaml", GRID), ("benchmark", "holdout.yaml", holdout)):
        for verb in ("equate", "retire"):
            props.edit(reader.go_to(stepwise.copy(reader.home / noun / verb)), *spec["sources"])
            reader.follow(f"{noun} {verb}")
        revised = reader.go_to(stepwise.copy(reader.home / noun / "diff"))
        revised.data(noun, "register", "--file", revised.write(file, spec | {"version": "2"}))
        reader.follow(f"{noun} diff")

    reader.go_to(stepwise)
    for name in ("a", "b", "soup"):
        stepwise.weights(name)


def train(reader):
    props.add_sweep_file(project := reader.project)
    reader.follow("sweep plan", "sweep run", "sweep status")
    props.edit(project)
    reader.follow("refresh")
    assert project.tracker.sweep_status("lr-2").winner

    looper = reader.go_to(Looper.bandit(reader.home / "looper"))
    looper.edit(name="cartpole", stop={"target": 0.5}, confirmation=None)
    reader.follow("loop run")


def sim_to_real(reader):
    props.add_run(project := reader.project)
    props.add_environments(project, "sim", "robot")
    props.add_gates(project)
    project.commit()
    branch(project, "fix-parser", parser="")
    reader.follow("transfer record", "episode env register", "episode run")
    reader.blanks["episode-3fa41c09b2d7"] = project.tracker.episodes()[0].id


def studies(reader):
    reader.follow("study seal")
    sealed = reader.blanks["FILE"] = reader.home / "banks.json"
    commitment = reader.project.tracker.seal_banks(sealed).commitments["scale"]
    rung = REPLICATE | {"seeds": [11, 29], "worlds": 200}
    rungs = [rung, rung | {"name": "scale", "steps": 2100, "commitment": commitment}]
    props.add_ledge(lab := Lab(reader.folder))
    lab.write("studies/night.yaml", terms(baseline__rungs=rungs))
    reader.follow("audit", "study init", "study plan", "study confirm")
    lab.tracker.confirm_study("night", "all")
    reader.follow("study approve", "study run")

    reader.follow("candidate propose")
    worktree = lab.root / ".rltrack/studies/night/candidates/shaping"
    lab.git("-C", worktree, "apply", lab.root / "candidates/shaping.patch")
    reader.follow("candidate validate", "candidate launch", "candidate decide", "study finish")
    for name in ("shaping", "baseline"):
        lab.tracker.launch_candidate(name, **GO)
    reader.follow("study freeze")
    lab.tracker.freeze_artifact("night")
    reader.follow("study query")
    lab.tracker.run_study(**GO, sealed=sealed)
    reader.follow("study reveal")

    reader.go_to(Lab.start(reader.home / "withdrawn")).propose("shaping")
    reader.follow("candidate revert")
    reader.go_to(lab)


def ask(reader):
    props.add_groups(project := reader.project)
    props.add_run(project, "ppo-8")
    props.add_run(project)
    project.write("human.json", blocks("docs/statistics.md", "json")[0])
    score = project.tracker.record_eval(benchmark="holdout", checkpoint="model.pt", score=0.9)
    reader.blanks["eval-3fa41c09b2d7"] = score.id


def govern(reader):
    programme = reader.go_to(Programme.start(reader.home / "programme"))
    props.add_run(programme)
    reader.follow("approval grant")
    programme.tracker.create_run("collect-1", env="grid", policy="g0.pt")
    programme.weights("g1")
    reader.follow("generation register")
    programme.score("g1", 0.62)
    programme.score("g1", 0.7, "train-score")
    reader.follow("generation promote", "approval amend")
    props.add_remote(programme)
    reader.follow("approval move", "approval revoke")
    reader.follow("generation show", "lineage", "contamination check", "contamination declare")

    ours = reader.go_to(Programme.start(reader.home / "ours"))
    theirs = ours.copy(reader.home / "theirs")
    (keys := reader.home / ".ssh").mkdir()
    lead, deputy = new_key(keys, "id_ed25519"), new_key(keys, "deputy")
    reader.follow("approver add")
    theirs.grant(home="here")
    ours.take_store_of(theirs)
    reader.blanks["approver-3fa41c09b2d7"] = ours.tracker.approvers().pinned
    with mock.patch.dict(os.environ, RLTRACK_SIGNING_KEY=str(lead)):
        ours.data("approver", "add", "deputy", "--key", f"{deputy}.pub")
        reader.follow("approver sign", "approver pin", "approver remove")


def correct(reader):
    props.add_run(project := reader.project)
    reader.follow("rename")
    project.tracker.rename("ppo-baseline", "ppo-7")


def share(reader):
    props.add_run(project := reader.project)
    reader.blanks["URL"] = props.add_remote(project)
    head = project.git("rev-parse", "HEAD")
    project.write("UPDATES", f"refs/heads/main {head} refs/heads/main {head}\n")
    reader.follow("sync", "review", "hooks uninstall", "hooks install")
    project.git("fetch", "-q", "origin", "refs/notes/rltrack")


def with_a_run(reader):
    props.add_run(reader.project)


SECTIONS = {
    "Start": start,
    "Record": record,
    "Train": train,
    "Sim-to-real": sim_to_real,
    "Studies": studies,
    "Ask": ask,
    "Look": with_a_run,
    "Govern": govern,
    "Correct": correct,
    "Share": share,
    "Agents": with_a_run,
}
