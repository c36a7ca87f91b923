"""Two clones that work on one study or loop at once."""

from functools import partial

import pytest
from convergence.loops import SPEC, Loops
from convergence.studies import Studies
from project import refused
from study_lab import GO

pytestmark = pytest.mark.heavy


@pytest.fixture
def study():
    with (machine := Studies()).stack:
        yield machine


@pytest.fixture
def loop():
    with (machine := Loops()).stack:
        machine.start(is_signed=False, variant=0)
        yield machine


def launch(study, clone, **options):
    return study.clones[clone].tracker.launch_candidate("baseline", **GO, yes=True, **options)


def test_another_clones_unjudged_jobs_are_trained_again_only_when_asked(study):
    study.start(is_signed=False, variant=2)
    study.kill(partial(launch, study, 0), 3)  # Just after its first seed has ended.
    with refused("launch_in_flight"):
        launch(study, 1)
    assert (len(study.witnessed("trained")), len(study.witnessed("judged"))) == (2, 1)
    assert len(study.study_model(1).of("completion", is_lost=True)) == 0
    assert launch(study, 1, take_over=True).status == "completed"
    assert launch(study, 2).rungs == []  # It has not synced, yet the scores reach it.
    assert len(study.witnessed("trained")) == 3


def test_a_clone_that_missed_the_approval_cannot_revert_a_finalist(study):
    study.start(is_signed=False, variant=0)
    study.follow_the_study(0, 3)
    study.act(0, "revert", 5)
    study.follow_the_study(0, 2)
    with refused("study_closed"):
        study.clones[1].tracker.revert_candidate("c0")
    study.switch(0, True)
    plan = study.clones[0].tracker.refresh()
    assert (plan.rows, len(plan.manual)) == ([], 4)  # Nor does a refresh get round its budget.


def test_two_clones_can_neither_start_one_loop_twice_nor_fork_it(loop):
    first, second, third = (clone.tracker for clone in loop.clones)
    assert first.run_loop(SPEC, name="climb").reason == "candidate_rejected"
    with refused("name_taken"):
        second.run_loop(SPEC, name="climb")
    third.sync()
    assert first.resume_loop("climb", retry=True).promotions == 2
    with refused("loop_held"):
        third.resume_loop("climb", retry=True, yes=True)
    third.sync()
    assert third.loop_status("climb") == first.loop_status("climb")


def test_a_controller_that_is_overtaken_during_a_job_does_not_carry_on(loop):
    first, second, _ = (clone.tracker for clone in loop.clones)

    def take_over():
        second.sync()
        loop.kill(partial(second.resume_loop, "climb", take_over=True, yes=True), 3)

    with refused("loop_held"):
        loop.overlap(partial(first.run_loop, SPEC, name="climb"), 3, take_over)
    steps = [each.body["status"] for each in loop.records(0, "loop_step")]
    assert steps == ["started", "crashed", "started"]
