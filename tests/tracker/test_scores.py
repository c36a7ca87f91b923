import hashlib

import pytest
from project import HOLDOUT, refused, sha

from rltrack.records.record import short


def score(project, checkpoint, value, benchmark="holdout", **options):
    return project.tracker.record_eval(
        benchmark=benchmark, checkpoint=checkpoint, score=value, **options
    )


@pytest.mark.parametrize("value", ["nan", "inf", "1e999"])
def test_a_score_must_be_finite(project, value):
    options = ("--benchmark", "holdout", "--checkpoint", sha(1), "--score", value)
    assert (
        project.error("eval", "record", *options, status=2)["code"] == "invalid_eval_result_score"
    )


def test_a_score_must_be_a_number_within_bounds(project):
    for value in (True, 91):
        with refused("invalid_eval_result_score"):
            score(project, sha(1), value, HOLDOUT | {"name": "bounded", "bounds": [0, 1]})
    assert [each.name for each in project.tracker.benchmarks()] == ["holdout"]


def test_a_checkpoint_is_its_content(project):
    project.tracker.create_run("a", env="grid")
    project.write("model/weights.bin", "w")
    project.write("model/sub/config.json", "c")
    digests = [hashlib.sha256(text).hexdigest() for text in (b"c", b"w")]
    listing = f"{digests[0]}  sub/config.json\n{digests[1]}  weights.bin\n"

    saved = project.tracker.save_checkpoint("a", "model")

    assert (saved.sha256, saved.evidence) == (
        hashlib.sha256(listing.encode()).hexdigest(),
        "measured",
    )
    assert project.tracker.save_checkpoint("a", "model").created is False
    reported = project.tracker.save_checkpoint("a", f"sha256:{saved.sha256.upper()}")
    assert (reported.id, reported.evidence) == (saved.id, "reported")
    with refused("invalid_checkpoint"):
        project.tracker.save_checkpoint("a", "sha256:abc")


def test_a_missing_file_is_never_taken_for_another_runs_checkpoint(project):
    project.train("a")
    (project.root / "a.pt").unlink()
    project.tracker.create_run("b", env="grid")
    with refused("file_read_failed"):
        project.tracker.save_checkpoint("b", "a.pt")


def test_overwritten_weights_need_their_run_named(project):
    run = project.train("a")
    project.write("a.pt", "trained further")
    with refused("checkpoint_was_mutated"):
        score(project, "a.pt", 0.9)
    result = score(project, "a.pt", 0.9, run="a")
    assert project.tracker.why(result.checkpoint).upstream[0].id == run.id


def test_a_score_cannot_be_filed_under_the_wrong_run(project):
    project.train("a")
    project.train("b")
    with refused("checkpoint_run_mismatch"):
        score(project, "a.pt", 0.9, run="b")


def test_a_board_ranks_means_shares_ties_and_sets_stale_rows_apart(project):
    project.train("old", 1.0)
    project.write("rewards.py", "changed = True\n")
    for name, value in {"lucky": 0.9, "steady": 0.8, "poor": 0.1}.items():
        project.train(name, value)
    score(project, "lucky.pt", 0.7)

    board = project.tracker.leaderboard("holdout")

    rows = sorted((row.rank, row.attempts, row.score, row.passed) for row in board.rows)
    assert rows == [(1, 1, 0.8, True), (1, 2, 0.8, True), (3, 1, 0.1, False)]
    assert [(row.rank, row.score, row.stale) for row in board.unranked] == [(None, 1.0, True)]


def test_a_board_follows_the_benchmarks_direction(project):
    project.tracker.register_benchmark(HOLDOUT | {"name": "regret", "direction": "Minimise"})
    assert project.tracker.leaderboard("regret").rows == []
    for number in (2, 1):
        score(project, sha(number), number, "regret")
    assert [row.score for row in project.tracker.leaderboard("regret").rows] == [1, 2]


def test_a_leaderboard_tells_apart_the_weights_that_one_file_has_held(project):
    scored = []
    for value in (0.1, 0.2):
        project.write("model.pt", str(value))
        scored.append(score(project, "model.pt", value).checkpoint)

    board = project.text("leaderboard", "holdout")

    assert all(f"model.pt ({short(each)})" in board for each in scored)
    assert "Nothing that trained on" in project.text("leaderboard", "holdout", "--env", "grid")


def test_a_leaderboard_names_the_other_versions_that_have_results(project):
    old = score(project, sha(1), 0.5).benchmark
    project.tracker.register_benchmark(HOLDOUT | {"version": "unscored"})
    project.write("benchmarks/holdout.json", HOLDOUT | {"task_suite": ["maze-7"]})
    new = score(project, sha(2), 0.1, "benchmarks/holdout.json").benchmark

    assert project.tracker.leaderboard(new).other_versions == [old]
    assert short(old) in project.text("leaderboard", new)
