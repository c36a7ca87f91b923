"""One operation for each kind of transaction, and a clone and a remote that all of them suit."""

import io

from gated import LINK, gate_spec, report
from lineages import Programme
from project import GRID, REWARDS, sha

from rltrack.store import packs

SECRET = "a-word-to-erase"


def build(folder):
    """The clone `ours` is both ahead of its remote and behind it."""
    ours = Programme.start(folder / "ours")
    ours.publish(folder / "remote.git")
    tracker = ours.tracker
    ours.grant()
    ours.candidate("g1")
    ours.write("envs/robot.json", GRID | {"name": "robot"})
    ours.write("gates.json", gate_spec(tests="true"))
    with tracker.batch():
        tracker.register_environment("envs/robot.json")
        tracker.register_gate_environment("gates.json")
        ours.train("done", 0.4)
        tracker.create_run("open", env="grid")
        tracker.log_file("open", io.BytesIO(b'{"step": 0, "loss": 1}'))
        tracker.create_run("leak", env="grid", config={"word": SECRET})
        tracker.retract(tracker.create_run("wrong", env="grid").id, reason="Wrong.")
        report(ours, 1)
    ours.sync()
    theirs = ours.clone(folder / "theirs")
    theirs.tracker.create_run("from-afar", env="grid")
    theirs.sync()
    tracker.note("done", "Not pushed yet.")
    ours.write("progress.csv", "step,return\n0,1\n1,2\n")
    ours.git("clone", "-q", str(folder / "remote.git"), str(folder / "fresh"))
    return ours


def _train(ours):
    with ours.tracker.start_run("live", env="grid") as run:
        run.log({"return": 1.0}, step=0)
        run.checkpoint(sha(5), step=0)
        run.log({"return": 2.0}, step=1)


def _register(ours):
    ours.write("other.py", REWARDS)
    spec = ours.write("envs/other.json", GRID | {"name": "other", "sources": ["other.py"]})
    ours.tracker.register_environment(spec)


def _snapshot(ours):
    ours.write("train.py", "UNCOMMITTED = 1\n")
    ours.tracker.create_run("dirty", env="grid")


def _batch(ours):
    with ours.tracker.batch():
        ours.train("batched", 0.9)


def _consolidate(ours):
    packs.consolidate.__defaults__ = (2,)
    ours.tracker.tag("done", "packed")


def _transfer(ours):
    measured = [{"metric": "return", "direction": "maximize", "source": 2, "target": 1}]
    ours.tracker.record_transfer(
        checkpoint="done.pt", source="grid", target="robot", measurements=measured
    )


# These differ in how they write.
MECHANISMS = {
    "record": lambda p: p.tracker.record_eval(benchmark="holdout", checkpoint="g0.pt", score=0.5),
    "train": _train,
    "promote": lambda p: p.tracker.promote("g1", approval="q1"),
    "sync": lambda p: p.tracker.sync(),
    "purge": lambda p: (p.tracker.purge("leak"), p.tracker.sync()),
    "init": lambda p: Programme(p.root.parent / "fresh").tracker.init(),
    "gc": lambda p: p.tracker.gc(),
    "consolidate": _consolidate,
    "batch": _batch,
    "snapshot": _snapshot,
    "import": lambda p: p.tracker.import_runs("progress.csv", env="grid", name="imported"),
}
WORKLOADS = MECHANISMS | {
    "register": _register,
    "start": lambda p: p.tracker.create_run("started", env="grid"),
    "append": lambda p: p.tracker.log_file("open", io.BytesIO(b'{"step": 1, "loss": 2}'), key="k"),
    "finish": lambda p: p.tracker.finish_run("open"),
    "resume": lambda p: p.tracker.resume_run("done"),
    "derive": lambda p: p.tracker.derive_checkpoint(sha(9), ["done.pt"]),
    "generation": lambda p: p.tracker.register_generation("root", checkpoint=sha(8)),
    "grant": lambda p: p.grant("q2"),
    "amend": lambda p: p.tracker.amend_approval("q1", promotions=5),
    "declare": lambda p: p.tracker.declare_contamination("holdout", "robot", reason="Seen."),
    "retract": lambda p: p.tracker.retract("done", reason="Wrong."),
    "reinstate": lambda p: p.tracker.reinstate("wrong"),
    "rename": lambda p: p.tracker.rename("open", "renamed"),
    "transfer": _transfer,
    "episode": lambda p: report(p, 2),
    "outcome": lambda p: p.tracker.record_outcome(LINK(1), merged=True),
}
