"""A study's answers, when records arrive from a clone that had not heard the latest."""

import pytest
from paper_study import Paper, fault, rung
from project import refused

from rltrack.records.record import short
from rltrack.rules.studies.agenda import next_action
from rltrack.rules.studies.contract import TOPICS
from rltrack.rules.studies.finale import (
    final_scores,
    finalist,
    has_query_left,
    next_stage,
    require_query,
)
from rltrack.rules.studies.launch_gates import require_approved, require_same_inputs

GAINS = (1, 1.1, 1.2)
SCALE = rung("scale", 3000) | {"commitment": "sealed"}


def scores(paper, candidate):
    cells = paper.campaign.cells(candidate, rung("replicate"))
    return [cell.scored["score"] if cell.is_scored else None for cell in cells]


def closed(**changes):
    paper = Paper(**changes)
    paper.score(paper.base)
    paper.score(best := paper.ready("best"), GAINS)
    verdict = paper.decide(best)
    paper.add("closing", treatments=[best, paper.base])
    return paper, best, verdict


def test_a_later_validation_does_not_change_the_code_that_ran():
    paper = Paper()
    candidate = paper.ready("a", commit="first")
    paper.validate(candidate, commit="trained")
    paper.score(candidate, GAINS)
    again = paper.validate(candidate, commit="trained")
    paper.validate(candidate, commit="edited since")
    assert paper.campaign.validation(candidate).id == again
    assert scores(paper, candidate) == [*GAINS]


def test_scores_that_come_after_the_metric_has_changed_do_not_count():
    paper = Paper()
    paper.score(paper.base, (1, 1, 1))
    paper.replan(primary_metric__formula="2 * success")
    paper.confirm(*TOPICS)
    paper.approve()
    assert scores(paper, paper.base) == [None] * 3
    with refused("metric_changed"):
        require_approved(paper.campaign)
    paper.score(paper.base, (2, 2))
    require_approved(paper.campaign)
    assert scores(paper, paper.base) == [2, 2, None]


def test_seeds_that_were_trained_on_different_inputs_are_not_mixed():
    paper = Paper()

    def trained():
        return [bool(cell.attempt) for cell in paper.campaign.cells(paper.base, rung("replicate"))]

    ours = paper.complete(paper.launch(paper.base, 11, inputs="ours"))
    paper.complete(paper.launch(paper.base, 29, inputs="theirs"))
    assert trained() == [False, True, False]
    paper.judge(ours, 1)
    assert trained() == [True, False, False]
    with refused("protocol_changed"):
        require_same_inputs(paper.campaign, "theirs")


def test_a_retry_counts_though_its_clones_clock_is_behind():
    paper = Paper()
    first, second = paper.spend(wall_ms=1), paper.spend(wall_ms=1)
    paper.judge(paper.complete(paper.launch(paper.base, 11, spend=second)), 1)
    paper.complete(paper.launch(paper.base, 11, spend=first), fault=fault("training_failed"))
    assert scores(paper, paper.base) == [1, None, None]


def test_a_void_acceptance_gives_no_finalist():
    paper, best, verdict = closed()
    assert finalist(paper.campaign) == best
    paper.withdrawn.add(verdict)
    assert (paper.campaign.treatments, finalist(paper.campaign)) == ([paper.base], paper.base)


def test_the_search_stays_closed_when_both_finalists_are_void():
    paper = Paper()
    first = paper.decide(earlier := paper.ready("earlier"))
    paper.decide(best := paper.ready("best"))
    paper.add("closing", treatments=[best, earlier])
    paper.withdrawn.add(first)
    assert paper.campaign.treatments == [paper.base]


def test_an_answer_that_is_elsewhere_does_not_cost_the_other_finalist_its_look():
    paper, best, _ = closed(baseline__rungs=[rung("replicate"), SCALE])
    ours, theirs = (paper.score(each, steps=3000)[0] for each in (best, paper.base))
    paper.spend(scale_queries=1)
    asked = paper.add("query", launch=ours, banks="scale")
    with refused("query_cap_reached"):
        require_query(paper.campaign, best, "scale")
    assert has_query_left(paper.campaign, paper.base, "scale")
    paper.own_queries.add(asked)
    assert has_query_left(paper.campaign, best, "scale")
    paper.own_queries.clear()
    paper.add("query", launch=theirs, banks="scale")
    assert has_query_left(paper.campaign, best, "scale")


def test_commands_use_ids_when_another_clone_gave_a_study_the_same_name():
    paper = Paper(approve=False)
    paper.confirm(*TOPICS)
    assert next_action(paper.campaign).command == "rltrack study approve s"
    paper.has_namesake = True
    assert next_action(paper.campaign).command == f"rltrack study approve {short(paper.study)}"
    paper.approve()
    assert next_action(paper.campaign).candidate == short(paper.base)


@pytest.mark.parametrize("banks", ["scale", "confirm"])
@pytest.mark.parametrize("is_answered", [False, True])
def test_a_retracted_artifact_wins_nothing_and_buys_no_other_look(banks, is_answered):
    confirm = rung("confirm", 4000) | {"commitment": "sealed"}
    paper, best, _ = closed(baseline__rungs=[rung("replicate"), SCALE, confirm])
    frozen = {"scale": paper.score(best, GAINS, steps=3000)[0]}
    paper.judge(theirs := paper.score(paper.base, steps=3000)[0], 0, "scale")
    paper.add("freeze", launch=theirs, rung="scale")
    if banks == "confirm":
        paper.add("freeze", launch=frozen["scale"], rung="scale")
        paper.judge(frozen["scale"], 1, "scale")
        frozen["confirm"] = paper.score(best, GAINS, steps=4000)[0]
    if is_answered:
        paper.judge(frozen[banks], 1, banks)
    else:
        paper.add("freeze", launch=frozen[banks], rung=banks)
    paper.withdrawn.add(frozen[banks])

    assert next_action(paper.campaign).stop == "artifact_retracted"
    assert next_stage(paper.campaign) is None
    assert finalist(paper.campaign) == (best if banks == "confirm" else None)
    standing = [("scale", best)] * (banks == "confirm") + [("scale", paper.base)]
    assert [score[:2] for score in final_scores(paper.campaign)] == standing
