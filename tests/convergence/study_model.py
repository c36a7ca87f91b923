"""What a study must answer, worked out from its bare records and from what its jobs witnessed."""

import hashlib
from collections import Counter

from convergence.tiny_study import ITERATIONS, QUERY_CAPS, TIMEOUT, WALL_SECONDS

KINDS = ("candidate", "study_launch", "trial", "completion", "judgment", "verdict", "reversion")
KINDS += ("closing", "query", "contract", "retraction", "reinstatement")


class StudyModel:
    def __init__(self, records, trained):
        self.all = {record.id: record for record in records}
        self.launches, self.trained = self.of("study_launch"), trained
        digests = (hashlib.sha256(f"{' '.join(line)}\n".encode()).hexdigest() for line in trained)
        self.qualities = {d: int(line[0]) for d, line in zip(digests, trained, strict=True)}

    def of(self, kind, **fields):
        found = (each for each in self.all.values() if each.kind == kind)
        return [each for each in found if fields.items() <= each.body.items()]

    def quality(self, candidate):
        """Of the one piece of code that was trained for it."""
        own = self.of("study_launch", candidate=candidate)
        made = (c.body["checkpoint"] for i in own for c in self.of("completion", launch=i.id))
        (quality,) = {self.qualities[each] for each in made if each}
        return quality

    def is_void(self, verdict):
        undone = {i for each in self.of("reinstatement") for i in each.sources("follows")}
        retracted = {each.subject for each in self.of("retraction") if each.id not in undone}
        launches = (self.all[each].body["launch"] for each in verdict.body["evidence"])
        trials = (trial for each in launches for trial in self.of("trial", launch=each))
        return any(trial.body["run"] in retracted for trial in trials)

    @property
    def line(self):
        line = [self.of("candidate", intervention="baseline")[0].id]
        for verdict in sorted(self.of("verdict"), key=lambda each: each.body["number"]):
            body = verdict.body
            is_next = (body["verdict"], body["incumbent"]) == ("accepted", line[-1])
            is_reverted = self.of("reversion", candidate=body["candidate"])
            line += [body["candidate"]] * (
                is_next and not is_reverted and not self.is_void(verdict)
            )
        return line

    def require_within_budget(self, parallel):
        assert len({each.body["candidate"] for each in self.launches}) <= 1 + ITERATIONS
        ends = [self.of("completion", launch=each.id) for each in self.launches]
        assert sum(not each for each in ends) <= parallel
        unrefunded = sum(all(end.body["fault"] for end in each) for each in ends)
        assert unrefunded * TIMEOUT <= WALL_SECONDS

    def require_one_history(self):
        verdicts = self.of("verdict")
        assert sorted(each.body["number"] for each in verdicts) == [*range(1, len(verdicts) + 1)]
        assert len({each.body["candidate"] for each in verdicts}) == len(verdicts)
        assert len(self.of("closing")) <= 1
        for body in (each.body for each in verdicts):
            is_better = self.quality(body["candidate"]) > self.quality(body["incumbent"])
            assert body["verdict"] == ("accepted" if is_better else "rejected")

    def require_agreement(self, status):
        rows = {row.id: row for row in status.candidates}
        assert status.incumbent == rows[self.line[-1]].name
        assert {i for i, row in rows.items() if row.status == "accepted"} == set(self.line[1:])
        assert status.finalist in (None, *(rows[each].name for each in self.line))
        assert all(each.spent <= each.limit for each in status.budget.values())
        for launch in self.launches:
            assert rows[launch.body["candidate"]].commit in (None, launch.body["commit"])
        for row in (each for each in rows.values() if each.score is not None):
            factor = int(status.terms["primary_metric"]["formula"].split()[0])
            assert row.score == factor * self.quality(row.id)

    def require_capped_looks(self, looks):
        """`looks` are the judge's. Only a clone that has paid for a look may repeat it."""
        for banks, seen in looks.items():
            assert len(seen) <= QUERY_CAPS[banks], banks
        if closings := self.of("closing"):  # Or one finalist could never have its turn.
            asked = Counter(artifact for artifact, _ in looks["scale"])
            waiting = len(set(closings[0].body["treatments"]) & set(self.line)) - len(asked)
            assert asked.total() + waiting <= QUERY_CAPS["scale"]

    def require_no_work_thrown_away(self, takers):
        """Only its own clone gives a job up, or one that was told to take over."""
        for lost in self.of("completion", is_lost=True):
            assert lost.event["author"] in {self.all[lost.body["launch"]].event["author"], *takers}
