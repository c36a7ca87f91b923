import io
import json
import math

import numpy
import pytest
from project import refused


def lines(*rows):
    return io.BytesIO("\n".join(map(json.dumps, rows)).encode())


@pytest.fixture
def tracker(project):
    project.tracker.create_run("a", env="grid")
    return project.tracker


def test_a_bad_line_anywhere_logs_nothing(project, tracker):
    project.write("m.ndjson", '{"step": 0, "loss": 1}\n' * 3 + "oops\n")
    error = project.error("run", "log", "a", "--file", "m.ndjson", status=2)
    assert error["details"] == {"file": "m.ndjson", "line": 4}
    assert project.error("run", "log", "a", status=2, stdin="\n")["code"] == "empty_metric_stream"
    assert project.error("run", "log", "a", "--file", "no", status=2)["code"] == "file_read_failed"


def test_only_a_run_with_a_finite_value_can_finish_and_then_it_takes_no_more(project, tracker):
    assert project.error("run", "finish", "a", status=4)["code"] == "run_has_no_metrics"
    tracker.log_file("a", lines({"step": 0, "loss": math.nan}))
    assert project.error("run", "finish", "a", status=4)["code"] == "run_has_no_metrics"
    tracker.log_file("a", lines({"step": 1, "loss": 1}))
    tracker.finish_run("a")
    row = '{"step": 2, "loss": 1}'
    assert project.error("run", "log", "a", status=4, stdin=row)["code"] == "run_not_active"
    assert project.error("run", "finish", "a", status=4)["code"] == "run_not_active"


def test_equal_events_stay_distinct_unless_they_share_a_key(tracker):
    row = {"step": 0, "loss": 1}
    assert [tracker.log_file("a", lines(row), key=k).created for k in (None, None, "k", "k")] == [
        *(True, True, True, False)
    ]
    with refused("key_conflict"):
        tracker.log_file("a", lines(row | {"loss": 2}), key="k")
    tracker.finish_run("a")
    assert tracker.log_file("a", lines(row), key="k").created is False
    assert tracker.series("a", "loss").values.tolist() == [1, 1, 1]


def test_series_come_by_step_and_then_by_arrival(tracker):
    for rows in ([(5, 1.0), (2, 2.0)], [(5, 3.0), (0, 4.0)], [(5, 5.0)]):
        tracker.log_file("a", lines(*({"step": step, "m": value} for step, value in rows)))
    series, summary = tracker.series("a", "m"), tracker.run("a").metrics["m"]
    assert (series.steps.tolist(), series.values.tolist()) == ([0, 2, 5, 5, 5], [4, 2, 1, 3, 5])
    assert (summary.count, summary.first, summary.last, summary.min, summary.max) == (5, 4, 5, 1, 5)
    assert tracker.runs()[0].metrics["m"] == summary


def test_tags_and_axes_make_separate_series(project):
    with project.tracker.start_run("a", env="grid") as run:
        for worker in "01":
            run.log({"loss": int(worker)}, step=0, tags={"worker": worker})
        run.log({"return": 7}, axis="episodes")
    assert project.tracker.series("a", "loss", tags={"worker": "1"}).values.tolist() == [1]
    assert project.tracker.series("a", "return").axis == "episodes"
    with refused("ambiguous_reference"):
        project.tracker.series("a", "loss")
    with refused("not_found"):
        project.tracker.series("a", "absent")


def test_awkward_numbers_survive_to_strict_json_and_back(project):
    values = [math.nan, math.inf, -math.inf, -0.0, 2**63, 2**80, 1.5]
    with project.tracker.start_run("a", env="grid", seed=2**80, config={"clip": math.inf}) as run:
        for value in values:
            run.log({"m": value})
    spelled = ["NaN", "Infinity", "-Infinity", -0.0, 2**63, 2**80, 1.5]
    assert repr(project.data("run", "metrics", "a")["series"][0]["values"]) == repr(spelled)
    (row,) = project.data("run", "list")["rows"]
    assert (row["seed"], row["config"]) == (2**80, {"clip": "Infinity"})
    assert (row["metrics"]["m"]["first"], row["metrics"]["m"]["max"]) == ("NaN", 2**80)

    project.tracker.create_run("b", env="grid")
    project.data("run", "log", "b", stdin=project.text("run", "metrics", "a", "--format", "ndjson"))
    assert repr(project.tracker.series("b", "m").values.tolist()) == repr(values)
    assert len(project.text("run", "metrics", "a", "--format", "csv").splitlines()) == 8


def test_a_taken_name_is_refused_unless_the_caller_holds_the_handle(project, tracker):
    assert project.error("run", "start", "a", "--env", "grid", status=4)["code"] == "name_taken"
    assert [project.train("a").name for _ in range(5)] == ["a-2", "a-3", "a-4", "a-5", "a-6"]


def test_the_handle_takes_numpy_values_and_columns(project):
    with project.tracker.start_run("a", env="grid", seed=numpy.int64(3)) as run:
        run.log({"m": numpy.float32(0.5), "n": numpy.int64(2)}, step=numpy.int64(0))
        run.log_columns({"m": numpy.array([1.5, 2.5]), "n": [3, 4]}, steps=range(1, 3))
        run.log({"m": numpy.array(3.5)})
        assert project.tracker.run("a").events == 7  # Views see what is still spooled.
    assert project.tracker.series("a", "m").values.tolist() == [0.5, 1.5, 2.5, 3.5]
    assert project.tracker.series("a", "m").steps.tolist() == [0, 1, 2, 3]
    assert project.tracker.series("a", "n").values.tolist() == [2, 3, 4]
    with refused("run_not_active"):
        run.log({"m": 1})


@pytest.mark.heavy
def test_the_handle_takes_torch_values(project):
    import torch

    with project.tracker.start_run("a", env="grid") as run:
        run.log({"m": torch.tensor(0.5, requires_grad=True) * 2}, step=torch.tensor(0))
        run.log_columns({"m": torch.tensor([2.0])}, steps=torch.tensor([1]))
        with refused("invalid_value"):
            run.log({"m": torch.zeros(2)})
    assert project.tracker.series("a", "m").values.tolist() == [1, 2]


def test_a_bad_call_logs_none_of_its_values(project):
    with project.tracker.start_run("a", env="grid") as run:
        for value in ("1", True, None, [1], {"x": 1}):
            with refused("invalid_value"):
                run.log({"m": 1, "bad": value})
        with refused("invalid_step"):
            run.log({"m": 1}, step=-1)
        with refused("invalid_columns"):
            run.log_columns({"m": [1, 2]}, steps=[0])
        run.log({"m": 2})
    assert project.tracker.run("a").events == 1


def test_an_exception_fails_the_run_and_keeps_its_metrics(project):
    with pytest.raises(ZeroDivisionError), project.tracker.start_run("a", env="grid") as run:
        run.log({"m": 1})
        raise ZeroDivisionError
    shown = project.tracker.run("a")
    assert (shown.status, shown.reason, shown.events) == ("failed", "ZeroDivisionError", 1)


def test_a_resume_replaces_the_tail_and_keeps_it_readable(project):
    tracker = project.tracker
    with tracker.start_run("a", env="grid") as run:
        run.log_columns({"m": [1.0] * 151}, steps=range(151))
    with tracker.start_run(resume="a", from_step=100) as run:
        for _ in range(21):
            run.log({"m": 2.0})
    assert tracker.series("a", "m").values.tolist() == [1.0] * 100 + [2.0] * 21
    assert tracker.runs()[0].metrics["m"].last_step == 120
    assert len(tracker.series("a", "m", attempt=1).steps) == 151


def test_a_run_cannot_be_resumed_as_something_else(project):
    project.train("a", config={"lr": 1})
    with refused("resume_mismatch"):
        project.tracker.start_run(resume="a", config={"lr": 2})
    project.write("rewards.py", "changed = True\n")
    with refused("environment_was_mutated"):
        project.tracker.start_run(resume="a")


def test_a_live_run_is_not_ended_or_resumed_by_others(project):
    with project.tracker.start_run("a", env="grid") as run:
        run.log({"m": 1})
        with refused("run_is_live"):
            project.tracker.finish_run("a")
        with refused("run_is_live"):
            project.tracker.start_run(resume="a")


def test_where_sort_and_paging(project):
    tracker = project.tracker
    with tracker.batch():
        for name, lr, score in [
            ("a", 1e-4, 3),
            ("b", 1e-2, math.nan),
            ("c", 3e-3, 5),
            ("d", "x", 4),
        ]:
            with tracker.start_run(name, env="grid", config={"opt": {"lr": lr}}) as run:
                run.log({"return": 9 if name == "b" else 0})
                run.log({"return": score})

    def names(**options):
        return "".join(run.name for run in tracker.runs(**options))

    assert names() == "dcba"
    assert names(where="config.opt.lr>1e-3", sort="name") == "bc"
    assert names(where="config.opt.lr = 0.0001 and env=grid and status=finished") == "a"
    assert names(where=["name~[a-c]", "name!='b'"], sort="-name") == "ca"
    assert (names(sort="-metrics.return"), names(sort="metrics.return")) == ("cdab", "adcb")
    assert names(sort="-metrics.return.max", limit=1) == "b"
    assert [tracker.runs(limit=2, offset=offset).next for offset in (0, 2)] == [2, None]
    with refused("invalid_field"):
        tracker.runs(where="lr>1")
    with refused("invalid_where"):
        tracker.runs(where="seed=1 or seed=2")
