"""Whatever clones write, and in whatever order they sync, they end with equal answers.

Promotions are checked against a reference model. Set CONVERGENCE_EXAMPLES for a longer search.
"""

import contextlib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from lineages import TRAIN_SCORE, Programme
from project import GRID, REWARDS
from team import Team, log

import rltrack
from rltrack.tracker.results import as_json

clones, picks = st.integers(0, 2), st.integers(0, 9)
scores = st.sampled_from([-0.01, 0.02, 0.03, 0.04])  # Above the parent's.
ENVIRONMENTS = {"leaky": ["maze-8"], "doubtful": ["maze-3"]}  # `holdout` has maze-8.
REMOTE = 3


@dataclass
class Generation:
    parent: str | None
    env: str | None
    score: float


class Model:
    """What each clone, and the remote, knows: a set of (fact, subject) pairs."""

    def __init__(self):
        self.generations = {"g0": Generation(None, None, 0.5)}
        self.known = [{("registered", "g0"), ("limit", 1)} for _ in range(4)]
        self.edited = [False] * 3

    def subjects(self, clone, fact):
        return sorted(subject for kind, subject in self.known[clone] if kind == fact)

    def pull(self, clone):
        self.known[clone] |= self.known[REMOTE]

    def push(self, clone):
        self.known[REMOTE] |= self.known[clone]

    def is_sound(self, clone, name):
        """Neither contaminated nor retracted, on a line of promotions that are all sound."""
        made, known = self.generations[name], self.known[clone]
        if made.parent is None:
            return True
        is_spoilt = made.env == "leaky" or {("leak", made.env), ("retracted", name)} & known
        return not is_spoilt and self.stands(clone, made.parent)

    def stands(self, clone, name):
        is_promoted = ("promoted", name) in self.known[clone]
        return name == "g0" or (is_promoted and self.is_sound(clone, name))

    def may_promote(self, clone, name):
        made, promoted = self.generations[name], self.subjects(clone, "promoted")
        return (
            name not in ("g0", *promoted)
            and self.is_sound(clone, name)
            and not self.edited[clone]
            and len(promoted) < max(self.subjects(clone, "limit"))
            and made.score > self.generations[made.parent].score
        )


class Clones(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.team = Team(Path(self.folder.name))
        self.started = {self.team.first.tracker.create_run(n, env="grid").id for n in "ab"}
        self.purged = set()
        self.model, first = Model(), Programme(self.team.first.root)
        with first.tracker.batch():
            first.tracker.register_benchmark(first.write("train-score.json", TRAIN_SCORE))
            for name, tasks in ENVIRONMENTS.items():
                spec = GRID | {"name": name, "task_suite": tasks}
                first.tracker.register_environment(first.write(f"envs/{name}.json", spec))
            first.tracker.register_generation("g0", checkpoint=first.weights("g0"))
            first.score("g0", 0.5)
        first.grant(promotions=1)
        first.commit()
        first.git("switch", "-q", "-c", "edited")
        first.write("rewards.py", REWARDS + "# Edited.\n")
        first.commit()
        first.git("switch", "-q", "main")
        first.git("push", "-q", "--no-verify", "origin", "main", "edited")
        first.sync()
        self.clones = [first, *(Programme(self.team.clone(n).root) for n in ("second", "third"))]

    @contextlib.contextmanager
    def some_run(self, clone, pick):
        runs = self.clones[clone].tracker.runs(sort="name")
        runs = [run for run in runs if run.id in self.started]
        with contextlib.suppress(rltrack.Refusal):
            yield runs[pick % len(runs)].id if runs else "none"

    @rule(clone=clones)
    def start(self, clone):
        name = f"run {len(self.started)}"
        self.switch(clone, False)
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
        self.model.pull(clone)
        if push:
            self.model.push(clone)
        self.check(clone)

    @rule(clone=clones, edited=st.booleans())
    def switch(self, clone, edited):
        if edited != self.model.edited[clone]:
            self.clones[clone].git("switch", "-q", "edited" if edited else "main")
            self.model.edited[clone] = edited
            self.check(clone)

    @initialize()
    def start_with_rivals_for_one_promotion(self):
        for clone, env in enumerate(("grid", "doubtful", "grid")):
            self.propose(clone, 0, env, 0.02, False)

    @rule(
        clone=clones,
        pick=picks,
        env=st.sampled_from(["grid", "doubtful", "leaky"]),
        gain=scores,
        at_once=st.booleans(),
    )
    def propose(self, clone, pick, env, gain, at_once):
        self.switch(clone, False)
        model, name = self.model, f"g{len(self.model.generations)}"
        parents = [g for g in model.subjects(clone, "registered") if model.stands(clone, g)]
        parent = parents[-1 - pick % len(parents)]
        made = model.generations[name] = Generation(
            parent, env, model.generations[parent].score + gain
        )
        self.clones[clone].candidate(name, made.score, parent=parent, env=env)
        model.known[clone].add(("registered", name))
        if at_once:
            self.try_promotion(clone, name)

    def some_generation(self, clone, pick):
        names = self.model.subjects(clone, "registered")[1:]
        return names[pick % len(names)]

    @rule(clone=clones, pick=picks)
    def promote(self, clone, pick):
        self.try_promotion(clone, self.some_generation(clone, pick))

    def try_promotion(self, clone, name):
        self.model.pull(clone)
        try:
            self.clones[clone].tracker.promote(name, approval="q1")
        except rltrack.Refusal as refusal:
            assert not self.model.may_promote(clone, name), refusal
        else:
            assert self.model.may_promote(clone, name)
            self.model.known[clone].add(("promoted", name))
            self.model.push(clone)
        self.check(clone)

    @rule(clone=clones)
    def raise_the_budget(self, clone):
        self.model.pull(clone)
        limit = max(self.model.subjects(clone, "limit")) + 1
        self.clones[clone].tracker.amend_approval("q1", promotions=limit)
        self.model.known[clone].add(("limit", limit))
        self.model.push(clone)

    @rule(clone=clones, pick=picks, is_leak=st.booleans())
    def spoil(self, clone, pick, is_leak):
        tracker, name = self.clones[clone].tracker, self.some_generation(clone, pick)
        fact = ("leak", "doubtful") if is_leak else ("retracted", name)
        if fact not in self.model.known[clone]:
            if is_leak:
                tracker.declare_contamination("holdout", "doubtful", reason="Seen.")
            else:
                tracker.retract(f"collect-{name}", reason="Wrong.")
        self.model.known[clone].add(fact)
        self.check(clone)

    def check(self, clone):
        model, tracker = self.model, self.clones[clone].tracker
        hops = {hop.name: hop for line in tracker.lineage().ancestries for hop in line.hops}
        assert sorted(hops) == model.subjects(clone, "registered")
        for name, hop in hops.items():
            if name != "g0":
                assert hop.promoted == model.stands(clone, name), hop
                assert not (model.edited[clone] and hop.standing == "current"), hop
        approval = tracker.approval("q1")
        assert approval.spent == len(model.subjects(clone, "promoted")) <= approval.promotions

    def teardown(self):
        with self.folder:
            for clone in (0, 1, 2, 0, 1):
                self.switch(clone, False)
                self.sync(clone, True)
            found = [self.answers(clone) for clone in (*self.clones, self.team.clone("fresh"))]
            assert all(each == found[0] for each in found)
            history = self.clones[0].tracker.history(limit=1000)
            runs = {row.id for row in history if row.kind == "run" and "collect" not in row.name}
            assert runs == self.started - self.purged

    @staticmethod
    def answers(clone):
        tracker = clone.tracker
        metrics = [tracker.run_metrics(run.id) for run in tracker.runs()]
        return as_json(
            [tracker.runs(), tracker.status(), tracker.verify(), tracker.lineage(), metrics]
        )


@pytest.mark.heavy
def test_writes_and_syncs_in_any_order_converge():
    examples = int(os.environ.get("CONVERGENCE_EXAMPLES", "6"))
    quick = settings(max_examples=examples, stateful_step_count=25, phases=[Phase.generate])
    run_state_machine_as_test(Clones, settings=quick)
