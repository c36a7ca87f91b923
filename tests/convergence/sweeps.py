"""Three clones run, retry, retract and refresh the arms of one sweep, often the same arms."""

from statistics import mean

from hypothesis import strategies as st
from hypothesis.stateful import rule

from convergence.clones import Clones, turns

ARM = """
test "$LUCK" = bad && exit 1
echo "{\\"step\\": 0, \\"return\\": $(($1 + ${LUCK:-0}))}" >>"$RLTRACK_METRICS"
"""
SWEEP = {
    "env": "grid",
    "search_space": {"rate": [1, 2]},
    "selection_rule": "max_final:return",
    "command": ["sh", "arm.sh", "{rate}"],
}
acts = st.tuples(
    st.sampled_from(["retry", "run", "retry", "retract", "refresh"]),
    st.sampled_from([None, "1", "2"]),
    st.sampled_from(["0", "bad", "5"]),
)


class Sweeps(Clones):
    def prepare(self, first):
        super().prepare(first)
        first.write("arm.sh", ARM)
        self.sweep = first.tracker.plan_sweep("rates", SWEEP).id

    @rule(turns=turns(acts, last_moment=0))
    def work_on_the_sweep(self, turns):
        """A sweep pushes nothing, so rivals overlap just by not having synced."""
        self.take_turns(self.sweep_act, turns)

    def sweep_act(self, clone, act, arms, luck):
        tracker = self.clones[clone].tracker
        with self.may_refuse(f"sweep {act}"), self.patch.context() as patch:
            patch.setenv("LUCK", luck)
            if act == "refresh":
                self.switch(clone, True)
                tracker.refresh(execute=True, yes=True)
            elif act != "retract":
                tracker.run_sweep(self.sweep, arms=arms, retry_failed=act == "retry", yes=True)
            elif run := tracker.sweep_status(self.sweep).rows[int(arms or 1) - 1].id:
                forks = [c.ids for c in tracker.status().conflicts if c.code == "fork"]
                sides = [ids[-1] for ids in forks if ids[0] == run]
                tracker.retract(sides[0] if sides else run, reason="One must go.")

    def check(self, clone):
        super().check(clone)
        tracker = self.clones[clone].tracker
        status, runs = tracker.sweep_status(self.sweep), {run.id: run for run in tracker.runs()}
        if status.state == "stale" or {"conflicted", "planned", "failed"} & set(status.counts):
            assert status.winner is None
            return
        values = {}
        for arm in self.records(clone, "arm"):
            run = runs.get(arm.subject)  # The listing leaves retracted runs out.
            if run and (arm.source("arm"), run.status) == (self.sweep, "finished"):
                final = tracker.series(run.id, "return").values[-1]
                values.setdefault(arm.body["number"], {})[run.id] = float(final)
        means = {run: mean(each.values()) for each in values.values() for run in each}
        assert means.get(status.winner) == status.value == max(means.values(), default=None)

    def answers(self, clone):
        found = [clone.tracker.sweep_status(each.id) for each in self.records(0, "sweep")]
        return super().answers(clone) | {"sweeps": found}
