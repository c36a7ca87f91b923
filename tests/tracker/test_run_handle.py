import os
import pickle
import signal
import subprocess
import sys

import pytest
from project import refused

FULL_DISK = """
import resource, rltrack
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
open("a.pt", "w").write("weights")
with rltrack.start_run("a", env="grid") as run:
    run.log({"m": 0})
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
    run.log({"m": 1})
    run.checkpoint("a.pt", step=1)
print("the model is saved")
"""
RANKS = """
import os, rltrack
with rltrack.start_run("a", env="grid") as run:
    run.log({"rank": int(os.environ["RANK"])})
    run.log_columns({"rank": [int(os.environ["RANK"])]}, steps=[1])
    run.checkpoint("sha256:" + os.environ["RANK"] * 64)
"""


def script(project, text):
    command = [sys.executable, "-B", "-c", text]
    return subprocess.run(command, cwd=project.root, capture_output=True, text=True)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setenv("RLTRACK_LOCK_SECONDS", "0")


def test_a_checkpoint_that_finds_the_store_busy_is_recorded_later(project, impatient, caplog):
    with project.tracker.start_run("a", env="grid") as run:
        run.log({"m": 1})
        project.write("a.pt", "first")
        with held(project):
            saved = run.checkpoint("a.pt", step=1)
        project.write("a.pt", "overwritten")
    assert "will be recorded later" in caplog.text
    assert [each.id for each in project.tracker.run("a").checkpoints] == [saved.id]


def held(project):
    """The lock, as another writer would hold it."""
    return type(project.tracker)(project.root).store.lock()


@pytest.mark.parametrize(("value", "status"), [(1, "finished"), (float("nan"), "failed")])
def test_an_end_that_finds_the_store_busy_is_not_taken_for_a_crash(
    project, impatient, caplog, value, status
):
    run = project.tracker.start_run("a", env="grid")
    with held(project), run:
        run.log({"m": value})
    assert "will record the end of a" in caplog.text
    assert [row.status for row in project.tracker.recover_runs()] == [status]
    assert project.tracker.run("a").events == 1
    assert os.listdir(project.root / ".git/rltrack/spools") == []


@pytest.mark.heavy
def test_a_disk_that_has_room_again_by_exit_loses_nothing(project):
    done = script(project, FULL_DISK + "resource.setrlimit(resource.RLIMIT_FSIZE, limits)")
    assert (done.returncode, done.stdout) == (0, "the model is saved\n")
    assert "cannot end a" in done.stderr and "Traceback" not in done.stderr
    shown = project.tracker.run("a")
    assert (shown.status, shown.events, len(shown.checkpoints)) == ("finished", 2, 1)


@pytest.mark.heavy
def test_a_disk_that_stays_full_is_reported_and_the_run_is_not_called_finished(project):
    done = script(project, FULL_DISK)
    assert (done.returncode, done.stdout) == (0, "the model is saved\n")
    assert "are lost" in done.stderr and "Traceback" not in done.stderr
    assert (project.tracker.run("a").status, project.tracker.run("a").events) == ("crashed", 1)


@pytest.mark.heavy
def test_a_forked_worker_that_cannot_open_a_spool_trains_on(project):
    done = script(
        project,
        """
import os, resource, rltrack
with rltrack.start_run("a", env="grid") as run:
    if not os.fork():
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
        run.log({"m": 1})
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        run.log({"m": 2})
        raise SystemExit
    assert os.wait()[1] == 0
""",
    )
    assert done.returncode == 0, done.stderr
    assert project.tracker.series("a", "m").values.tolist() == [1, 2]
    assert project.tracker.run("a").status == "finished" and "rltrack: cannot" in done.stderr


def test_a_mistake_in_a_checkpoint_is_still_raised(project):
    with project.tracker.start_run("a", env="grid") as run:
        run.log({"m": 1})
        with refused("file_read_failed"):
            run.checkpoint("missing.pt")
        with refused("invalid_step"):
            run.checkpoint("rewards.py", step=-1)


def test_a_handler_that_exits_0_does_not_make_a_cancelled_run_finished(project):
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        with pytest.raises(SystemExit), project.tracker.start_run("a", env="grid") as run:
            run.log({"m": 1})
            signal.raise_signal(signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, previous)
    shown = project.tracker.run("a")
    assert (shown.status, shown.reason) == ("stopped", "interrupted by SIGTERM")


@pytest.mark.heavy
def test_a_spawned_worker_logs_through_a_pickled_run_and_cannot_end_it(project):
    with project.tracker.start_run("a", env="grid") as run:
        worker = f"import pickle; run = pickle.loads({pickle.dumps(run)!r}); run.log({{'m': 1}})"
        assert "run_not_active" in script(project, f"{worker}; run.finish()").stderr
    assert (project.tracker.run("a").status, project.tracker.run("a").events) == ("finished", 1)


@pytest.mark.heavy
def test_only_rank_0_records_under_torchrun(project):
    project.write("ranks.py", RANKS)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    local = [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    subprocess.run([*launcher, *local, "ranks.py"], cwd=project.root, check=True)
    (row,) = project.tracker.runs()
    assert project.tracker.series(row.id, "rank").values.tolist() == [0, 0]
    assert (row.status, len(project.tracker.run(row.id).checkpoints)) == ("finished", 1)


@pytest.mark.parametrize(
    ("variables", "runs"),
    [({"RANK": "8"}, 1), ({"LOCAL_RANK": "0", "NODE_RANK": "1", "WORLD_SIZE": "2"}, 0)],
)
def test_a_rank_counts_only_where_a_launcher_set_it(project, monkeypatch, variables, runs):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    project.train("a")
    assert len(project.tracker.runs()) == runs


def test_a_run_lost_on_another_host_resumes_after_its_spooled_steps(project, monkeypatch):
    lost = project.tracker.start_run("a", env="grid")
    lost.log({"m": 1}, step=41)
    (spool,) = (project.root / ".git/rltrack/spools").iterdir()
    with refused("run_is_live"):
        project.tracker.recover_runs("a")
    monkeypatch.setattr("rltrack.system.host_name", lambda: "another-host")
    os.utime(spool, (0, 0))
    with project.tracker.start_run(resume="a") as run:
        assert run.next_step == 42
    with refused("run_not_active"):
        lost.finish()
