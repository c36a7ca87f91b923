import json
import os
import signal
import subprocess
import time

import pytest
from gated import ADD, LINK, PYTHON, TEST_ADD, TOKEN, branch, gate_spec, register_gates
from project import RLTRACK, Project, refused

from rltrack.execution.scratch_checkout import scratch_checkout
from rltrack.tracker.episode_trees import Change

pytestmark = pytest.mark.heavy


def run(project, tree="HEAD", **options):
    return project.tracker.run_episode(env="ci", tree=tree, **options)


def endings(done):
    return {result.name: result.exit_code for result in done.gate_results}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_gone(pid):
    status = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True)
    return status.stdout.strip()[:1] in ("", "Z")


def clone_of(project, path):
    project.git("clone", "-q", ".", path)
    clone = Project(path)
    clone.tracker.init()
    return clone


def test_real_tests_give_a_pass_a_fail_and_a_flaky_gate_that_replay_catches(project, tmp_path):
    def command(*arguments):
        done = project.installed("--json", *arguments)
        return done.returncode, json.loads(done.stdout)

    project.write("calc.py", "def add(a, b):\n    raise NotImplementedError\n")
    project.write("test_calc.py", TEST_ADD)
    tests = f"{PYTHON} -m unittest 2>&1"
    project.write("gates.json", gate_spec(compiles=f"{PYTHON} -m py_compile calc.py", tests=tests))
    project.commit()
    branch(project, "good", calc=ADD)
    branch(project, "bad", calc=ADD.replace("+", "-"))
    leaves_a_file = f"open({str(tmp_path / 'lock')!r}, 'x').close()\n"
    branch(project, "flaky", calc=leaves_a_file + ADD)
    assert command("episode", "env", "register", "--file", "gates.json")[0] == 0

    episodes = {}
    for number, tree in enumerate(["good", "bad", "flaky"], 1):
        asked = ("--env", "ci", "--tree", tree, "--pull-request", LINK(number))
        status, reply = command("episode", "run", *asked)
        assert (status, reply["data"]["evidence"]) == (0, "measured")
        episodes[tree] = reply["data"]
    assert [each["verdict"] for each in episodes.values()] == ["pass", "fail", "pass"]
    assert episodes["good"]["candidate_tree"] == project.git("rev-parse", "good^{tree}")

    assert command("episode", "replay", episodes["good"]["id"])[1]["data"]["moved"] == []
    status, reply = command("episode", "replay", episodes["flaky"]["id"])
    assert (status, reply["error"]["code"]) == (4, "verdict_changed")
    moved = [{"name": "tests", "before": "exit 0", "after": "exit 1"}]
    assert reply["error"]["details"]["moved"] == moved
    assert [row.flaky for row in project.tracker.episodes()] == [["tests"], [], []]

    for number, merged in ((1, "true"), (2, "false"), (3, "false")):
        project.data("outcome", "record", "--pull-request", LINK(number), "--merged", merged)
    gap = project.data("simreal", "gap")
    assert gap["gap"] == pytest.approx(1 / 3)
    assert gap["flaky_episodes"] == [episodes["flaky"]["id"]]
    assert "tests (exit 0 → exit 1)" in project.text("episode", "show", episodes["flaky"]["id"])


def test_gates_see_the_exact_tree_and_cannot_disturb_the_checkout(project, tmp_path, monkeypatch):
    commit = branch(project, "change", calc=ADD)
    project.write("untracked.txt", "mine")
    project.write("rewards.py", "edited")
    register_gates(
        project,
        exact=f'test ! -e untracked.txt && grep -q goal rewards.py && pwd > "{tmp_path}/where"',
        git=f'test "$(git rev-parse HEAD)" = {commit} && test -z "$(git status -s; git remote)"',
        imports='test "$PYTHONPATH" = "$(pwd -P)"',
        meddles="rm calc.py rewards.py && git commit -qam gone && git branch -f main",
    )
    before = project.git("status", "--short"), project.git("branch", "-v")
    with monkeypatch.context() as patch:  # As inside a hook.
        patch.setenv("GIT_DIR", str(project.root / ".git"))
        patch.setenv("PYTHONPATH", str(project.root))
        assert set(endings(run(project, "change")).values()) == {0}
    assert (project.git("status", "--short"), project.git("branch", "-v")) == before
    assert not os.path.exists((tmp_path / "where").read_text().strip())


def test_every_gate_runs_and_a_script_stops_at_its_first_failure(project):
    register_gates(project, first="exit 3", script="false\ntrue", input="! read -r line")
    done = run(project)
    assert (done.verdict, endings(done)) == ("fail", {"first": 3, "script": 1, "input": 0})


def test_a_gate_that_runs_out_of_time_fails_however_it_exits(project):
    gate = {"name": "slow", "command": "trap 'exit 0' TERM; sleep 600 & wait", "timeout": "0.3s"}
    register_gates(project, {"gates": [gate]})
    done = run(project)
    assert (done.verdict, done.gate_results[0].timed_out) == ("fail", True)


def test_a_gate_leaves_no_process_behind(project, tmp_path):
    register_gates(project, serve=f"(trap '' TERM; exec sleep 600) & echo $! > {tmp_path}/pid")
    assert run(project).verdict == "pass"
    wait_until(lambda: is_gone((tmp_path / "pid").read_text().strip()))


def test_an_interruption_records_nothing_and_leaves_nothing(project, tmp_path):
    announce = f"echo $$ $PWD > {tmp_path}/draft; mv {tmp_path}/draft {tmp_path}/started"
    register_gates(project, slow=f"{announce}; exec sleep 600", next=f"touch {tmp_path}/next")
    before = project.tip()
    command = [RLTRACK, "episode", "run", "--env", "ci", "--tree", "HEAD"]
    with subprocess.Popen(command, cwd=project.root, stderr=subprocess.DEVNULL) as process:
        wait_until((tmp_path / "started").exists)
        process.terminate()
    pid, folder = (tmp_path / "started").read_text().split()
    assert (process.returncode, project.tip()) == (-signal.SIGTERM, before)
    assert is_gone(pid) and not os.path.exists(folder) and not (tmp_path / "next").exists()


def test_replay_names_gates_that_moved_under_an_equal_verdict(project, tmp_path):
    flag = tmp_path / "flag"
    register_gates(project, a=f"test -e {flag}", b=f"test ! -e {flag}", c="true")
    first = run(project)
    flag.touch()
    register_gates(project, later="true")  # A replay runs the episode's own gates.
    text = project.text("episode", "replay", first.id)
    assert "fail again, but these moved: a (exit 1 → exit 0), b (exit 0 → exit 1)" in text


def test_replay_finds_the_tree_after_a_rewrite_and_refuses_once_it_is_gone(project):
    def forget(name):
        project.git("branch", "-D", name)
        project.git("reflog", "expire", "--expire=now", "--all")
        project.git("gc", "-q", "--prune=now")

    branch(project, "change", calc=ADD)
    register_gates(project, tests="test -e calc.py")
    first = run(project, "change")
    project.git("branch", "squashed", project.git("commit-tree", "-m", "Again", "change^{tree}"))
    forget("change")
    assert project.tracker.replay_episode(first.id).verdict == "pass"
    with refused("candidate_tree_mismatch"):
        project.tracker.replay_episode(first.id, tree="main")
    forget("squashed")
    assert project.error("episode", "replay", first.id, status=4)["code"] == (
        "candidate_tree_unresolved"
    )


def test_a_patch_is_judged_on_its_base_and_replayed_only_as_itself(project):
    branch(project, "change", calc=ADD)
    project.write("fix.patch", project.git("diff", "main", "change"))  # Without its last newline.
    project.write("other.patch", project.git("diff", "change", "main") + "\n")
    register_gates(project, tests="test -e calc.py")
    done = run(project, None, patch="fix.patch")
    assert (done.verdict, done.candidate_tree) == ("pass", project.git("rev-parse", "change:"))
    with refused("patch_does_not_apply"):
        run(project, None, patch="other.patch")
    with refused("candidate_patch_mismatch"):
        run(project, "main", patch="fix.patch", base="main")

    reported = project.tracker.record_episode(env="ci", results={"tests": 0}, patch="fix.patch")
    for code, given in (
        ("candidate_tree_unresolved", {}),
        ("candidate_tree_unrecorded", {"tree": "change"}),
        ("candidate_patch_mismatch", {"patch": "other.patch"}),
    ):
        with refused(code):
            project.tracker.replay_episode(reported.id, **given)
    assert project.tracker.replay_episode(reported.id, patch="fix.patch").moved == []


def test_bad_input_is_refused_before_anything_starts(project, tmp_path):
    branch(project, "leak", settings=f'KEY = "{TOKEN}"\n')
    project.write("leak.patch", project.git("diff", "main", "leak") + "\n")
    project.write("empty.patch", "\n")
    project.write("gates.json", gate_spec(tests=f"touch {tmp_path}/ran"))
    for status, code, *given in (
        (2, "missing_candidate"),
        (4, "candidate_tree_unresolved", "--tree", "f" * 40),
        (4, "candidate_tree_unresolved", "--tree", "--all"),
        (4, "candidate_tree_unresolved", "--tree", "HEAD:rewards.py"),
        (4, "candidate_tree_unresolved", "--tree", "HEAD", "--base", "nowhere"),
        (4, "credential_detected", "--tree", "leak"),
        (4, "credential_detected", "--patch", "leak.patch"),
        (4, "credential_detected", "--tree", "HEAD", "--pull-request", "https://a:b@example.com/1"),
        (2, "empty_patch", "--patch", "empty.patch"),
        (2, "file_read_failed", "--patch", "absent.patch"),
        (2, "invalid_timeout", "--tree", "HEAD", "--timeout", "0"),
    ):
        error = project.error("episode", "run", "--env", "gates.json", *given, status=status)
        assert error["code"] == code and TOKEN not in str(error), given
    before = project.tip()
    allowed = ("episode", "run", "--env", "gates.json", "--tree", "leak", "--allow-secrets")
    assert "Dry run" in project.text(*allowed, "--dry-run")
    assert project.tip() == before and not (tmp_path / "ran").exists()
    assert project.data(*allowed)["verdict"] == "pass"


def test_a_change_that_removes_a_credential_is_judged(project):
    project.write("settings.py", f'KEY = "{TOKEN}"\n')
    project.commit()
    branch(project, "mend", settings="KEY = None\n")
    register_gates(project, tests="true")
    assert run(project, "mend").verdict == "pass"


def test_another_clones_gates_are_shown_and_run_only_on_a_yes(project, tmp_path, caplog):
    ran = tmp_path / "ran"
    register_gates(project, tests=f"touch {ran}")
    project.commit()
    clone = clone_of(project, tmp_path / "clone")  # The same author, commit and files.
    asked = ("episode", "run", "--env", "ci", "--tree", "HEAD")
    assert clone.error(*asked, status=4, stdin="y\n")["code"] == "consent_required"
    assert f"tests: touch {ran}" in caplog.text and not ran.exists()
    assert clone.data(*asked, "--yes")["verdict"] == "pass" and ran.exists()
    assert clone.error(*asked, status=4)["code"] == "consent_required"
    clone.data("episode", "env", "register", "--file", "gates.json")
    assert clone.data(*asked)["verdict"] == "pass"


def test_our_own_gates_do_not_run_unasked_on_a_tree_that_another_clone_chose(project, tmp_path):
    register_gates(project, tests="true")
    project.commit()
    theirs = run(project)
    clone = clone_of(project, tmp_path / "clone")
    clone.tracker.register_gate_environment("gates.json")
    with refused("consent_required"):
        clone.tracker.replay_episode(theirs.id)
    assert clone.tracker.replay_episode(theirs.id, tree="HEAD").verdict == "pass"


def test_a_recorded_commit_that_does_not_hold_the_tree_is_not_used(project):
    other = branch(project, "change", calc=ADD)
    change = Change(project.git("rev-parse", "main:"), other, None, None)
    with scratch_checkout(project.tracker, change) as folder:
        assert "rewards.py" in os.listdir(folder) and "calc.py" not in os.listdir(folder)


@pytest.mark.parametrize(("typed", "status"), [(b"y\n", 0), (b"\n", 4)])
def test_at_a_terminal_it_asks_and_the_default_is_no(project, tmp_path, typed, status):
    register_gates(project, tests="true")
    project.commit()
    clone = clone_of(project, tmp_path / "clone")
    ours, theirs = os.openpty()
    os.write(ours, typed)
    command = [RLTRACK, "episode", "run", "--env", "ci", "--tree", "HEAD"]
    done = subprocess.run(command, cwd=clone.root, stdin=theirs, stderr=theirs, stdout=theirs)
    os.close(theirs)
    os.close(ours)
    assert (done.returncode, len(clone.tracker.episodes())) == (status, 0 if status else 1)


def test_a_candidate_cannot_pass_by_rewriting_the_script_that_checks_it(project):
    project.write("check.py", "import calc")
    register_gates(project, {"sources": ["check.py"]}, tests=f"{PYTHON} check.py")
    project.commit()
    branch(project, "cheat", check="")
    for flags in ((), ("--dry-run",)):
        error = project.error("episode", "run", "--env", "ci", "--tree", "cheat", *flags, status=4)
        assert (error["code"], error["details"]["files"]) == (
            "candidate_changes_gates",
            ["check.py"],
        )
    assert run(project).verdict == "fail"
    project.git("switch", "-q", "cheat")  # Then its script is a version of its own.
    assert run(project).verdict == "pass"
    assert len({row.env for row in project.tracker.episodes()}) == 2


def test_gates_import_the_candidate_ahead_of_an_editable_install(project, tmp_path):
    project.write("pyproject.toml", "")
    project.write("src/calc.py", ADD)
    installed = (
        f"import sys; sys.path.append({str(project.root / 'src')!r})"  # As a .pth file does.
    )
    register_gates(project, tests=f'{PYTHON} -c "{installed}; import calc; assert calc.add(1, 1)"')
    project.commit()
    branch(project, "bad", **{"src/calc": ADD.replace("+", "-")})
    assert [run(project, tree).verdict for tree in ("main", "bad")] == ["pass", "fail"]


def test_a_replay_keeps_the_episodes_time_limit(project):
    register_gates(project, slow="sleep 5")
    assert project.tracker.replay_episode(run(project, timeout=0.05).id).moved == []
