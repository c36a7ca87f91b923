"""Writes on which the model has no word. Clones must still agree on what comes of them."""

import sys

from gated import LINK, register_gates, report
from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule
from project import GRID, HOLDOUT, sha
from team import log

from convergence.clones import Clones, clones, exchanges, picks

MEASURED = {"metric": "success", "direction": "maximize", "source": 0.9, "target": 0.6}
JOINING = "import rltrack\nwith rltrack.start_run(seed=7) as run: run.log({'return': 1}, step=0)"


def score_a_checkpoint(clone, run, number):
    clone.tracker.save_checkpoint(run, sha(number), step=0)
    clone.tracker.derive_checkpoint(sha(10 + number), [sha(number)])
    clone.tracker.record_eval(benchmark="train-score", checkpoint=sha(number), score=number / 10)
    clone.tracker.record_transfer(
        checkpoint=sha(number), source="grid", target="world", measurements=[MEASURED]
    )


def register_task_files(clone, run, number):
    spec = {"name": f"sums-{number}", "task_suite": {"file": "tasks.txt"}}
    clone.tracker.register_benchmark(HOLDOUT | spec)


def import_a_log(clone, run, number):
    clone.tracker.import_runs(clone.write("log.csv", f"step,r\n0,{number}\n"), env="grid")
    results = clone.write("results.json", {"results": {"train-score": {"acc,none": number / 10}}})
    clone.tracker.import_evals(results, checkpoint=sha(20), benchmark="train-score")


def grant_move_and_revoke(clone, run, number):
    granted = clone.grant(f"side-{number}", home="here").approval.id
    clone.tracker.move_approval(granted, to="origin")
    if number % 2:
        clone.tracker.revoke_approval(granted)


def run_uncommitted_code(clone, run, number):
    script = clone.write("script.py", f"{JOINING}  # {number}")
    clone.tracker.exec_run([sys.executable, script.name], env="world")
    script.unlink()


def run_and_replay_gates(clone, run, number):
    episode = clone.tracker.run_episode(env="ci", tree="HEAD", pull_request=LINK(number), yes=True)
    clone.tracker.replay_episode(episode.id, yes=True)


# Two clones often give one `number`, and so make the same record or two that conflict.
WRITES = {
    "log": lambda clone, run, number: log(clone, run, number % 2, number),
    "checkpoint": score_a_checkpoint,
    "finish": lambda clone, run, n: clone.tracker.finish_run(
        run, status=("failed", "stopped")[n % 2]
    ),
    "resume": lambda clone, run, number: clone.tracker.resume_run(run),
    "note": lambda clone, run, number: clone.tracker.note(run, f"Note {number}."),
    "tag": lambda clone, run, number: clone.tracker.tag(run, f"tag-{number}"),
    "rename": lambda clone, run, number: clone.tracker.rename(run, f"renamed-{number}"),
    "retract": lambda clone, run, number: clone.tracker.retract(run, reason="Wrong."),
    "reinstate": lambda clone, run, number: clone.tracker.reinstate(run),
    "episode": lambda clone, run, number: report(clone, number % 2, exit_code=number // 2),
    "outcome": lambda clone, run, n: clone.tracker.record_outcome(LINK(n % 2), merged=n > 1),
    "gates": run_and_replay_gates,
    "exec": run_uncommitted_code,
    "task files": register_task_files,
    "import": import_a_log,
    "approval": grant_move_and_revoke,
    "gc": lambda clone, run, number: clone.tracker.gc(),
}


class Records(Clones):
    def prepare(self, first):
        super().prepare(first)
        self.started = [first.tracker.create_run(name, env="grid").id for name in "ab"]
        self.purged = set()
        first.write("tasks.txt", "What is 2 + 2?")
        first.write(".git/info/exclude", "log.csv\nresults.json\n")
        register_gates(first, tests="true")
        world = GRID | {"name": "world", "sources": []}
        first.tracker.register_environment(first.write("envs/world.json", world))

    def some_run(self, clone, pick):
        known = {run.id for run in self.clones[clone].tracker.runs()}
        runs = [run for run in self.started if run in known] or ["none"]
        return runs[pick % len(runs)]

    @rule(clone=clones, how=exchanges)
    def share_or_switch(self, clone, how):
        self.exchange(clone, how)

    @rule(clone=clones)
    def start_a_run(self, clone):
        self.switch(clone, False)
        name = f"run {len(self.started)}"
        self.started.append(self.clones[clone].tracker.create_run(name, env="grid").id)

    @rule(
        writes=st.lists(st.tuples(clones, st.sampled_from(list(WRITES)), st.integers(0, 3))),
        pick=picks,
    )
    def write(self, writes, pick):
        for clone, kind, number in writes[:4]:
            self.switch(clone, False)
            with self.may_refuse(kind):
                WRITES[kind](self.clones[clone], self.some_run(clone, pick), number)

    @rule(clone=clones, pick=picks)
    def purge(self, clone, pick):
        if (run := self.some_run(clone, pick)) != "none":
            self.clones[clone].tracker.purge(run, reason="A secret.")
            self.purged.add(run)

    @precondition(lambda self: self.is_signed)
    @rule(clone=clones)
    def change_approvers(self, clone):
        tracker = self.clones[clone].tracker
        if fork := (listed := tracker.approvers()).fork:
            tracker.retract(fork[0], reason="One must go.")
        elif any((row.name, row.status) == ("b", "current") for row in listed.rows):
            tracker.remove_approver("b")
        else:
            tracker.add_approver("b", f"{self.keys['b']}.pub")

    def answers(self, clone):
        tracker = clone.tracker
        return super().answers(clone) | {"gaps": tracker.transfers(), "gates": tracker.episodes()}

    def converge(self):
        super().converge()
        runs = {row.id for row in self.clones[0].tracker.history(limit=10_000)}
        assert runs.intersection(self.started) == set(self.started) - self.purged
