import json
import signal
import subprocess
import sys
import venv

import pytest
from project import GRID, RLTRACK, refused, sha

from rltrack.tracker.run_settings import settings_of

pytestmark = pytest.mark.heavy
PYTHON = (sys.executable, "-c")
LOG = 'echo \'{"step": 0, "loss": 1}\' >> "$RLTRACK_METRICS"'
JOIN = """
import rltrack
with rltrack.start_run("ignored", env="envs/other.json", config={"lr": 0.1}, seed=4) as run:
    run.log({"loss": 0.5})
    open("model.pt", "w").write("first")
    run.checkpoint("model.pt", step=0)
    open("model.pt", "w").write("second")
    run.checkpoint("model.pt", step=1)
"""


def shell(project, script, name="a", **options):
    return project.tracker.exec_run(["sh", "-c", script], name, **{"env": "grid"} | options)


def body(project, run):
    return project.tracker.read(lambda view: settings_of(view.facts, run.id))


def launch(project, *command, options=()):
    """Through the installed command, once its child has printed a line."""
    arguments = [RLTRACK, "run", "exec", "a", "--env", "grid", *options, "--", *command]
    process = subprocess.Popen(arguments, cwd=project.root, stdout=subprocess.PIPE, text=True)
    return process, process.stdout.readline().strip()


def spools(project):
    return [path.name for path in project.root.glob(".git/rltrack/spools/*")]


def test_lines_are_recorded_with_their_clocks_and_bad_ones_reported(project, caplog):
    lines = ['{"step":1,"metric":"r","value":2,"wall_clock_ms":7}', "oops", '{"step":2,"r":"NaN"}']
    project.write("lines", "\n".join([*lines, '{"step":3,"r']))
    done = shell(project, 'cat lines >> "$RLTRACK_METRICS"')
    series = project.tracker.series("a", "r")
    assert (done.status, series.steps.tolist(), series.wall_clock_ms[0]) == ("finished", [1, 2], 7)
    assert "line 2 of RLTRACK_METRICS" in caplog.text and "skipped 2 lines" in caplog.text
    assert spools(project) == []


@pytest.mark.parametrize(
    ("ending", "status", "code", "reason"),
    [
        ("exit 3", "failed", 3, "exited with status 3"),
        ("kill -TERM $$", "stopped", -15, "killed by SIGTERM"),
        ("kill -KILL $$", "crashed", -9, "killed by SIGKILL"),
    ],
)
def test_how_a_command_ended_is_recorded_with_its_metrics(project, ending, status, code, reason):
    done = shell(project, f"{LOG}; {ending}")
    shown, ended = (
        project.tracker.run("a"),
        project.tracker.read(lambda view: view.facts.about(done.id, "finish")[0].body),
    )
    assert (shown.status, shown.reason, shown.events) == (status, reason, 1)
    assert done.exit_code == ended["exit_code"] == code


@pytest.mark.parametrize(
    ("script", "code"), [("exit 1", "command_failed"), ("", "run_has_no_metrics")]
)
def test_a_command_that_did_not_finish_exits_4(project, script, code):
    status, stdout, _ = project.cli(
        "--json", "run", "exec", "--env", "grid", "--", "sh", "-c", script
    )
    error = json.loads(stdout)["error"]
    assert (status, error["code"], error["details"]["status"]) == (4, code, "failed")


def test_input_and_output_pass_through_and_json_keeps_stdout_clean(project):
    command = ("run", "exec", "a", "--env", "grid", "--", "sh", "-c", f"cat; echo err >&2; {LOG}")
    plain = project.installed(*command, "--json", input="in\n")
    assert plain.stdout.startswith("in\na (run-") and plain.stderr == "err\n"
    as_json = project.installed("--json", *command, input="in\n")
    assert json.loads(as_json.stdout)["data"]["name"] == "a-2"
    assert as_json.stderr.endswith("in\nerr\n")


@pytest.mark.parametrize(
    ("arguments", "status", "code"),
    [
        (["--", "no-such-program"], 2, "command_not_found"),
        (["touch", "ran"], 2, "invalid_usage"),
        (["--timeout", "0", "--", "touch", "ran"], 2, "invalid_timeout"),
        (["--timeout", "soon", "--", "touch", "ran"], 2, "invalid_usage"),
        (["--var", "NOT_SET_ANYWHERE", "--", "touch", "ran"], 2, "invalid_variable"),
        (["--base", "nowhere.pt", "--", "touch", "ran"], 3, "not_found"),
    ],
)
def test_a_refused_command_is_not_started(project, arguments, status, code):
    assert project.error("run", "exec", "--env", "grid", *arguments, status=status)["code"] == code
    assert not (project.root / "ran").exists()


def test_a_dry_run_starts_and_writes_nothing(project):
    before = project.tip()
    assert "Dry run" in project.text(
        "run", "exec", "--env", "grid", "--dry-run", "--", "touch", "x"
    )
    assert project.data("run", "exec", "--env", "grid", "--dry-run", "--", "touch", "x")["dry_run"]
    assert (project.tip(), (project.root / "x").exists(), spools(project)) == (before, False, [])


def test_a_timeout_ends_the_whole_group_even_if_it_ignores_sigterm(project):
    options = ("--timeout", "2", "--grace", "0.1")
    process, _ = launch(
        project, "sh", "-c", "trap '' TERM; sleep 120 & echo; wait", options=options
    )
    process.communicate(timeout=60)  # The pipe closes once every process that holds it is gone.
    shown = project.tracker.run("a")
    assert (process.returncode, shown.status, shown.reason) == (4, "failed", "timed out after 2 s")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_reaches_the_scripts_handler_and_the_run_is_stopped(project, number):
    script = f"""
import os, signal, sys, time
def leave(*_):
    open(os.environ["RLTRACK_METRICS"], "a").write('{{"step": 9, "saved": 1}}')
    sys.exit(0)
signal.signal({int(number)}, leave)
print("ready", flush=True)
time.sleep(120)
"""
    previous = signal.signal(number, signal.default_int_handler)  # A CI job may ignore SIGINT.
    process, _ = launch(project, *PYTHON, script)
    signal.signal(number, previous)
    process.send_signal(number)
    process.communicate()
    shown = project.tracker.run("a")
    assert (process.returncode, shown.status, shown.events) == (-number, "stopped", 1)


def test_killing_rltrack_ends_its_command_and_loses_no_line(project):
    process, _ = launch(project, "sh", "-c", f"{LOG}; echo; sleep 120")
    process.kill()
    process.communicate(timeout=60)
    assert [row["status"] for row in project.data("run", "recover")["rows"]] == ["crashed"]
    assert project.tracker.series("a", "loss").values.tolist()[:1] == [1]
    assert spools(project) == []


def test_no_secret_of_a_command_or_its_variables_is_stored(project, monkeypatch):
    monkeypatch.setenv("UNNAMED", "opensesame0")
    monkeypatch.setenv("WANDB_API_KEY", "opensesame1")
    project.write(".env", "KEY=opensesame2\n")
    secrets = [
        "--hub_token",
        "opensesame3",
        "--hub_token=opensesame4",
        "https://u:opensesame5@x.invalid",
    ]
    command = ["sh", "-c", LOG, *secrets, "--max_new_tokens", "8", project.root / "rewards.py"]
    done = project.tracker.exec_run(command, env="grid", variables=["WANDB_API_KEY", "MODE=fast"])
    stored = body(project, done)["command"]
    assert stored["arguments"][-3:] == ["--max_new_tokens", "8", "rewards.py"]
    assert (stored["variables"]["MODE"], stored["is_redacted"]) == ("fast", True)
    assert "opensesame" not in project.git("cat-file", "--batch-all-objects", "--batch")
    files = (file for file in (project.root / ".git").rglob("*") if file.is_file())
    assert not any(b"opensesame" in file.read_bytes() for file in files)


def test_the_receipt_is_of_the_commands_own_interpreter(project, tmp_path):
    venv.create(tmp_path / "other", symlinks=True)
    (packages,) = (tmp_path / "other").glob("lib/*/site-packages")
    (packages / "mujoco-1.2.3.dist-info").mkdir()
    script = project.write("train", f"#!{tmp_path}/other/bin/python\n")
    script.chmod(0o755)
    done = project.tracker.exec_run(["./train"], "a", env="grid", variables=["PYTHONHASHSEED=1"])
    assert body(project, done)["receipt"]["library_versions"].keys() == {"python", "mujoco"}
    assert "Nothing has drifted" in project.text("run", "verify", "a")

    (packages / "mujoco-1.2.3.dist-info").rename(packages / "mujoco-2.0.dist-info")

    assert project.error("run", "verify", "a", status=4)["details"]["differences"] == [
        {"field": "library_versions.mujoco", "recorded": "1.2.3", "current": "2.0"}
    ]


def test_a_joining_script_adds_its_metrics_checkpoints_settings_and_environment(project):
    project.write("other.py", "")
    project.write("envs/other.json", GRID | {"name": "other", "sources": ["other.py"]})
    done = project.tracker.exec_run([*PYTHON, JOIN], "a", env="grid", config={"batch": 2})
    (row,), settings = project.tracker.runs(), body(project, done)
    assert (row.status, row.metrics["loss"].last) == ("finished", 0.5)
    assert (settings["config"], settings["seed"]) == ({"batch": 2, "lr": 0.1}, 4)
    assert sorted(each.step for each in project.tracker.run("a").checkpoints) == [0, 1]
    assert project.tracker.verify_run("a").receipt["seed_policy"].startswith("seed 4")
    assert spools(project) == []
    project.write("other.py", "changed = True")
    assert project.tracker.run("a").stale


def test_joining_needs_no_repository_and_a_caught_failure_still_counts(project, tmp_path, caplog):
    script = f"""
import contextlib, os, rltrack
os.chdir({str(tmp_path)!r})
os.environ["PATH"] = ""
with contextlib.suppress(KeyError), rltrack.start_run(env="unknown", seed=1) as run:
    run.log({{"loss": 1}})
    raise KeyError
"""
    done = project.tracker.exec_run([*PYTHON, script], "a", env="grid")
    assert (done.status, done.reason, project.tracker.run("a").events) == ("failed", "KeyError", 1)
    assert body(project, done)["seed"] == 1 and "script's environment" in caplog.text


def test_other_seeds_of_one_command_are_runs_of_their_own(project):
    script = """
import os, rltrack
def train(seed):
    with rltrack.start_run("own", env="grid", seed=seed) as run:
        run.log({"seed": seed})
train(0)
train(1)
if not os.fork():
    train(2)
    os._exit(0)
os.wait()
"""
    project.tracker.exec_run([*PYTHON, script], "a", env="grid")
    seeds = {
        row.name: project.tracker.series(row.id, "seed").values.tolist()
        for row in project.tracker.runs()
    }
    assert seeds == {"a": [0], "own": [1], "own-2": [2]}


def test_only_weights_that_the_command_wrote_become_checkpoints(project, caplog):
    project.write("old.pt", "an earlier run's")
    shell(project, f"{LOG}; echo new > new.pt", checkpoints=["old.pt", "new.pt"])
    assert [each.name for each in project.tracker.run("a").checkpoints] == ["new.pt"]
    assert "did not write" in caplog.text


def test_a_resume_rewinds_the_curve_and_keeps_the_abandoned_tail(project):
    def steps(last, value):
        line = f'echo "{{\\"step\\": $step, \\"r\\": {value}}}"'
        loop = f"for step in $(seq ${{RLTRACK_FROM_STEP:-0}} {last}); do {line}; done"
        return f'{loop} > "$RLTRACK_METRICS"'

    shell(project, steps(150, 1) + "; exit 1")
    done = project.data("run", "resume", "a", "--from-step", 100, "--", "sh", "-c", steps(120, 2))
    assert (done["attempt"], done["status"]) == (2, "finished")
    assert project.tracker.series("a", "r").values.tolist() == [1] * 100 + [2] * 21
    assert project.tracker.series("a", "r", attempt=1).steps[-1] == 150
    project.data("run", "resume", "a", "--", "sh", "-c", steps(122, 3))
    assert project.tracker.series("a", "r").values.tolist()[-3:] == [2, 3, 3]


def test_a_resume_without_a_command_runs_nothing_and_takes_run_log(project):
    shell(project, f"{LOG}; echo once >> ran")
    before = project.tip()
    assert "Dry run" in project.text("run", "resume", "a", "--dry-run") and project.tip() == before
    assert "attempt 2" in project.text("run", "resume", "a", "--from-step", 0)
    project.data("run", "log", "a", stdin='{"step": 0, "loss": 7}')
    assert project.tracker.series("a", "loss").values.tolist() == [7]
    assert (project.root / "ran").read_text() == "once\n"


def test_a_run_whose_reward_has_changed_is_not_resumed(project):
    shell(project, LOG)
    project.write("rewards.py", "changed = True")
    with refused("environment_was_mutated"):
        project.tracker.exec_run(["touch", "ran"], resume="a")
    assert not (project.root / "ran").exists()


def collect(project, said, **given):
    """A run of `given` weights whose script names the `said` ones, after a root with sha(1)."""
    project.tracker.register_generation("g0", checkpoint=sha(1))
    script = f"import rltrack\nwith rltrack.start_run(**{said!r}) as run: run.log({{'x': 1}})"
    project.tracker.exec_run([*PYTHON, script], "a", env="grid", **given)


def test_the_weights_that_a_script_names_replace_the_command_lines(project, caplog):
    collect(project, {"base": sha(2)}, base=sha(1))
    assert "the script gives the policy" in caplog.text
    assert project.tracker.run("a").base == project.tracker.show(sha(2)).id
    with refused("run_policy_mismatch"):
        project.tracker.register_generation(
            "g1", checkpoint=sha(3), parent="g0", collection_runs=["a"]
        )


def test_a_scripts_base_does_not_replace_a_policy_that_was_named_apart(project):
    collect(project, {"base": sha(2)}, policy=sha(1))
    assert project.tracker.register_generation(
        "g1", checkpoint=sha(3), parent="g0", collection_runs=["a"]
    ).created


def test_a_script_that_resumes_on_another_environment_is_reported(project, caplog):
    project.write("envs/other.json", GRID | {"name": "other"})
    shell(project, LOG)
    project.tracker.exec_run([*PYTHON, JOIN], resume="a")
    assert "resumes on other@1, so the curve mixes environments" in caplog.text


def test_the_snapshot_gives_the_old_text_of_an_environment_that_the_script_named(project):
    project.write("envs/other.json", json.dumps(GRID | {"name": "other", "sources": ["other.py"]}))
    project.write("other.py", "BONUS = 1\n")
    project.tracker.exec_run([*PYTHON, JOIN], "a", env="grid")
    project.write("other.py", "BONUS = 2\n")
    assert "-BONUS = 1" in project.text("env", "diff", "other")
