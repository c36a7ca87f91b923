import os
import resource
import time

import pytest

from rltrack.tracker import run_handle

LOGGER = """
import sys, time, rltrack
from rltrack.tracker import run_handle
run_handle.SEAL_BYTES = int(sys.argv[1])
run = rltrack.start_run("a", env="grid")
for step in range(10**9):
    run.log({"m": float(step)}, step=step)
    print(step, flush=True)
"""


def spools(project):
    return list((project.root / ".git/rltrack/spools").iterdir())


def kill_while_logging(project, seal_bytes, steps):
    with project.python(LOGGER, seal_bytes) as trainer:
        while int(trainer.stdout.readline()) < steps:
            pass
        trainer.kill()
        return max([steps, *map(int, trainer.stdout.read().split("\n")[:-1])]) + 1


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.heavy
@pytest.mark.parametrize(("seal_bytes", "steps"), [(1 << 30, 100), (2000, 20_000), (500, 45_000)])
def test_kill_9_loses_no_call_that_had_returned(project, seal_bytes, steps):
    returned = kill_while_logging(project, seal_bytes, steps)
    seen = project.tracker.series("a", "m").values.tolist()
    assert len(seen) >= returned and seen == list(range(len(seen)))
    assert project.tracker.runs()[0].status == "crashed"

    project.tracker.create_run("next", env="grid")

    assert [spool for spool in spools(project) if spool.suffix != ".new"] == []
    assert project.tracker.run("a").status == "crashed"
    assert project.tracker.series("a", "m").values.tolist() == seen
    project.git("fsck", "--strict")


@pytest.mark.heavy
@pytest.mark.parametrize("tail", [b"[0,99999,17", bytes(4096), b"\0\0garbage\n"])
def test_a_torn_spool_keeps_its_whole_lines_and_says_so(project, caplog, tail):
    returned = kill_while_logging(project, 1 << 30, 10)
    (spool,) = spools(project)
    spool.write_bytes(spool.read_bytes() + tail)
    with project.tracker.start_run(resume="a") as run:
        run.log({"m": -1.0})
    values = project.tracker.series("a", "m").values.tolist()
    assert len(values) > returned and values == [*range(len(values) - 1), -1]
    assert spool.name in caplog.text


def test_a_spool_that_outlives_its_sealing_is_not_sealed_twice(project):
    with project.tracker.start_run("a", env="grid") as run:
        run.log({"m": 1})
        (spool,) = spools(project)
        content = spool.read_bytes()
    spool.write_bytes(content)  # As if killed between the commit and the clean-up.
    project.tracker.create_run("next", env="grid")
    shown = project.tracker.run("a")
    assert (shown.events, shown.status, spools(project)) == (1, "finished", [])


def test_spools_are_sealed_by_time(project, monkeypatch):
    monkeypatch.setattr(run_handle, "HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr(run_handle, "SEAL_SECONDS", 0.0)
    with project.tracker.start_run("a", env="grid") as run:
        run.log({"m": 1})
        wait_for(lambda: project.tracker.read(lambda view: view.facts.segments(run.id)))
        run.log({"m": 2})
    assert project.tracker.series("a", "m").values.tolist() == [1, 2]


def test_when_sealing_fails_the_spool_stays_and_training_goes_on(project, monkeypatch, caplog):
    monkeypatch.setattr(run_handle, "SEAL_BYTES", 0)
    monkeypatch.setenv("RLTRACK_LOCK_SECONDS", "0")
    with project.tracker.start_run("a", env="grid") as run:
        with project.tracker.store.lock():
            run.log({"m": 1})
            wait_for(lambda: "stay spooled" in caplog.text)
            run.log({"m": 2})
        monkeypatch.delenv("RLTRACK_LOCK_SECONDS")
    assert project.tracker.series("a", "m").values.tolist() == [1, 2]


@pytest.mark.heavy
def test_a_full_disk_loses_nothing_once_it_has_room(project):
    script = f"""
import resource, rltrack
with rltrack.start_run("a", env="grid") as run:
    limits = resource.getrlimit({resource.RLIMIT_FSIZE})
    resource.setrlimit({resource.RLIMIT_FSIZE}, (1000, limits[1]))
    for step in range(200):
        run.log({{"m": step}})
    resource.setrlimit({resource.RLIMIT_FSIZE}, limits)
"""
    with project.python(script) as trainer:
        assert trainer.wait() == 0
    assert project.tracker.series("a", "m").values.tolist() == list(range(200))


def test_logging_starts_no_process(project, monkeypatch):
    with project.tracker.start_run("a", env="grid") as run, monkeypatch.context() as patch:
        patch.setattr("subprocess.Popen", None)
        for step in range(100_000):
            run.log({"m": 0.5}, step=step)
    assert project.tracker.run("a").events == 100_000


@pytest.mark.heavy
@pytest.mark.parametrize(("ending", "status"), [("", "stopped"), ("1 / 0", "failed")])
def test_a_script_that_never_calls_finish_is_not_called_finished(project, ending, status):
    script = f"import rltrack; rltrack.start_run('a', env='grid').log({{'m': 1}}); {ending}"
    project.python(script).communicate()
    shown = project.tracker.run("a")
    assert (shown.status, shown.events, spools(project)) == (status, 1, [])


@pytest.mark.heavy
def test_a_silent_run_on_another_host_is_lost_until_recovered(project, monkeypatch):
    kill_while_logging(project, 1 << 30, 10)
    monkeypatch.setattr("rltrack.system.host_name", lambda: "another-host")
    project.tracker.create_run("bystander", env="grid")
    assert project.tracker.run("a").status == "running"
    os.utime(spools(project)[0], (0, 0))
    assert project.tracker.run("a").status == "lost"
    assert [row["name"] for row in project.data("run", "recover")["rows"]] == ["a"]
    assert project.tracker.run("a").status == "crashed"
