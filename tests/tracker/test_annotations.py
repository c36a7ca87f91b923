import shutil
import time

import pytest
from project import HOLDOUT, Project, refused, sha


def copy_of(project, name):
    shutil.copytree(
        project.root, project.root.parent / name, ignore=shutil.ignore_patterns("index")
    )
    return Project(project.root.parent / name)


def exchange(a, b):
    for taker, giver in ((a, b), (b, a)):
        taker.git("fetch", "-q", str(giver.root), "+refs/notes/rltrack:refs/notes/rltrack")
        taker.tracker.runs()


@pytest.fixture
def run(project):
    return project.train("ppo", score=0.9).id


def test_a_rename_shows_everywhere_and_frees_the_old_name(project, run):
    assert "Renamed ppo to baseline" in project.text("rename", "ppo", "baseline")

    assert project.tracker.run("baseline").name == project.tracker.runs()[0].name == "baseline"
    assert "renamed to baseline" in project.text("history", "baseline")
    assert "baseline" in project.text("leaderboard", "holdout")
    assert project.tracker.rename("baseline", "baseline").created is False
    with refused("not_found"):
        project.tracker.run("ppo")
    assert project.tracker.create_run("ppo", env="grid").id == project.tracker.run("ppo").id != run


def test_a_name_in_use_is_refused(project, run):
    project.train("other")
    project.tracker.rename("other", "taken")

    assert project.error("rename", "ppo", "taken", status=4)["code"] == "name_taken"
    assert project.error("rename", "ppo", " ", status=2)["code"] == "empty_name"
    with refused("name_taken"):
        project.tracker.create_run("taken", env="grid")


def test_a_rename_washes_nothing_off(project, run):
    project.text("contamination", "declare", "holdout", "grid")
    for old, new in (("grid", "maze"), ("holdout", "exam"), ("ppo", "new"), ("ppo.pt", "best")):
        project.tracker.rename(old, new)

    verdict = project.cli("--json", "contamination", "check", "exam", "best")[1]
    assert '"verdict": "contaminated"' in verdict
    project.write("ppo.pt", "overwritten")
    with refused("checkpoint_was_mutated"):
        project.tracker.record_eval(benchmark="exam", checkpoint="ppo.pt", score=1.0)
    project.write("rewards.py", "edited")
    assert {result.name for result in project.tracker.status().stale} >= {"new", "best"}


def test_order_comes_from_edges_though_the_clock_runs_backwards(project, run, monkeypatch):
    for hour, word in enumerate(("first", "second", "third")):
        monkeypatch.setattr(time, "time_ns", lambda hour=hour: (10**9 - 3600 * hour) * 10**9)
        project.tracker.rename(run, word)
        project.tracker.note(run, word)
        project.tracker.tag(run, "keep", remove=word == "second")

    shown = project.tracker.show(run)
    assert (shown.name, shown.tags) == ("third", ["keep"])
    assert [note.detail for note in shown.notes] == ["first", "second", "third"]


def test_clones_that_annotate_apart_agree_afterwards(project, run):
    project.tracker.tag(run, "keep")
    other = copy_of(project, "other")
    for clone, word in ((project, "ours"), (other, "theirs")):
        clone.tracker.rename(run, word)
        clone.tracker.note(run, word)
        clone.tracker.tag(run, "keep", remove=True)
    other.tracker.tag(run, "keep")

    exchange(project, other)

    shown = project.tracker.show("ours")
    assert shown == other.tracker.show("theirs")
    assert sorted([shown.name, *shown.other_names]) == ["ours", "theirs"]
    assert (shown.tags, len(shown.notes)) == (["keep"], 2)
    project.tracker.rename(run, "settled")
    assert project.tracker.show("settled").other_names == []


def test_retracting_an_annotation_undoes_it(project, run):
    tracker = project.tracker
    made = [tracker.rename(run, "new"), tracker.tag(run, "best"), tracker.note(run, "oops")]
    for each in made:
        tracker.retract(each.id, reason="mistake")

    assert [(row.name, row.tags) for row in tracker.runs()] == [("ppo", [])]
    assert tracker.show("ppo").notes == []
    tracker.reinstate(made[0].id)
    assert tracker.runs()[0].name == "new"


def test_a_tag_is_listed_and_stands_for_its_record(project, run):
    assert project.data("tag", "ppo", "best")["created"] is True
    assert project.data("tag", "ppo", "best")["created"] is False

    assert project.data("run", "list")["rows"][0]["tags"] == ["best"]
    assert project.tracker.run("tag:best").id == run
    assert project.error("tag", "ppo", "a,b", status=2)["code"] == "invalid_tag"
    assert "has no tags" in project.text("tag", "ppo", "best", "--remove")
    with refused("not_found"):
        project.tracker.run("tag:best")


def test_a_note_is_shown_as_text(project, run):
    project.text("note", "ppo", "one\ntwo \x1b[2J")

    assert "    one\n    two \\x1b[2J\n" in project.text("show", "ppo")


def test_show_says_that_a_renamed_generation_is_still_void(project):
    project.write("benchmarks/proxy.json", HOLDOUT | {"name": "proxy", "held_out": False})
    project.tracker.register_benchmark("benchmarks/proxy.json")
    for step in (
        f"generation register g0 --checkpoint {sha(0)}",
        f"eval record --checkpoint {sha(0)} --benchmark holdout --score 0.5",
        "approval grant q1 --promotions 1 --proxy proxy --held-out holdout",
    ):
        project.text(*step.split())
    project.train("collect", score=0.6, policy=sha(0))
    project.tracker.record_eval(benchmark="proxy", checkpoint="collect.pt", score=0.7)
    for step in (
        "generation register g1 --parent g0 --checkpoint collect.pt --collection-run collect",
        "generation promote g1 --approval q1",
        "contamination declare holdout grid",
        "rename g1 fresh",
    ):
        project.text(*step.split())
    assert "but it rests on fresh, which is void" in project.text("why", "collect.pt")

    assert project.text("show", "fresh").startswith("generation fresh  void\n")


@pytest.mark.parametrize("reference", ["maze", "maze@1"])
def test_a_renamed_environment_whose_files_changed_gets_a_new_version(project, reference):
    old = project.tracker.rename("grid", "maze").subject
    project.write("rewards.py", "changed = True")

    used = project.tracker.create_run("ppo", env=reference).env

    assert used == project.tracker.environment("grid").id != old
    with refused("environment_was_mutated"):
        project.tracker.create_run("by-id", env=old)
