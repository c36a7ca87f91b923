"""A study whose records are made by hand, for rules that need no store."""

import json
from functools import cache

from study_lab import terms

from rltrack.records.edges import Edge
from rltrack.records.models.contracts import Terms
from rltrack.records.record import Record
from rltrack.rules.budget import replay_budget
from rltrack.rules.studies.campaign import Campaign
from rltrack.rules.studies.contract import (
    TOPICS,
    limits_of,
    protocol_digest,
    scope_digest,
    topic_digest,
)

SEEDS = [11, 29, 47]
PLAIN = {"new_reward_terms": 0, "new_parameters": 0, "lines_added": 1, "lines_removed": 1}


def rung(name, steps=2000, seeds=SEEDS):
    return {"name": name, "steps": steps, "seeds": seeds, "worlds": 20, "timeout": 120}


@cache
def _fixture():
    return json.dumps(Terms.checked(terms()).model_dump())


def contract(**changes):
    """The fixture's, with one rung. A change is named by its path, as `budget__iterations`."""
    found = json.loads(_fixture())
    for path, value in ({"baseline__rungs": [rung("replicate")]} | changes).items():
        *outer, key = path.split("__")
        section = found
        for each in outer:
            section = section[each]
        section[key] = value
    return {"terms": found, "commit": "start", "document": "as planned"}


def fault(code):
    return {"code": code, "message": f"it met {code}"}


class Paper:
    """It starts approved, with the candidate `base` as its baseline. Methods return ids."""

    def __init__(self, *, approve=True, **changes):
        self.records, self.withdrawn, self.own_queries, self.chain = [], set(), set(), []
        self.document, self.unsigned, self.ids = None, set(), {}
        self.has_namesake = False
        self.study = self.add("study", name="s", path="s.yaml")
        self.contract = self.add("contract", **contract(**changes))
        self.base = self.propose("base", "baseline")
        if approve:
            self.confirm(*TOPICS)
            self.approve()

    def add(self, kind, follows=None, cites=None, **body):
        own = f"{kind}-{len(self.records):012x}{0:052}"
        ends = {"follows": follows, "cites": cites}
        edges = tuple(Edge(role, source, own) for role, source in ends.items() if source)
        self.records.append(Record(own, kind, {"number": len(self.records)} | body, edges, {}))
        return own

    def get(self, record_id):
        return next(record for record in self.records if record.id == record_id)

    @property
    def body(self):
        return self.get(self.contract).body

    @property
    def campaign(self):
        chain = list(map(self.get, self.chain))
        budgets = [
            replay_budget(g, chain[1:], lambda r: r.id not in self.unsigned) for g in chain[:1]
        ]
        known = (self.withdrawn, self.document, self.own_queries)
        return Campaign(
            self.get(self.study), self.records, budgets, *known, has_namesake=self.has_namesake
        )

    def replan(self, **changes):
        self.contract = self.add("contract", follows=self.contract, **contract(**changes))

    def confirm(self, *topics):
        return [
            self.add("confirmation", topic=t, digest=topic_digest(self.body, t)) for t in topics
        ]

    def extend(self, kind, **fields):
        self.chain.append(self.add(kind, follows=self.chain[-1] if self.chain else None, **fields))
        return self.chain[-1]

    def approve(self, cites=None):
        kind, limits = "amendment" if self.chain else "approval", limits_of(self.body["terms"])
        fields = {"name": "s", "limits": limits, "home": None, "excused": []}
        return self.extend(kind, cites=cites or self.contract, **fields)

    def spend(self, **amounts):
        return self.extend("spend", amounts=amounts)

    def propose(self, name, kind="algorithm"):
        return self.add("candidate", name=name, intervention=kind, commit=None)

    def validate(self, candidate, **changes):
        campaign = self.campaign
        body = {"fault": None, "scope": scope_digest(self.body), "commit": f"of {candidate}"}
        body |= {"base": campaign.commit(campaign.incumbent), "complexity": PLAIN}
        return self.add("validation", candidate=candidate, **body | changes)

    def ready(self, name, kind="algorithm", **changes):
        self.validate(candidate := self.propose(name, kind), **changes)
        return candidate

    def launch(self, candidate, seed, steps=2000, **changes):
        body = {"protocol": protocol_digest(self.body), "commit": self.campaign.commit(candidate)}
        body |= {"seed": seed, "requested_steps": steps, "contract": self.contract, "spend": None}
        return self.add("study_launch", candidate=candidate, **body | changes)

    def complete(self, launch, **changes):
        body = {"fault": None, "is_lost": False, "steps": 1984, "training_reward": 1.0}
        self.add("completion", launch=launch, **body | changes)
        return launch

    def judge(self, launch, score, banks="development", **changes):
        body = {"score": score, "bank_scores": [score] * 3, "metrics": {"falls": 0}, "fault": None}
        body |= {"banks": banks, "worlds": 20, "artifact": launch}
        return self.add("judgment", launch=launch, **body | changes)

    def score(self, candidate, scores=(0, 0, 0), steps=2000):
        """The launches."""
        launches = [self.complete(self.launch(candidate, s, steps)) for s in SEEDS[: len(scores)]]
        for launch, score in zip(launches, scores, strict=True):
            self.judge(launch, score)
        return launches

    def decide(self, candidate, verdict="accepted", cause="gain", **changes):
        body = {"incumbent": self.campaign.incumbent, "evidence": []} | changes
        return self.add("verdict", candidate=candidate, verdict=verdict, cause=cause, **body)
