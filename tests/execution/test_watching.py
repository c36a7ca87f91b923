import pytest

from rltrack.execution import watching


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(watching, "_SHORTEST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(watching, "_PAUSE_PER_SECOND_READ", 0)


def watch(project):
    return watching.LogWatcher([str(project.root / "logs")], None)


def values(batches):
    return [value for _, points in batches for value in points.values]


def test_each_point_is_given_once_and_an_unfinished_line_waits(project):
    watcher = watch(project)
    assert values(watcher.poll()) == []
    project.write("logs/progress.csv", "step,loss\n1,0.5\n2,0.2")
    assert values(watcher.poll()) == [0.5]
    project.write("logs/progress.csv", "step,loss\n1,0.5\n2,0.25\n2,0.75\n")
    assert values(watcher.poll()) == [0.25, 0.75]
    assert values(watcher.drain(may_be_torn=False)) == []


@pytest.mark.parametrize(
    ("path", "rows", "expected"),
    [
        ("new", "1,0.75\n", [0.75]),
        ("old", "1,0.5\n2,0.25\n3,0.125\n", [0.125]),
        ("old", "1,0.75\n2,0.25\n3,0.125\n", [0.75, 0.25, 0.125]),
        ("old", "1,0.5\n", [0.5]),
    ],
    ids=["beside", "appended", "rewritten longer", "rewritten alike"],
)
def test_what_an_earlier_run_logged_is_left_out(project, path, rows, expected):
    project.write("logs/old/progress.csv", "step,loss\n1,0.5\n2,0.25\n")
    watcher = watch(project)
    project.write(f"logs/{path}/progress.csv", f"step,loss\n{rows}")
    assert values(watcher.drain(may_be_torn=False)) == expected


def test_two_logs_of_one_metric_stay_apart(project):
    watcher = watch(project)
    for worker in (1, 2):
        project.write(f"logs/w{worker}/progress.csv", f"step,loss\n1,{worker}\n")
    assert [key.tags for key, _ in watcher.drain(may_be_torn=False)] == [(), (("log", "w2"),)]


def test_watched_logs_become_the_runs_metrics(project):
    script = "mkdir logs; printf 'a,b\\n1,0.5\\n2,0.25\\n' > logs/progress.csv"
    command = ("--env", "grid", "--watch", "logs", "--step-column", "a", "--", "sh", "-c", script)
    project.data("run", "exec", "a", *command)
    assert project.tracker.series("a", "b").values.tolist() == [0.5, 0.25]


def test_logs_that_cannot_be_read_are_reported(project, caplog):
    watcher = watch(project)
    project.write("logs/progress.csv", "a,b\n2,1\n1,2\n")
    assert values(watcher.drain(may_be_torn=False)) == []
    assert "--step-column" in caplog.text
