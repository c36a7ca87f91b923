"""The clone and the remote that faults strike, and what a workload may need to find there.

They hold no more than it needs, since each check reads the whole store several times.
"""

import io
import shutil
import threading

from gated import gate_spec
from lineages import TRAIN_SCORE, Programme, new_key
from project import GRID, REWARDS

SECRET = "a-word-to-erase"
_DIES_IN_TRAINING = """
import os, rltrack
run = rltrack.start_run("live", env="grid")
run.log({"return": 1.0}, step=0)
os._exit(1)
"""
_DIES_IN_A_RUSH = f"""
import os, rltrack, rltrack.store.store as store
store._RUSH = 0
store.Pace.after_rush = lambda *_: None
with rltrack.start_run("leak", env="grid", config={{"word": "{SECRET}"}}) as run:
    run.log({{"return": 1.0}}, step=0)
os._exit(1)
"""


class Clone(Programme):
    def promise(self, what, run, *details):
        """Say that a call on a run has returned. The bench listens."""

    def close(self):
        if self._tracker:
            self._tracker.store.close()
        self._tracker = None

    def exit(self):
        """What the interpreter does at its end, and a forked child would skip."""
        threading._shutdown()
        self.close()

    def beside(self, name):
        return Clone(self.root.parent / name)

    def count(self, kind):
        return self.tracker.read(lambda view: view.facts.count(kind))


def build(folder):
    """With the run `open`, which the remote lacks."""
    ours = Clone.create(folder / "ours")
    ours.close()
    ours.publish(folder / "remote.git")
    for setting in (("receive.unpackLimit", "1"), ("receive.autogc", "false")):  # As on a host.
        ours.beside("remote.git").git("config", *setting)
    for each in (ours, ours.beside("remote.git")):
        each.git("repack", "-adqn")
    ours.tracker.create_run("open", env="grid")
    ours.tracker.verify()
    ours.close()


def _elsewhere(ours, action):
    ours.sync()
    theirs = ours.clone(ours.root.parent / "theirs")
    action(theirs.tracker)
    theirs.sync()
    shutil.rmtree(theirs.root)
    ours.tracker.note("open", "Not pushed yet.")


def diverged(ours):
    _elsewhere(ours, lambda theirs: theirs.tag("open", "from-afar"))


def purged_elsewhere(ours):
    _elsewhere(ours, lambda theirs: theirs.purge("leak"))


def leak(ours):
    ours.tracker.create_run("leak", env="grid", config={"word": SECRET})


def leak_in_code(ours):
    ours.write("train.py", SECRET)
    ours.tracker.create_run("leak", env="grid")
    (ours.root / "train.py").unlink()


def edits(ours):
    ours.write("train.py", "UNCOMMITTED = 1\n")


def shared_edits(ours):
    edits(ours)
    ours.git("config", "rltrack.shareSnapshots", "true")
    ours.tracker.create_run("dirty", env="grid")


def trained(ours):
    ours.train("done")


def logged(ours):
    ours.tracker.log_file("open", io.BytesIO(b'{"step": 0, "loss": 1}'))


def retracted(ours):
    ours.tracker.retract("open", reason="Wrong.")


def dead_trainer(ours):
    ours.python(_DIES_IN_TRAINING).communicate()


def dead_rush(ours):
    ours.python(_DIES_IN_A_RUSH).communicate()
    assert (ours.root / ".git/rltrack/journal").stat().st_size


def more_packs(ours):
    for tag in "ab":
        ours.tracker.tag("open", tag)


def other_spec(ours):
    ours.write("other.py", REWARDS)
    ours.write("envs/other.json", GRID | {"name": "other", "sources": ["other.py"]})
    ours.commit()


def other_env(ours):
    other_spec(ours)
    ours.tracker.register_environment("envs/other.json")


def edited_env(ours):
    other_env(ours)
    ours.write("other.py", REWARDS + "# Edited.\n")


def logs(ours):
    ours.write("progress.csv", "step,return\n0,1\n1,2\n")
    ours.write("results.json", {"results": {"holdout": {"acc,none": 0.4}}})
    ours.commit()


def gates(ours):
    ours.write("gates.json", gate_spec(tests="true"))
    ours.commit()
    ours.tracker.register_gate_environment("gates.json")


def scratch(ours):
    (ours.root.parent / "scratch").mkdir()


def sweep(ours):
    trainer = """echo '{"step": 0, "return": 1}' >> $RLTRACK_METRICS && echo $0 > model.pt"""
    search = {"env": "grid", "search_space": {"lr": [1]}, "selection_rule": "max_final:return"}
    job = {"command": ["sh", "-c", trainer, "{lr}"], "checkpoints": ["model.pt"]}
    ours.tracker.plan_sweep("live", search | job)


def proxy(ours):
    ours.write("benchmarks/train-score.json", TRAIN_SCORE)
    ours.commit()
    ours.tracker.register_benchmark("benchmarks/train-score.json")


def candidate(ours):
    ours.tracker.register_generation("g0", checkpoint=ours.weights("g0"))
    ours.score("g0", 0.5)
    ours.candidate("g1")


def budget_there(ours):
    proxy(ours)
    ours.grant(env_steps=1000)


def budget_here(ours):
    proxy(ours)
    ours.grant(home="here")


def key(ours):
    new_key(ours.root.parent, "key")


def fresh_clone(ours):
    ours.git("clone", "-q", "--no-hardlinks", "../remote.git", "../fresh")


def fresh_project(ours):
    ours.git("init", "-q", "../fresh")
