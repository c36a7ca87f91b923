"""A study's contract, its line of incumbents and its evidence, from records alone."""

import math

import pytest
from paper_study import Paper, contract, fault, rung
from project import refused

from rltrack.rules.studies import contract as sections
from rltrack.rules.studies.contract import TOPICS, score_of

REPLICATE = rung("replicate")


def standing(paper):
    return paper.campaign.status, paper.campaign.missing


def test_a_study_is_approved_once_it_is_planned_confirmed_and_granted():
    paper = Paper(approve=False)
    assert standing(paper) == ("ready_for_user_confirmation", [*TOPICS, "approval"])
    first, *_ = paper.confirm(*TOPICS)
    paper.approve()
    paper.document = "as planned"
    assert standing(paper) == ("approved_for_launch", [])
    paper.withdrawn.add(first)
    assert paper.campaign.missing == ["task"]


def test_an_edited_forked_or_unwritten_contract_is_a_blocked_draft():
    edited, forked = Paper(), Paper()
    edited.document = "edited"
    assert standing(edited) == ("draft_blocked", ["plan", "approval"])
    forked.add("contract", **contract())
    assert standing(forked) == ("draft_blocked", ["plan", *TOPICS, "approval"])
    assert forked.campaign.commit(forked.base) is None
    blank = Paper(approve=False, task=None)
    blank.confirm(*TOPICS)
    assert standing(blank) == ("draft_blocked", ["task", "approval"])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda paper: paper.extend("revocation"),
        lambda paper: paper.withdrawn.add(paper.study),
        lambda paper: paper.withdrawn.add(paper.chain[0]),
        lambda paper: paper.withdrawn.add(paper.chain[1]),
        lambda paper: paper.unsigned.add(paper.chain[0]),
        lambda paper: paper.unsigned.add(paper.chain[1]),
        lambda paper: paper.replan(),
    ],
)
def test_only_a_sound_approval_of_the_latest_contract_counts(spoil):
    paper = Paper()
    paper.replan()
    paper.approve()
    assert paper.campaign.missing == []
    spoil(paper)
    assert paper.campaign.missing == ["approval"]


def test_a_spend_approves_nothing_and_two_budgets_are_none():
    paper = Paper()
    paper.replan()
    paper.extend("spend", cites=paper.contract, amounts={})
    assert paper.campaign.missing == ["approval"]
    (campaign := Paper().campaign).budgets *= 2
    assert campaign.budget is None


@pytest.mark.parametrize(
    ("change", "moved"),
    [
        ({"primary_metric__target": 1}, ""),
        ({"primary_metric__min_gain": 1}, "metric"),
        ({"baseline__rungs": [REPLICATE | {"timeout": 1}], "baseline__judge__timeout": 1}, ""),
        ({"baseline__rungs": [rung("replicate", 1)]}, "protocol scope"),
        ({"scope__forbidden": ["a"]}, "scope"),
        ({"hardware": None}, "protocol scope"),
        ({"primary_metric": None}, "metric"),
    ],
)
def test_each_digest_covers_what_makes_scores_comparable(change, moved):
    digests = {n: getattr(sections, f"{n}_digest") for n in ("metric", "protocol", "scope")}
    assert [
        n for n, of in digests.items() if of(contract(**change)) != of(contract())
    ] == moved.split()


def test_a_contract_gives_its_budget_in_whole_units():
    terms = contract(budget__gpu_hours=1, baseline__rungs=[rung("scale"), rung("confirm")])["terms"]
    compute = {"iterations": 8, "wall_ms": 7_200_000, "gpu_ms": 3_600_000}
    looks = {"scale_queries": 2, "confirm_queries": 1, "public_queries": 1}
    assert sections.limits_of(terms) == compute | looks
    private = sections.limits_of(contract(baseline__public_banks=[])["terms"])
    assert [private[each] for each in looks] == [0, 0, 0]
    assert sections.compute_of(terms, 2.0005) == {"wall_ms": 2001, "gpu_ms": 0}
    assert sections.compute_of(contract(hardware__train_gpus=[0])["terms"], 2)["gpu_ms"] == 2000


def test_a_formula_is_checked_before_any_score_and_may_divide_by_zero():
    assert score_of("-a / 4 + a * 0", {"a": 2}) == -0.5 and math.isnan(score_of("1 / a", {"a": 0}))
    with refused("invalid_formula"):
        sections.require_formula("a + b", ["a"])


def test_a_study_without_its_baseline_is_unreadable():
    paper = Paper()
    paper.records.remove(paper.get(paper.base))
    with refused("provenance_unreadable"):
        paper.campaign.commit("any")


def test_namesakes_are_told_apart_by_id():
    paper = Paper()
    twin, _ = paper.propose("twin"), paper.propose("twin")
    assert list(map(paper.campaign.reference, (paper.base, twin))) == ["base", twin[:-52]]


def test_the_line_holds_each_accepted_candidate_that_beat_the_one_before_and_stands():
    paper = Paper()
    a, b, rejected, overtaken = map(paper.ready, "abcd")
    paper.decide(rejected, "rejected")
    paper.decide(a, evidence=["score"])
    paper.decide(overtaken, incumbent=paper.base)
    paper.decide("unknown")
    second = paper.decide(b)
    paper.decide(b, "rejected")
    assert (paper.campaign.line, paper.campaign.incumbent) == ([paper.base, a, b], b)
    assert paper.campaign.decision(b).id == second
    paper.withdrawn = {second}
    assert paper.campaign.line == [paper.base, a]
    paper.withdrawn = {"score"}
    assert paper.campaign.line == [paper.base, overtaken]
    paper.add("reversion", candidate=overtaken)
    assert paper.campaign.line == [paper.base]


def test_a_validation_holds_for_its_scope_and_until_launch_for_its_incumbent():
    paper = Paper()
    waiting, launched, winner = map(paper.ready, "abc")
    others = paper.propose("d"), paper.ready("e", fault=fault("x")), paper.ready("f", scope="old")
    paper.launch(launched, 11)
    assert paper.campaign.is_validated(waiting) and not any(
        map(paper.campaign.is_validated, others)
    )
    paper.decide(winner)
    assert [paper.campaign.is_validated(each) for each in (waiting, launched)] == [False, True]
    paper.validate(waiting, commit="rebased")
    assert paper.campaign.is_validated(waiting) and paper.campaign.commit(waiting) == "rebased"
    paper.add("contract", **contract())
    assert not paper.campaign.is_validated(launched)


def test_only_a_completed_run_of_the_same_code_steps_and_protocol_is_evidence():
    paper = Paper()
    for changes in ({"steps": 1}, {"commit": "other"}, {"protocol": "other"}):
        paper.complete(paper.launch(paper.base, 11, **changes))
    paper.withdrawn.add(paper.complete(paper.launch(paper.base, 11)))
    paper.complete(paper.complete(paper.launch(paper.base, 11)), is_lost=True)
    paper.add("trial", launch=(flying := paper.launch(paper.base, 11)), run="its run")
    paper.complete(paper.complete(sound := paper.launch(paper.base, 29)), fault=fault("second"))
    paper.add("study_launch", candidate="unknown", spend=None)
    cells = paper.campaign.cells(paper.base, REPLICATE)
    assert [cell.attempt and cell.attempt.launch.id for cell in cells] == [None, sound, None]
    assert not any(cell.fault or cell.is_scored for cell in cells)
    (attempt,) = paper.campaign.in_flight
    assert (attempt.launch.id, attempt.run, attempt.ended["steps"]) == (flying, "its run", None)


def test_the_first_score_stands_so_that_asking_again_cannot_improve_it():
    paper = Paper()
    launch = paper.complete(paper.launch(paper.base, 11))

    def cell():
        return paper.campaign.cells(paper.base, REPLICATE)[0]

    for changes in ({"score": None}, {"metrics": None}, {"fault": fault("last")}):
        paper.judge(launch, **{"score": 9} | changes)
    assert (cell().fault["code"], cell().is_scored) == ("last", False)
    assert paper.campaign.scored_under is None
    paper.judge(launch, 9, worlds=1)
    paper.judge(launch, 9, "scale")
    for score in (1, 2):
        paper.judge(launch, score)
    assert (cell().is_scored, cell().scored["score"]) == (True, 1)
    assert paper.campaign.scored_under == paper.body
    assert not paper.campaign.is_scored(paper.base, REPLICATE)
    paper.judge(paper.complete(paper.launch(paper.base, 11), fault=fault("crash")), 3)
    assert (cell().fault["code"], cell().is_scored) == ("crash", False)
