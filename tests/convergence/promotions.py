"""Generations, their scores and their promotions, checked against a reference model."""

import contextlib
import itertools

from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule
from project import GRID

import rltrack
from convergence.clones import Clones, clones, picks
from convergence.promotion_model import REMOTE, Generation, Model

gains = st.sampled_from([2, 3, 4, -1])  # In hundredths, above the parent's first score.
ENVIRONMENTS = {"leaky": ["maze-8"], "doubtful": ["maze-3"]}  # `holdout` has maze-8.


class Promotions(Clones):
    def prepare(self, first):
        super().prepare(first)
        self.serial, self.envs = itertools.count(), {"grid": first.tracker.environment("grid").id}
        with first.tracker.batch():
            for name, tasks in ENVIRONMENTS.items():
                spec = first.write(f"envs/{name}.json", GRID | {"name": name, "task_suite": tasks})
                self.envs[name] = first.tracker.register_environment(spec).id
            first.tracker.register_generation("g0", checkpoint=first.weights("g0"))
            self.model = Model(first.score("g0", 0.5), self.edited, self.is_signed)
        first.grant(promotions=1)

    def begin(self, variant, race):
        """With three rivals for one promotion."""
        super().begin(variant, race)
        for clone, env in enumerate(("grid", "doubtful", "grid")):
            self.propose(clone, 0, env, 2, False)

    def pulled(self, clone):
        self.model.pull(clone)

    def pushed(self, clone):
        self.model.push(clone)

    def some_generation(self, clone, pick):
        names = self.model.subjects(clone, "registered")[1:]
        return names[pick % len(names)]

    def learn(self, clone, *facts):
        self.model.known[clone].update(facts)
        self.check(clone)

    @contextlib.contextmanager
    def through_the_home(self, clone):
        """The model expects both, whether or not rltrack is seen to fetch and push."""
        self.model.pull(clone)
        yield self.clones[clone].tracker
        self.model.push(clone)

    @rule(clone=clones, push=st.booleans())
    def catch_up(self, clone, push):
        self.sync(clone, push)

    @rule(
        clone=clones,
        env=st.sampled_from(["grid", "doubtful"]),
        verb=st.sampled_from(["equate", "retire"]),
    )
    def accept_the_edit(self, clone, env, verb):
        self.switch(clone, True)
        if self.model.known[clone].isdisjoint({("equate", env), ("retire", env)}):
            getattr(self.clones[clone].tracker, verb)(self.envs[env], reason="Harmless.")
            self.learn(clone, (verb, env))

    @rule(
        clone=clones,
        pick=picks,
        env=st.sampled_from(["grid", "doubtful", "leaky"]),
        gain=gains,
        at_once=st.booleans(),
    )
    def propose(self, clone, pick, env, gain, at_once):
        self.switch(clone, False)
        model, name = self.model, f"g{len(self.model.generations)}"
        parents = [g for g in model.subjects(clone, "registered") if model.stands(clone, g)]
        parent = parents[-1 - pick % len(parents)]
        model.generations[name] = Generation(parent, env)
        self.clones[clone].candidate(name, None, parent=parent, env=env)
        model.known[clone].add(("registered", name))
        self.score(clone, name, next(iter(model.generations[parent].scores.values())) + gain)
        if at_once:
            self.try_promotion(clone, name)

    def score(self, clone, name, hundredths):
        result = self.clones[clone].score(name, hundredths / 100)
        self.model.generations[name].scores[result] = hundredths
        self.learn(clone, ("scored", result))
        return result

    @rule(clone=clones, pick=picks, hundredths=st.sampled_from([10, 90]), regret=st.booleans())
    def score_again(self, clone, pick, hundredths, regret):
        result = self.score(clone, self.some_generation(clone, pick), hundredths)
        if regret:
            self.toggle(clone, result)

    @rule(clone=clones, pick=picks, is_run=st.booleans())
    def retract_or_reinstate(self, clone, pick, is_run):
        name = self.some_generation(clone, pick)
        later = self.model.results(clone, name)[1:]
        self.toggle(clone, later[-1] if later and not is_run else f"collect-{name}")

    def toggle(self, clone, subject):
        if made := self.model.open_retractions(clone, subject):
            self.clones[clone].tracker.reinstate(subject)
            self.learn(clone, *(("reinstatement", each) for each in made))
        else:
            self.clones[clone].tracker.retract(subject, reason="Wrong.")
            self.learn(clone, ("retraction", (subject, next(self.serial))))

    @rule(clone=clones)
    def declare_a_leak(self, clone):
        self.clones[clone].tracker.declare_contamination("holdout", "doubtful", reason="Seen.")
        self.learn(clone, ("leak", "doubtful"))

    @rule(clone=clones, pick=picks)
    def promote(self, clone, pick):
        self.try_promotion(clone, self.some_generation(clone, pick))

    def try_promotion(self, clone, name):
        model, made = self.model, self.model.generations[name]
        try:
            with self.through_the_home(clone) as tracker:
                tracker.promote(name, approval="q1")
                assert model.may_promote(clone, name)
                made.cited = {*model.counted(clone, name), *model.counted(clone, made.parent)}
                self.learn(clone, ("promoted", name))
        except rltrack.Refusal as refusal:
            assert not model.may_promote(clone, name), refusal

    @precondition(lambda self: not self.model.subjects(REMOTE, "revoked"))
    @rule(clone=clones, pick=picks)
    def raise_the_budget_and_excuse(self, clone, pick):
        model, name = self.model, self.some_generation(clone, pick)
        with self.through_the_home(clone) as tracker:
            limit = max(model.subjects(clone, "limit")) + 1
            excused = set(model.results(clone, name)) - set(model.counted(clone, name))
            tracker.amend_approval("q1", promotions=limit, excuse=sorted(excused))
            self.learn(clone, ("limit", limit), *(("excused", each) for each in excused))

    @precondition(lambda self: len(self.model.subjects(REMOTE, "promoted")) > 1)
    @rule(clone=clones)
    def revoke(self, clone):
        self.sync(clone, True)  # Revoking again pushes nothing.
        with self.through_the_home(clone) as tracker:
            tracker.revoke_approval("q1")
            self.learn(clone, ("revoked", "q1"))

    def check(self, clone):
        super().check(clone)
        model, tracker = self.model, self.clones[clone].tracker
        hops = {hop.name: hop for line in tracker.lineage().ancestries for hop in line.hops}
        hops = {name: hop for name, hop in hops.items() if name in model.generations}
        assert sorted(hops) == model.subjects(clone, "registered")
        for name, hop in hops.items():
            if name != "g0":
                assert hop.promoted == model.stands(clone, name), hop
                assert hop.fault or hop.standing == model.state(clone, name), hop
        approval = tracker.approval("q1")
        assert approval.spent == len(model.subjects(clone, "promoted")) <= approval.promotions

    def answers(self, clone):
        board = clone.tracker.leaderboard("holdout", env="grid", exclude_contaminated=True)
        return super().answers(clone) | {"board": board}
