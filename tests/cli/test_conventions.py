import errno
import os
import subprocess
import sys

import click
import pytest
from project import GRID, HOLDOUT, REWARDS, RLTRACK, Project, sha

from rltrack.cli import COMMANDS, SECTIONS, root
from rltrack.cli.suggestions import GUESSES
from rltrack.cli.text import sparkline, table


def every_command(command=root, path=()):
    context = click.Context(command)
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        child = command.get_command(context, name)
        yield (*path, name), child
        yield from every_command(child, (*path, name))


def test_every_command_has_help_with_an_example_and_takes_json():
    for path, command in every_command():
        assert command.help, path
        assert "Example: rltrack" in command.epilog and path[0] in command.epilog, path
        assert any("--json" in option.opts for option in command.params), path


def test_the_root_help_repeats_each_commands_own_first_line():
    listed = {name: text for section in SECTIONS.values() for name, (_, text) in section.items()}
    own = {name: root.get_command(None, name).help.split("\n")[0] for name in COMMANDS}
    assert listed == own


@pytest.mark.parametrize("arguments", [["--help"], ["run", "list"], ["status"]])
def test_light_commands_load_nothing_heavy(project, arguments):
    project.train("a")
    heavy = {"networkx", "numpy", "pydantic", "pygit2", "rich", "scipy", "torch"}
    code = "import sys; from rltrack.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    loaded = project.python(code, *arguments).communicate()[0].split()
    assert "rltrack.cli" in loaded
    assert heavy.isdisjoint(loaded)


def test_every_view_renders_for_people(project):
    project.train("a", 0.9, seed=1, config={"lr": 0.1})
    project.write("rewards.py", "def reward(goal):\n    return 2\n")
    expected = {
        "env list": "stale",
        "env show grid": "maze-1",
        "env diff grid": "+    return 2",
        "benchmark list": "holdout@1",
        "benchmark show holdout": "success_rate",
        "run list": "finished",
        "run show a": "a.pt",
        "run metrics a": "return",
        "leaderboard holdout": "grid@1 → a",
        "invalidate rewards.py": "would invalidate 3 results",
        "why a.pt": "grid@1 → a → a.pt",
        "show a": "trained_on",
        "history": "holdout 0.9 (a)",
        "history a": "finished",
    }
    for command, text in expected.items():
        assert text in project.text(*command.split()), command
        assert project.data(*command.split()), command


def test_exit_statuses(project):
    assert project.error("run", "start", "a", status=2)["code"] == "missing_argument"
    assert project.error("frobnicate", status=2)["code"] == "invalid_usage"
    assert project.error("run", status=2)["code"] == "invalid_usage"
    assert project.error("run", "show", "nobody", status=3)["code"] == "not_found"
    assert project.error("run", "show", "grid", status=4)["code"] == "wrong_item_type"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("promote g1", "`rltrack generation promote`"),
        ("stauts", "`rltrack status`"),
        ("runs", "`rltrack run`"),
        ("run lst", "`rltrack run list`"),
        ("diff", "`rltrack env diff` or `rltrack benchmark diff`"),
        ("env status", "`rltrack status`"),
        ("push", "`rltrack sync`"),
        ("generation ls", "`rltrack generation list`"),
        ("help run start", "`rltrack run start --help`"),
        ("run list --env grid", "`--where env=VALUE`"),
        ("frobnicate", "See `rltrack --help`"),
        ("env register grid.yaml", "Example: rltrack env register --file"),
    ],
)
def test_a_near_miss_is_told_what_to_type(tmp_path, typed, meant):
    status, _, stderr = Project(tmp_path).cli(*typed.split())
    assert status == 2 and meant in stderr.partition("hint: ")[2]


@pytest.mark.heavy
def test_the_usual_slips_are_answered_with_what_to_do(project):
    project.train("a", config={"lr": 1})
    project.tracker.register_generation("g0", checkpoint="a.pt")
    score = ("eval", "record", "--benchmark", "holdout", "--score", 1, "--checkpoint")
    child = ("generation", "register", "g1", "--parent", "g0", "--checkpoint", sha(1))

    assert "`rltrack checkpoint list --run run-" in project.error(*score, "a", status=4)["hint"]
    assert "Its weights are a.pt (checkpoint-" in project.error(*score, "g0", status=4)["hint"]
    assert "`rltrack checkpoint list`" in project.error(*score, "b.pt", status=3)["hint"]
    assert (
        "names no --policy" in project.error(*child, "--collection-run", "a", status=4)["message"]
    )
    for order in ("metrics.retrun", "-config.lrr"):
        assert "does not order them" in project.text("run", "list", "--sort", order)
    assert "not order" not in project.text("run", "list", "--sort", "config.lr,metrics.return.max")
    assert "python 3." in project.text("run", "show", "a")
    assert project.text("retract", "a", "--reason", "wrong").startswith("Retracted a (")


def test_every_guess_leads_to_a_command():
    commands = {" ".join(path) for path, _ in every_command()}
    assert set(GUESSES.values()) <= commands
    assert commands.isdisjoint(GUESSES)


def test_a_groups_help_cuts_no_summary_short(tmp_path):
    words = Project(tmp_path).text("run", "--help").split()
    assert "a file, a folder or sha256:HEX." in " ".join(words)


@pytest.mark.parametrize("noun", ["env", "benchmark"])
def test_the_spec_that_help_shows_can_be_registered(project, noun):
    spec = project.text(noun, "register", "--help").split("in YAML:\n")[1].split("\n\n")[0]
    assert project.data(noun, "register", "--file", "-", stdin=spec)["version"] == "1"


def test_a_diff_that_only_ends_a_last_line_does_not_claim_to_lack_the_text(project):
    project.write("rewards.py", REWARDS.rstrip())
    assert project.text("env", "diff", "grid").splitlines()[1] == "  rewards.py changed"


def test_a_diff_shows_a_change_however_small(project):
    project.write(
        "envs/grid.json", GRID | {"reward_specification": {"goal": 1, "step": -0.01000001}}
    )
    assert "-0.01 → -0.01000001" in project.text("env", "diff", "grid")


def test_the_noun_says_which_of_two_namesakes_is_meant(project):
    project.write("score.py", "A = 1\n")
    project.write("grid.json", HOLDOUT | {"name": "grid", "sources": ["score.py"]})
    benchmark = project.tracker.register_benchmark("grid.json").id
    project.write("score.py", "A = 2\n")

    for verb in ("retire", "equate"):
        refusal = project.error("env", verb, "grid", "--reason", "meant", status=4)
        assert refusal["code"] == "version_not_stale"
    assert project.data("env", "diff", "grid")["files"] == []
    assert project.data("benchmark", "diff", "grid", benchmark)["a"] == benchmark
    assert project.data("benchmark", "retire", "grid", "--reason", "meant")["created"]


def test_a_fault_of_ours_gives_no_traceback(project, monkeypatch):
    monkeypatch.delenv("RLTRACK_DEBUG")
    monkeypatch.setattr("rltrack.tracker.browse.history", lambda *given, **options: 1 / 0)
    assert project.error("history", status=1)["code"] == "internal_error"


def test_a_read_only_disk_is_no_fault_of_ours(project, monkeypatch):
    def fail(*given, **options):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr("rltrack.tracker.browse.history", fail)
    assert project.error("history", status=4)["code"] == "file_write_failed"


def test_outside_a_repository_and_before_init_it_says_what_to_do(tmp_path):
    project = Project(tmp_path)
    status, _, stderr = project.cli("status")
    assert status == 2 and "git init" in stderr
    project.git("init", "-q")
    project.write("grid.json", GRID | {"sources": []})
    for command in (["status"], ["env", "register", "--file", "grid.json"]):
        error = project.error(*command, status=2)
        assert (error["code"], error["hint"]) == ("not_initialized", "Run `rltrack init`.")


def test_commands_work_from_any_folder(project):
    inside = Project(project.root / "envs")
    assert inside.data("env", "register", "--file", "grid.json")["created"] is False
    inside.data("run", "start", "a", "--env", "envs/grid.json")
    assert [each["name"] for each in inside.data("invalidate", "../rewards.py")["invalidated"]] == [
        "a"
    ]


def test_a_dry_run_gives_the_verdict_and_writes_nothing(project):
    before = project.tip()
    assert project.data("run", "start", "a", "--env", "grid", "--dry-run")["dry_run"] is True
    assert project.tip() == before
    assert project.data("run", "list")["rows"] == []
    project.data("run", "start", "a", "--env", "grid")
    assert (
        project.error("run", "finish", "a", "--dry-run", status=4)["code"] == "run_has_no_metrics"
    )


def test_derive_takes_several_sources_after_one_from(project):
    made = project.data("checkpoint", "derive", sha(3), "--from", sha(1), sha(2))["id"]
    for source in (1, 2):
        assert [each["id"] for each in project.data("invalidate", sha(source))["invalidated"]] == [
            made
        ]


def test_names_cannot_drive_the_terminal(project):
    name = "a\x1b[2J\nb\x07"
    project.data("run", "start", name, "--env", "grid")
    project.data("run", "log", name, stdin='{"step": 0, "\\u001b[31m": 1}')
    for command in (["run", "list"], ["run", "show", name], ["history"], ["invalidate", "grid"]):
        text = project.text(*command)
        assert r"a\x1b[2J\nb\x07" in text
        assert "\x1b" not in text and "\x07" not in text
    assert project.data("run", "list")["rows"][0]["name"] == name


def test_a_narrow_terminal_cuts_the_widest_column(monkeypatch):
    rows = [("short", "x" * 60), ("漢字", "y")]
    assert list(table(rows)) == ["short  " + "x" * 60, "漢字   y"]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "20")
    assert next(table(rows)) == "short  " + "x" * 12 + "…"


def test_colour_goes_to_terminals_only_and_not_under_no_color(project):
    def through_a_terminal(**variables):
        ours, theirs = os.openpty()
        subprocess.run(
            [RLTRACK, "status"], cwd=project.root, stdout=theirs, env=os.environ | variables
        )
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal:
            return terminal.read(4096)

    assert b"\x1b[32mNothing is stale" in through_a_terminal(NO_COLOR="")
    assert through_a_terminal(NO_COLOR="1").startswith(b"Nothing is stale")


def test_sparklines_mark_divergence():
    assert sparkline([0, 7, float("nan"), 3]) == "▁█!▄"
    assert sparkline([-1.7e308, 1.7e308]) == "▁█"


def test_shell_completion_offers_verbs(project):
    asked = {
        "_RLTRACK_COMPLETE": "bash_complete",
        "COMP_WORDS": "rltrack run li",
        "COMP_CWORD": "2",
    }
    assert project.installed(env=os.environ | asked).stdout.split() == ["plain,list"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_output_to_a_full_disk_is_no_fault_of_ours(project, options):
    with open("/dev/full", "w") as full:
        command = [RLTRACK, "-C", project.root, "status", *options]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.split(":")[0]) == (4, "error (disk_full)")


@pytest.mark.heavy
def test_commands_run_without_standard_streams(project):
    script = '"$0" env list <&- >&- 2>&- || exit 9; "$0" env register --file - <&- >&-'
    done = subprocess.run(["sh", "-c", script, RLTRACK], cwd=project.root, capture_output=True)
    assert done.returncode == 2, done.stderr
