import sys

import pytest
from project import HOLDOUT

pytestmark = pytest.mark.heavy
EXEC = ("eval", "exec", "--benchmark", "holdout", "--checkpoint", "a.pt")
SECONDS = 'echo \'{"seconds": 12}\' > "$RLTRACK_METRICS"'
TWO = 'printf \'{"score": 1}\\n{"score": 0.5}\\n\' > "$RLTRACK_METRICS"'


@pytest.fixture(autouse=True)
def _trained(project):
    project.train("a")


@pytest.mark.parametrize(
    ("options", "script", "score"),
    [
        ((), 'test -f "$RLTRACK_CHECKPOINT" && echo working && echo 0.9', 0.9),
        (("--seed", 3), 'echo "{\\"length\\": 9, \\"success_rate\\": 0.$RLTRACK_SEED}"', 0.3),
        ((), 'echo \'{"metric": "won", "value": 0.5}\' > "$RLTRACK_METRICS"; echo 0.5', 0.5),
        ((), f"{SECONDS}; echo '{{\"score\": 0.9}}'", 0.9),
        (("--metric", "printed"), f"{SECONDS}; echo 0.9", 0.9),
        (("--reduce", "mean"), TWO, 0.75),
        (("--reduce", "last"), TWO, 0.5),
    ],
)
def test_a_scorers_result_is_measured_and_keeps_its_command(project, options, script, score):
    done = project.data(*EXEC, *options, "--", "sh", "-c", script)
    body = project.tracker.read(lambda view: view.facts.get(done["id"]).body)
    assert (body["score"], body["evidence"]) == (score, "measured")
    assert body["command"]["arguments"] == ["sh", "-c", script]
    assert project.data("leaderboard", "holdout")["rows"][0]["score"] == score


def test_a_scorer_may_log_through_start_run(project):
    script = "import rltrack; rltrack.start_run().log({'length': 9, 'won': 0.5})"
    assert (
        project.data(*EXEC, "--metric", "won", "--", sys.executable, "-c", script)["score"] == 0.5
    )
    assert len(project.tracker.runs()) == 1


@pytest.mark.parametrize(
    ("script", "status", "code"),
    [
        ("echo 0.9; exit 1", 4, "command_failed"),
        ("echo done", 4, "score_not_reported"),
        ('echo \'{"a": 1, "b": 2}\'', 4, "score_not_reported"),
        (f"{SECONDS}; echo 0.9", 4, "score_not_reported"),
        (TWO, 4, "ambiguous_score"),
        ("echo NaN", 2, "invalid_eval_result_score"),
        ("echo more >> a.pt; echo 0.9", 4, "checkpoint_was_mutated"),
        ("sed -i s/maze-8/maze-7/ benchmarks/holdout.json; echo 1", 4, "benchmark_was_mutated"),
    ],
)
def test_a_score_that_cannot_be_trusted_is_not_recorded(project, script, status, code):
    assert project.error(*EXEC, "--", "sh", "-c", script, status=status)["code"] == code


def test_a_benchmark_given_as_a_file_must_not_change_under_the_scorer(project):
    project.write("b.json", HOLDOUT | {"name": "b", "sources": ["rewards.py"]})
    command = ("--benchmark", "b.json", "--", "sh", "-c", "echo >> rewards.py; echo 1")
    assert project.error(*EXEC, *command, status=4)["code"] == "benchmark_was_mutated"


def test_a_scorer_is_not_started_if_its_result_would_be_refused(project):
    assert project.error(*EXEC, "--run", "nobody", "--", "touch", "ran", status=3)
    assert "Dry run" in project.text(*EXEC, "--dry-run", "--", "touch", "ran")
    assert not (project.root / "ran").exists()


def test_the_rehearsal_of_a_score_repeats_no_notice(project, caplog):
    project.write("outside.pt", "weights")
    project.tracker.exec_eval(["echo", "1"], benchmark="holdout", checkpoint="outside.pt")
    assert caplog.text.count("so it is external") == 1


@pytest.mark.parametrize("printed", ["nan", "-inf"])
def test_a_scorer_that_prints_no_finite_score_is_told_so(project, printed):
    assert "finite" in project.error(*EXEC, "--", "echo", printed, status=2)["message"]


def test_a_scorer_that_runs_out_of_time_says_so(project):
    error = project.error(*EXEC, "--timeout", "0.05", "--", "sleep", "60", status=4)
    assert error["code"] == "command_timed_out"
