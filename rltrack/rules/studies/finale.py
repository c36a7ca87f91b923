"""After the search: freezing artifacts, capped looks at hidden banks, and the public check."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rltrack.records.record import Record
from rltrack.records.refusals import Refusal
from rltrack.rules.studies.campaign import Campaign, Cell, has_score
from rltrack.rules.studies.contract import QUERY_CAPS, Body, queries, sign_of
from rltrack.rules.studies.ladder import compare

FREE_RETRIES = 2  # Of one artifact, each after a failure of the judge that we saw ourselves.


class Stage(NamedTuple):
    """`action` is launch, freeze or query. A query's `banks` may be public."""

    action: str
    candidate: str
    rung: Body
    banks: str


def answer(campaign: Campaign, candidate: str, banks: str) -> Record | None:
    found = (attempt.judgment(banks) for attempt in campaign.attempts_of(candidate))
    return next((each for each in found if each and has_score(each)), None)


def _has_void_artifact(campaign: Campaign, candidate: str, banks: str) -> bool:
    """No other may take its place, or a retraction would buy another look."""
    freeze, scored = campaign.frozen(candidate, banks), answer(campaign, candidate, banks)
    found = (each for each in (freeze, scored) if each)
    return any(each.body["launch"] in campaign.withdrawn for each in found)


def void_finalist(campaign: Campaign, *banks: str) -> str | None:
    """One whose artifact for any of those banks rests on a retracted record."""
    pairs = ((each, sort) for each in campaign.treatments for sort in banks)
    return next((each for each, sort in pairs if _has_void_artifact(campaign, each, sort)), None)


def final_scores(campaign: Campaign) -> Iterator[tuple[str, str, Record]]:
    """The banks, the finalist and the judgment of each answer that stands."""
    for banks in QUERY_CAPS:
        for each in campaign.treatments:
            found = answer(campaign, each, banks)
            if found and not _has_void_artifact(campaign, each, banks):
                yield banks, each, found


def finalist(campaign: Campaign) -> str | None:
    """The best treatment must win again at scale, on both sorts of bank, or the simpler stays."""
    if not (treatments := campaign.treatments) or void_finalist(campaign, "scale"):
        return None
    best, other = treatments[0], treatments[-1]
    if not (rung := campaign.rung("scale")):
        return best
    ours, theirs = answer(campaign, best, "scale"), answer(campaign, other, "scale")
    if not (ours and theirs and all(campaign.is_scored(each, rung) for each in treatments)):
        return None
    sign = sign_of(campaign.terms)
    is_ahead = sign * (ours.body["score"] - theirs.body["score"]) >= 0
    wins = best != other and compare(campaign, best, other, rung).verdict == "accepted"
    return best if wins and is_ahead else other


def last_rung(campaign: Campaign) -> Body:
    rung: Body = campaign.terms["baseline"]["rungs"][-1]
    return rung


def next_stage(campaign: Campaign) -> Stage | None:
    if void_finalist(campaign, *QUERY_CAPS):
        return None
    for banks in QUERY_CAPS:
        rung = last_rung(campaign) if banks == "public" else campaign.rung(banks)
        if not rung or (banks == "public" and not campaign.terms["baseline"]["public_banks"]):
            continue
        entrants = campaign.treatments if banks == "scale" else [str(finalist(campaign))]
        for each in entrants:
            if not campaign.is_scored(each, rung):
                return Stage("launch", each, rung, banks)
        for each in entrants:
            if not campaign.frozen(each, rung["name"]):
                return Stage("freeze", each, rung, banks)
        for each in entrants:
            if not answer(campaign, each, banks):
                return Stage("query", each, rung, banks)
    return None


def pick_artifact(campaign: Campaign, candidate: str, rung: Body) -> Cell:
    """By the contract's rule, on development evidence alone. Of two medians, the worse."""
    sign = sign_of(campaign.terms)
    cells = sorted(
        campaign.cells(candidate, rung), key=lambda c: (sign * c.scored["score"], c.seed)
    )
    return cells[-1 if campaign.terms["baseline"]["freeze"] == "best" else (len(cells) - 1) // 2]


def _asked(campaign: Campaign, candidate: str, banks: str) -> list[str]:
    ours = {attempt.launch.id for attempt in campaign.attempts_of(candidate)}
    made = (each for each in campaign.of("query") if each.body["banks"] == banks)
    return [each.id for each in made if each.body["launch"] in ours]


def query_cost(campaign: Campaign, candidate: str, banks: str) -> int:
    """A cap counts artifacts, so it is free to repeat a look that gave no score.

    Only the clone that asked can tell a lost answer from one that it has not shared yet.
    """
    asked, ours = _asked(campaign, candidate, banks), campaign.attempts_of(candidate)
    failed = sum(j.body["banks"] == banks for attempt in ours for j in attempt.judgments)
    if not asked or failed > FREE_RETRIES or answer(campaign, candidate, banks):
        return 1
    return 0 if failed == len(asked) or all(each in campaign.own_queries for each in asked) else 1


def has_query_left(campaign: Campaign, candidate: str, banks: str) -> bool:
    """Paying again for a missing answer may not take the other finalist's only look."""
    left = campaign.budget.left(queries(banks)) if campaign.budget else 0
    is_repeat = _asked(campaign, candidate, banks) and not answer(campaign, candidate, banks)
    if is_repeat and banks == "scale":
        left -= sum(not _asked(campaign, each, banks) for each in campaign.treatments)
    return query_cost(campaign, candidate, banks) <= max(left, 0)


def require_query(campaign: Campaign, candidate: str, banks: str) -> Stage:
    if not has_query_left(campaign, candidate, banks):
        cap = campaign.budget.limits.get(queries(banks), 0) if campaign.budget else 0
        raise Refusal(
            "query_cap_reached",
            f"{campaign.name} may ask its {banks} banks {cap} time(s), and none is left for"
            f" {campaign.called(candidate)}",
            "Stop here: more looks would make these banks a development set. If another clone"
            " has the answer, sync there and here.",
            {"banks": banks, "cap": cap},
        )
    if answer(campaign, candidate, banks):
        raise Refusal(
            "already_queried",
            f"{campaign.called(candidate)} has its score on the {banks} banks",
            f"See it with `rltrack study status {campaign.handle}`.",
        )
    stage = next_stage(campaign) if campaign.treatments else None
    is_open = stage and (stage.action, stage.banks) == ("query", banks)
    entrants = campaign.treatments if banks == "scale" else [finalist(campaign)]
    if not (stage and is_open and candidate in entrants):
        raise Refusal(
            "artifact_not_frozen",
            f"the {banks} banks take only a finalist's frozen artifact, after all earlier choices",
            f"See what comes first with `rltrack study next {campaign.handle}`.",
        )
    return stage._replace(candidate=candidate)
