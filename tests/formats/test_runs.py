"""How files become runs, and runs become attempts."""

import json
import math

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rltrack.formats.logs import read_logs
from rltrack.records.refusals import BadInput

shares_its_folder = settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None
)


def in_view(run, metric):
    """The default curve: each attempt supersedes the earlier ones from its first step."""
    curve = []
    for attempt in run.attempts:
        curve = [point for point in curve if point[0] < attempt.from_step]
        for series in attempt.series:
            if series.metric == metric:
                curve += zip(series.steps, series.values, strict=True)
    return curve


def test_a_resume_abandons_the_tail_of_every_metric(write):
    (run,) = read_logs(write("a.csv", "step,loss,eval\n1,1,\n2,2,\n3,3,30\n2,4,\n4,5,50\n4,6,\n"))

    assert [attempt.from_step for attempt in run.attempts] == [None, 2]
    assert in_view(run, "loss") == [(1, 1), (2, 4), (4, 5), (4, 6)]
    assert in_view(run, "eval") == [(4, 50)]


def test_a_fall_on_one_counter_hides_nothing_on_another(write, events):
    scalars = [(100, "r", 1.0), (0, "batch", 1.0), (1, "batch", 2.0), (200, "r", 2.0)]
    (run,) = read_logs(write("tfevents", events(*scalars, (0, "batch", 3.0))))

    assert in_view(run, "r") == [(100, 1.0), (200, 2.0)]
    assert in_view(run, "batch") == [(0, 3.0)]


@shares_its_folder
@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from("abc")), min_size=1, max_size=25))
def test_attempts_lose_no_point_and_never_double_back(write, events, written):
    scalars = [(step, tag, float(index)) for index, (step, tag) in enumerate(written)]
    (run,) = read_logs(write("tfevents", events(*scalars)))
    series = [series for attempt in run.attempts for series in attempt.series]

    assert sorted((p[0], s.metric, p[1]) for s in series for p in s.points()) == sorted(scalars)
    for tag in "abc":
        assert in_view(run, tag) == sorted(in_view(run, tag))


def test_two_formats_of_one_run_count_once_at_full_precision(tmp_path, write, events, points):
    table = write("progress.csv", "time/total_timesteps,loss\n1,0.1\n2,0.2\n")
    write("PPO_1/events.out.tfevents.1", events((1, "loss", 0.1), (2, "loss", 0.2)))
    (run,) = read_logs(tmp_path)

    assert points(run) == {"loss": [(1, 0.1), (2, 0.2)]}
    assert run.notices[0].code == "duplicates_skipped"
    assert run.digest == read_logs(table)[0].digest


def test_seeds_side_by_side_stay_apart(tmp_path, write):
    write("seed0.csv", "step,lr,r\n1,0.1,5\n")
    write("seed1.jsonl", '{"step": 1, "lr": 0.1, "r": 6}\n')
    write("ppo/1/progress.csv", "time/total_timesteps,r\n1,7\n")
    write("sac/1/progress.csv", "time/total_timesteps,r\n1,8\n")

    assert [run.name for run in read_logs(tmp_path)] == ["seed0", "seed1", "ppo-1", "sac-1"]


def test_among_many_seeds_each_copy_finds_its_own_run(tmp_path, write):
    """A copy may be shorter or longer, or have diverged, and every seed has the same `lr`."""
    for seed in range(12):
        scores = [seed + 0.5, seed + 100, seed + 200]
        write(f"{seed}.csv", "step,lr,r,a,b\n" + "".join(f"1,0.1,{r},0,0\n" for r in scores))
        copied = [scores[:1], [*scores, seed + 300], [math.nan] * (seed == 2) or [-1]][seed % 3]
        rows = (json.dumps({"step": 1, "lr": 0.1, "r": r}) + "\n" for r in copied)
        write(f"{seed}.jsonl", "".join(rows))
    stems = [[path.stem for path in run.files] for run in read_logs(tmp_path, keep_copies=True)]

    assert sorted(each for each in stems if len(each) > 1) == [
        ["0", "0", "2"],
        *([stem, stem] for stem in ("1", "10", "3", "4", "6", "7", "9")),
    ]


def test_the_digest_follows_the_points_and_not_the_path(write):
    def digest(name, value):
        return read_logs(write(name, f"step,r\n1,{value}\n"))[0].digest

    assert digest("a.csv", 2**63) == digest("moved/b.csv", 2**63) != digest("a.csv", 2**63 + 1)


def test_one_bad_file_in_a_folder_hides_no_other(tmp_path, write, refusal):
    write("broken.csv", "step,r\n1,2\n2,3\n3,#DIV/0!\n")
    assert refusal(tmp_path).code == "malformed_line"

    write("log.csv", "step,r\n1,2\n")
    write("config.json", "{")
    (run,) = read_logs(tmp_path)

    assert [notice.code for notice in run.notices] == ["config_skipped", "file_skipped"]
    assert "#DIV/0!" in run.notices[1].message


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("empty.csv", ""),
        ("prompts.jsonl", '{"prompt": "hello"}\n'),
        ("result.json", '{"accuracy": 0.9}'),
        ("history.parquet", "PAR1"),
        ("early/meta.yaml", "run_id: a"),
    ],
)
def test_a_file_that_gives_no_run_is_named(tmp_path, write, name, content):
    write("log.csv", "step,r\n1,2\n")
    write("early/metrics/loss", "10 0.5 -1\n" if name.endswith("yaml") else "")
    write(name, content)
    (run,) = read_logs(tmp_path)

    assert [name in notice.message for notice in run.notices] == [True]


def test_an_unknown_step_column_in_a_folder_is_a_question(tmp_path, write, refusal):
    write("a/progress.csv", "time/total_timesteps,r\n1,2\n")
    write("b/own.csv", "tick,r\n5,6\n")
    question = refusal(tmp_path)
    answered = read_logs(tmp_path, step_column="tick")

    assert question.code == "step_column_unknown"
    assert "own.csv" in question.message and "--step-column" in question.message
    assert [run.step_column for run in answered] == ["time/total_timesteps", "tick"]
    assert [run.name for run in read_logs(tmp_path, exclude=["b"])] == ["a"]
    assert [run.name for run in read_logs(tmp_path, exclude=["own.*"])] == ["a"]


def test_equal_curves_under_different_configs_are_different_runs(tmp_path, write):
    for seed in 0, 1:
        write(f"s{seed}/log.csv", "step,success\n0,0\n1,0\n")
        write(f"s{seed}/config.json", f'{{"seed": {seed}}}')

    assert [run.seed for run in read_logs(tmp_path)] == [0, 1]


SAMPLES = {
    "a.csv": 'run,attempt,metric,tags,step,value\nr,0,a,"{""w"":""1""}",1,0.5\n',
    "monitor.csv": '#{"t_start": 1700000000, "env_id": "E-v1"}\nr,l,t\n1,2,3\n',
    "a.jsonl": '{"_step":1,"_timestamp":1700000000,"a":{"b":2},"tags":{"w":1},"config":{"c":1}}\n',
    "metrics.json": '{"a":{"steps":[1],"values":[2],"timestamps":["2024-01-01"]}}',
}
DAMAGE = ["", ",", ";", '"', "\n", "\0", "{", "]", "null", "[1]", "-", "e999", "9" * 400, "NaN"]


@shares_its_folder
@given(st.sampled_from(list(SAMPLES)), st.integers(0, 90), st.integers(0, 4), st.data())
def test_a_damaged_file_is_read_or_refused(write, name, start, length, data):
    text = SAMPLES[name]
    damaged = text[:start] + data.draw(st.sampled_from(DAMAGE)) + text[start + length :]
    try:
        assert all(run.attempts for run in read_logs(write(name, damaged)))
    except BadInput as refusal:
        assert name in refusal.message
