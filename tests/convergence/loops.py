"""Three clones start, resume and take over loops that share one approval."""

import itertools
from collections import Counter
from functools import partial

from hypothesis import strategies as st
from hypothesis.stateful import rule

from convergence.clones import Clones, turns

# Weights are a level and a seed. Every second attempt is no better, and is rejected.
TRAINER = """
import os

def made(request, name, text):
    with open(os.path.join(request["output"], name), "w") as file:
        file.write(text)
    return name

def level(request):
    return int(open(request["weights"]).read().split()[0]) if request["weights"] else 0

class Climber:
    def collect(self, request):
        with open(os.environ["WITNESS"] + "/collected", "a") as log:
            print(request["max_steps"], file=log)
        return {"data": made(request, "data", str(request["attempt"])), "steps": 10}

    def train(self, request):
        text = f"{level(request) + request['attempt'] % 2} {request['attempt']} {request['seed']}"
        return {"checkpoint": made(request, "weights", text)}

    def evaluate(self, request):
        return {"score": level(request) / 100}
"""
SPEC = {
    "env": "grid",
    "approval": "loops",
    "trainer": "climber.py:Climber",
    "allowance": {"collect": {"env_steps": 10}},
}
acts = st.tuples(
    st.sampled_from(["resume", "take_over", "resume", "run", "amend"]), st.integers(0, 2)
)


class Loops(Clones):
    def prepare(self, first):
        super().prepare(first)
        first.write("climber.py", TRAINER)
        self.loop_limits = {"promotions": 2, "env_steps": 30}
        first.grant("loops", **self.loop_limits)
        self.take_overs = Counter()

    def begin(self, variant, race):
        """With no loop, with one that was killed, or with one that has stopped."""
        super().begin(variant, race)
        if variant % 4:
            self.kill(partial(self.drive, 0, "run", 0), (0, 5, 16, 99)[variant % 4])
            for clone in self.clones:
                clone.sync()

    @rule(turns=turns(acts, last_moment=19))
    def drive_loops(self, turns):
        self.take_turns(self.drive, turns)

    def drive(self, clone, act, pick):
        tracker = self.clones[clone].tracker
        self.copy_files(clone, ".rltrack/loops")
        known = [loop.id for loop in tracker.loops()]
        with self.may_refuse(f"loop {act}"):
            if act == "amend":
                self.loop_limits["promotions"] += 1
                self.loop_limits["env_steps"] += 20
                tracker.amend_approval("loops", **self.loop_limits)
            elif act == "run" or not known:
                tracker.run_loop(SPEC, name=f"climb{pick // 2}", seed=pick // 2)
            else:
                self.take_overs[loop := known[pick % len(known)]] += act == "take_over"
                tracker.resume_loop(loop, retry=pick > 0, take_over=act == "take_over", yes=True)

    def check(self, clone):
        super().check(clone)
        tracker = self.clones[clone].tracker
        approval, loops = tracker.approval("loops"), tracker.loops().rows
        assert sum(each.promotions for each in loops) == approval.spent <= approval.promotions
        assert 10 * len(self.witnessed("collected")) <= self.loop_limits["env_steps"]
        assert len({each.name for each in loops}) == len(loops)
        for loop in loops:
            self.require_one_controller(clone, loop.id)
            status = tracker.loop_status(loop.id)
            kept = [each for each in status.attempts if each.outcome in ("root", "promoted")]
            assert [round(100 * each.held_out_score) for each in kept] == [*range(len(kept))]
            for earlier, later in itertools.pairwise(kept):
                assert later.parent_sha256 == earlier.sha256

    def require_one_controller(self, clone, loop):
        """Its steps form one chain, in which each job ends before the next starts."""
        steps = [step for step in self.records(clone, "loop_step") if step.subject == loop]
        after = {step.source("follows"): step for step in steps}
        assert len(after) == len(steps), "two steps follow one"
        handovers = 0
        for step in (each for each in steps if each.id in after):
            own, following = step.body, after[step.id].body
            assert own["status"] != "started" or following["status"] != "started"
            handovers += own["controller"] != following["controller"] and own["phase"] != "stop"
        assert handovers <= self.take_overs[loop]

    def converge(self):
        """Whatever has happened, one clone with everyone's files can bring each loop to a stop."""
        self.sync(0, push=False)
        self.copy_files(0, ".rltrack/loops")
        for loop in (tracker := self.clones[0].tracker).loops():
            self.take_overs[loop.id] += 1
            assert tracker.resume_loop(loop.id, take_over=True, yes=True).status == "stopped"
        super().converge()

    def answers(self, clone):
        found = [clone.tracker.loop_status(loop.id) for loop in clone.tracker.loops()]
        return super().answers(clone) | {"loops": found}
