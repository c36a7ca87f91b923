"""The ledge repository with a study in it."""

import json
import shutil
import sys
from pathlib import Path

from project import Project

from rltrack.records.documents import parse_document
from rltrack.records.edges import about
from rltrack.records.models.studies import Completion, Judgment, Launch
from rltrack.rules.studies.contract import protocol_digest
from rltrack.tracker.studies.loading import load_study

LEDGE = Path(__file__).parents[1] / "fixtures" / "ledge"
GO = {"execute": True, "confirm": "RUN_CANDIDATE"}
EXECUTE = ("--execute", "--confirm", "RUN_CANDIDATE")
SEEDS = (11, 29, 47)
REPLICATE = {"name": "replicate", "steps": 2000, "seeds": [*SEEDS], "worlds": 20, "timeout": 120}
KINDS = {"forgetful": "algorithm", "lenient": "algorithm"}


def terms(**changes):
    """The fixture's contract. A change is named by its path, as `budget__iterations`."""
    found = parse_document((LEDGE / "studies/night.yaml").read_bytes(), "night.yaml")
    for path, value in changes.items():
        *outer, key = path.split("__")
        section = found
        for each in outer:
            section = section[each]
        section[key] = value
    return found


class Lab(Project):
    @classmethod
    def start(cls, root, *, approve=True, files=None, **changes):
        """Its ladder is one rung, unless the changes say otherwise."""
        lab = cls(root)
        if not lab.root.exists():
            lab.root.mkdir()
            lab.git("init", "-q", "-b", "main")
            lab.tracker.init()
        shutil.copytree(LEDGE, lab.root, dirs_exist_ok=True)
        for path, text in (files or {}).items():
            lab.write(path, text)
        lab.commit()
        lab.changes = {"baseline__rungs": [REPLICATE]}
        lab.edit(**changes)
        lab.tracker.init_study("night")
        if approve:
            lab.approve()
        return lab

    def edit(self, **changes):
        self.changes |= changes
        self.write("studies/night.yaml", json.dumps(terms(**self.changes)))

    def approve(self, **changes):
        self.edit(**changes)
        self.tracker.plan_study()
        self.tracker.confirm_study("night", "all")
        return self.tracker.approve_study("night")

    def propose(self, name, kind=None, edits=None, **options):
        """With the fixture's patch of that name, or else with replacements in files."""
        patch = LEDGE / "candidates" / f"{name}.patch"
        proposed = self.tracker.propose_candidate(
            name,
            kind=kind or KINDS.get(name, "reward_parameters"),
            patch=patch if patch.exists() else None,
            **{"hypothesis": "It helps.", "risks": "None.", "decision_rule": "Ladder."} | options,
        )
        for path, (old, new) in (edits or {}).items():
            file = Path(proposed.worktree, path)
            text = file.read_text() if file.exists() else ""
            assert old in text
            file.write_text(text.replace(old, new, 1))
        return Path(proposed.worktree)

    def ready(self, name):
        """A validated candidate that can be built on any other."""
        self.propose(name, "algorithm", {"train.py": ("import os", f"import os\n# {name}")})
        return self.tracker.validate_candidate(name)

    @property
    def campaign(self):
        return self.tracker.read(lambda view: load_study(view, "night"))

    def evidence(self, name, scores=(0.5, 0.5, 0.5), *, falls=0.0, fault=None, steps=1984):
        """Stands in for training and judging, where only the rules are under test."""
        campaign = self.campaign
        candidate = next(i for i in campaign.candidates if campaign.called(i) == f"night/{name}")
        edges, made = [about(campaign.study.id)], []

        def add(view, model, **fields):
            return view.add(model.checked(dict.fromkeys(model.model_fields) | fields), edges).id

        def operation(view):
            for seed, score in zip(SEEDS, scores, strict=False):
                launch = add(
                    view,
                    Launch,
                    candidate=candidate,
                    contract=campaign.contract.id,
                    spend=f"spend-{0:064}",
                    protocol=protocol_digest(campaign.body),
                    rung="replicate",
                    commit=campaign.commit(candidate),
                    seed=seed,
                    requested_steps=2000,
                    effective_steps=1984,
                    run_name=name,
                    arguments=[sys.executable],
                    outputs=[],
                )
                if score is None:
                    continue  # Left in flight.
                broke = fault and {"code": fault, "message": "it broke"}
                add(view, Completion, launch=launch, is_lost=False, steps=steps, fault=broke)
                if not fault:
                    judged = {"score": score, "bank_scores": [score] * 3, "artifact": f"{seed:064}"}
                    judged |= {"metrics": {"success": score, "falls": falls}, "worlds": 20}
                    judged |= {"banks": "development", "judge_commit": campaign.body["commit"]}
                    made.append(add(view, Judgment, launch=launch, **judged))

        self.tracker.write(operation)
        return made

    def decided(self, name, *scores, **options):
        self.ready(name)
        self.evidence(name, *scores, **options)
        return self.tracker.decide_candidate(name)

    def row(self, name):
        return next(row for row in self.tracker.candidates() if row.name == f"night/{name}")

    def refusal(self, name, *flags):
        """Of a launch, having checked that it wrote nothing."""
        return self.error("candidate", "launch", name, *(flags or EXECUTE), status=4)
