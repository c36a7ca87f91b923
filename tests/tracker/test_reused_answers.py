"""Listings and status take short cuts, which must never change an answer."""

import pytest
from project import GRID, REWARDS

import rltrack
from rltrack.tracker.results import as_json


def answers(tracker):
    return as_json(
        [
            tracker.status(),
            tracker.invalidate("a"),
            tracker.leaderboard("holdout", env="grid"),
            tracker.runs(count=True),
            tracker.runs(sort="name", retracted=True),
            tracker.runs(where="state!=current", sort="env,name", count=True),
        ]
    )


@pytest.mark.heavy
def test_a_tracker_that_reuses_answers_agrees_with_one_that_does_not(project):
    project.train("a", 0.9)
    project.train("b", 0.5, base="a.pt")
    reusing, tracker, seen = rltrack.open(project.root), project.tracker, []
    reusing.reuse_answers()
    for change in (
        lambda: None,
        lambda: project.write("rewards.py", "changed = True\n"),
        lambda: project.write("rewards.py", REWARDS),
        lambda: tracker.rename("b", "c"),
        lambda: tracker.retract("c", reason="wrong"),
        lambda: project.write("rewards.py", "changed = True\n"),
        lambda: tracker.retire("grid", reason="deliberate"),
    ):
        change()
        seen.append(answers(tracker))
        assert answers(reusing) == answers(reusing) == seen[-1]
    assert len(set(map(repr, seen))) == len(seen) - 1  # Only the undone edit repeats.


def test_a_batch_sees_its_own_writes(project):
    tracker = project.tracker
    tracker.reuse_answers()
    assert tracker.invalidate("grid").invalidated == []
    with tracker.batch():
        tracker.create_run("a", env="grid")
        assert len(tracker.invalidate("grid").invalidated) == 1


def test_counts_of_retired_results_follow_the_store_and_the_checkout(project):
    project.train("a")
    project.write("rewards.py", "changed = True\n")
    project.tracker.retire("grid", reason="deliberate")
    assert project.tracker.status().counts.retired == 2
    project.tracker.record_eval(benchmark="holdout", checkpoint="a.pt", score=1)
    assert project.tracker.status().counts.retired == 3
    project.write("rewards.py", REWARDS)
    project.write("benchmarks/holdout.json", "{}")
    assert project.tracker.status().counts.retired == 0


def test_a_page_of_runs_inherits_marks_from_far_upstream_and_through_a_purge(project):
    project.tracker.register_environment(GRID | {"name": "other", "sources": []})
    project.train("a")
    project.train("b", env="other", base="a.pt")
    project.train("c", env="other", base="b.pt")
    project.write("rewards.py", "changed = True\n")
    assert [(row.name, row.state) for row in project.tracker.runs(limit=1)] == [("c", "stale")]
    project.tracker.purge("b", reason="leak")
    (row,) = project.tracker.runs(limit=1)
    assert row.state == project.tracker.run("c").state != "current"


def test_the_total_counts_all_pages_but_no_hidden_run(project):
    for seed in range(4):
        project.tracker.create_run(f"r{seed}", env="grid", seed=seed)
    project.tracker.retract("r3", reason="wrong")
    asked = [{}, {"retracted": True}, {"where": "seed>0"}, {"sort": "seed"}]
    totals = [project.tracker.runs(limit=1, count=True, **each).total for each in asked]
    assert totals == [3, 4, 2, 3]


def test_a_live_run_takes_its_place_among_the_sorted_ones(project):
    tracker = project.tracker
    tracker.reuse_answers()

    def order(**options):
        return "".join(row.name for row in tracker.runs(count=True, **options))

    project.train("a")
    with tracker.start_run("b", env="grid") as live:
        project.train("c")
        assert order(where="env=grid") == "cba"
        for step, (value, expected) in enumerate([(0, "cab"), (1, "cba"), (2, "bca")]):
            live.log({"return": value}, step=step)
            assert order(sort="-metrics.return") == expected
