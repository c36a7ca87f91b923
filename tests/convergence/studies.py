"""Three clones work on one study, in turns and at once, from its plan to its reveal."""

import json
from pathlib import Path

from hypothesis import strategies as st
from hypothesis.stateful import rule
from study_lab import GO

from convergence import tiny_study
from convergence.clones import Clones, picks, turns
from convergence.study_model import KINDS, StudyModel

CONTRACT, FOLDER = "studies/night.yaml", ".rltrack/studies/night"
ACTS = ("next", "launch", "next", "take_over", "decide", "edit", "revert", "finish", "query")
ACTS += ("propose", "replan", "doubt", "run", "next", "complete")
TERMS_IN_THE_WAY = ("contract_not_approved", "metric_changed", "banks_revealed")
acts = st.tuples(st.sampled_from(ACTS), picks)


class Studies(Clones):
    def prepare(self, first):
        super().prepare(first)
        for path, text in tiny_study.FILES.items():
            first.write(path, text)
        self.sealed = self.folder / "sealed.json"
        self.commitments = first.tracker.seal_banks(self.sealed).commitments
        self.takers = set()

    def begin(self, variant, race):
        """Before the approval, after it, in the middle of the search, or at its end."""
        super().begin(variant, race)
        self.parallel, stage = 1 + variant % 2, variant // 2
        self.mode = "supervised" if variant == 3 else "autonomous"
        self.clones[0].tracker.init_study("night")
        self.plan(0, factor=1)
        for number in (0, 1):
            self.act(0, "propose", number)
        self.follow_the_study(0, (0, 1, 2, 10)[stage])
        for clone in range(3):
            self.clones[clone].sync()
        if race is not None:
            self.take_turns(self.act, [(0, ("next", 0), race, 1, (), None)])

    def plan(self, clone, factor):
        """No checkout keeps the file, so the store alone speaks."""
        settings = {"factor": factor, "parallel": self.parallel, "mode": self.mode}
        terms = tiny_study.contract(self.main, self.commitments, **settings)
        file = self.clones[clone].write(CONTRACT, terms)
        try:
            self.clones[clone].tracker.plan_study("night")
        finally:
            file.unlink()

    @rule(turns=turns(acts, last_moment=7))
    def work_on_the_study(self, turns):
        self.take_turns(self.act, turns)

    def follow_the_study(self, clone, steps):
        for _ in range(steps):
            self.act(clone, "next", 0)

    def act(self, clone, act, pick):
        """Half the picks are of the candidate whose turn it is, which rivals then fight over."""
        status = self.clones[clone].tracker.study_status("night")
        due = [row for row in status.candidates if row.name == status.next.candidate and pick < 5]
        rows = due or status.candidates
        with self.may_refuse(f"study {act}", only=TERMS_IN_THE_WAY if act == "complete" else None):
            getattr(self, f"study_{act}")(clone, rows[pick % len(rows)], pick)

    def study_complete(self, clone, row, pick):
        """Whatever has happened, one clone with everyone's files can reach a stop rule."""
        self.interruption = None
        self.takers.add(self.clones[clone].tracker.repository.author)
        for each in (*range(3), clone):
            self.clones[each].sync()
        self.copy_files(clone, f"{FOLDER}/jobs", f"{FOLDER}/frozen")
        self.study_run(clone, row, pick, take_over=True)

    def study_next(self, clone, row, pick):
        tracker = self.clones[clone].tracker
        step = tracker.study_next("night")
        _, _, verb, *words = step.command.split()
        if step.action in ("freeze", "query"):
            self.copy_files(clone, f"{FOLDER}/jobs", f"{FOLDER}/frozen")
        if verb == "plan":
            self.plan(clone, factor=1)
        elif verb in ("confirm", "approve"):
            tracker.confirm_study("night", "all")
            tracker.approve_study("night", candidate=words[-1] if "--candidate" in words else None)
        elif verb == "launch":
            tracker.launch_candidate(words[0], **GO, yes=True)
        elif verb in ("validate", "decide"):
            getattr(tracker, f"{verb}_candidate")(step.candidate)
        elif verb in ("propose", "finish"):
            tracker.finish_study("night")
        elif verb == "freeze":
            tracker.freeze_artifact("night", yes=True)
        elif verb == "query":
            tracker.query_banks(step.candidate, banks=step.rung, sealed=self.sealed, yes=True)
        else:
            tracker.reveal_banks("night", sealed=self.sealed)

    def study_run(self, clone, row, pick, take_over=False):
        options = {"sealed": self.sealed, "take_over": take_over, "wait": 0, "yes": True}
        self.clones[clone].tracker.run_study("night", **GO, **options)

    def study_launch(self, clone, row, pick):
        self.clones[clone].tracker.launch_candidate(row.id, **GO, yes=True)

    def study_take_over(self, clone, row, pick):
        self.takers.add(self.clones[clone].tracker.repository.author)
        self.clones[clone].tracker.launch_candidate(row.id, **GO, yes=True, take_over=True)

    def study_decide(self, clone, row, pick):
        self.clones[clone].tracker.decide_candidate(row.id)

    def study_revert(self, clone, row, pick):
        self.clones[clone].tracker.revert_candidate(row.id)

    def study_finish(self, clone, row, pick):
        self.clones[clone].tracker.finish_study("night")

    def study_query(self, clone, row, pick):
        self.copy_files(clone, f"{FOLDER}/frozen")
        banks = "scale" if pick < 6 else "confirm"
        self.clones[clone].tracker.query_banks(row.id, banks=banks, sealed=self.sealed, yes=True)

    def study_propose(self, clone, row, pick):
        """Two clones often choose one name."""
        name, tracker = f"c{pick % 4}", self.clones[clone].tracker
        said = {"hypothesis": "It helps.", "risks": "None.", "decision_rule": "The ladder."}
        made = tracker.propose_candidate(f"night/{name}", kind="algorithm", **said)
        Path(made.worktree, f"gains/{name}").write_text(f"{(3, -2, 5)[pick % 3]}\n")
        tracker.validate_candidate(made.id)

    def study_edit(self, clone, row, pick):
        name = row.name.removeprefix("night/")
        if (file := self.clones[clone].root / FOLDER / f"candidates/{name}/gains/{name}").exists():
            file.write_text(f"{pick - 4}\n")
        self.clones[clone].tracker.validate_candidate(row.id)

    def study_replan(self, clone, row, pick):
        self.plan(clone, factor=2 - pick % 2)
        self.study_next(clone, row, pick)

    def study_doubt(self, clone, row, pick):
        tracker = self.clones[clone].tracker
        for run in row.runs[:1]:
            if tracker.run(run).state == "retracted":
                tracker.reinstate(run)
            else:
                tracker.retract(run, reason="Wrong.")

    def study_model(self, clone):
        return StudyModel(self.records(clone, *KINDS), self.witnessed("trained"))

    def check(self, clone):
        super().check(clone)
        if not self.records(clone, "study"):
            return
        model = self.study_model(clone)
        model.require_within_budget(self.parallel)
        model.require_one_history()
        model.require_agreement(self.clones[clone].tracker.study_status("night"))
        model.require_no_work_thrown_away(self.takers)

    def answers(self, clone):
        folder = self.folder / f"report of {clone.root.name}"
        files = clone.tracker.report_study("night", out=folder).files
        report = {path: (folder / path).read_text() for path in files}
        status, model = clone.tracker.study_status("night"), self.study_model(0)
        answers = [j for j in model.of("judgment") if j.body["banks"] != "development"]
        if len(answers) < len(model.of("query")):  # Only the clone that lost one may ask again.
            status.next = report["report.md"] = None
        return super().answers(clone) | {"study": status, "report": report}

    def converge(self):
        super().converge()
        model, sealed = self.study_model(0), json.loads(self.sealed.read_text())
        assert len(model.trained) <= len(model.launches)
        firsts = {name: each["seeds"][0] for name, each in sealed.items()} | {"public": 201}
        judged = self.witnessed("judged")
        model.require_capped_looks(
            {
                banks: {(digest, judge) for _, seed, digest, judge in judged if int(seed) == first}
                for banks, first in firsts.items()
            }
        )
