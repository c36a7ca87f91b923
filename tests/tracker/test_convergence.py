"""Whatever clones write, and in whatever order they sync, they end with equal answers."""

import contextlib
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test
from team import Team, log

import rltrack
from rltrack.tracker.results import as_json

clones, picks = st.integers(0, 2), st.integers(0, 9)


class Clones(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.team = Team(Path(self.folder.name))
        self.started = {self.team.first.tracker.create_run(n, env="grid").id for n in "ab"}
        self.purged = set()
        self.team.first.tracker.sync()
        self.clones = [self.team.first, self.team.clone("second"), self.team.clone("third")]

    @contextlib.contextmanager
    def some_run(self, clone, pick):
        runs = sorted(self.clones[clone].tracker.runs(), key=lambda run: run.name)
        with contextlib.suppress(rltrack.Refusal):
            yield runs[pick % len(runs)].id if runs else "none"

    @rule(clone=clones)
    def start(self, clone):
        name = f"run {len(self.started)}"
        self.started.add(self.clones[clone].tracker.create_run(name, env="grid").id)

    @rule(clone=clones, pick=picks, step=st.integers(0, 1), value=st.sampled_from([0.5, 2.0]))
    def append(self, clone, pick, step, value):
        with self.some_run(clone, pick) as run:
            log(self.clones[clone], run, step, value)

    @rule(clone=clones, pick=picks, status=st.sampled_from(["failed", "stopped"]))
    def end(self, clone, pick, status):
        with self.some_run(clone, pick) as run:
            self.clones[clone].tracker.finish_run(run, status=status)

    @rule(clone=clones, pick=picks, erase=st.booleans())
    def withdraw(self, clone, pick, erase):
        tracker = self.clones[clone].tracker
        with self.some_run(clone, pick) as run:
            (tracker.purge if erase else tracker.retract)(run, reason="Wrong.")
            self.purged |= {run} if erase else set()

    @rule(clone=clones, push=st.booleans())
    def sync(self, clone, push):
        self.clones[clone].tracker.sync(push=push)

    def teardown(self):
        with self.folder:
            for clone in (*self.clones, *self.clones[:-1]):
                clone.tracker.sync()
            found = [self.answers(clone) for clone in (*self.clones, self.team.clone("fresh"))]
            assert all(each == found[0] for each in found)
            history = self.clones[0].tracker.history(limit=1000)
            assert {row.id for row in history if row.kind == "run"} == self.started - self.purged

    @staticmethod
    def answers(clone):
        tracker = clone.tracker
        metrics = [tracker.run_metrics(run.id) for run in tracker.runs()]
        return as_json([tracker.runs(), tracker.status(), tracker.verify(), metrics])


@pytest.mark.heavy
def test_writes_and_syncs_in_any_order_converge():
    quick = settings(max_examples=6, stateful_step_count=25, phases=[Phase.generate])
    run_state_machine_as_test(Clones, settings=quick)
