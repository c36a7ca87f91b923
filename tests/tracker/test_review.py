import json
import subprocess
import sys
from pathlib import Path

import pytest
from project import REWARDS, Project, refused
from ruamel.yaml import YAML

EDITED = REWARDS.replace("1.0", "2.0")


def names(results):
    return [result.name for result in results]


@pytest.fixture
def branch(project):
    """`idea` edits the reward that `old` trained on, and trains `new`."""
    project.train("old", score=0.9)
    project.git("switch", "-c", "idea")
    project.write("rewards.py", EDITED)
    project.commit()
    project.train("new")
    return project


def test_a_review_lists_what_a_branch_makes_stale_and_what_it_adds(branch):
    branch.git("switch", "main")  # The checkout plays no part.

    review = branch.tracker.review("main", "idea")

    assert [(each.name, each.files) for each in review.changed] == [("grid", ["rewards.py"])]
    assert names(review.stale) == ["old", "old.pt", "holdout 0.9 (old)"]
    assert names(review.added) == ["new", "new.pt"]
    status, report, _ = branch.cli("review", "main", "idea", "--check")
    assert status == 4
    assert "Makes 3 results stale" in report
    error = branch.error("review", "main", "idea", "--check", status=4)
    assert (error["code"], len(error["details"]["stale"])) == ("stale_results", 3)


def test_a_reward_edit_is_stale_on_its_branch_alone_until_it_is_squashed_in(branch):
    on_branch = branch.tracker.status().stale
    assert "old" in names(on_branch)

    branch.git("switch", "main")
    assert branch.tracker.status(check=True).counts["elsewhere"] == 2

    branch.git("merge", "--squash", "idea")
    branch.commit("Squashed")
    branch.git("branch", "-D", "idea")
    assert branch.tracker.status().stale == on_branch


@pytest.mark.heavy
def test_a_teammates_experiment_fails_main_only_after_a_squash_merge(project, tmp_path):
    project.train("old")
    project.git("clone", "-q", "--bare", ".", str(remote := tmp_path / "remote.git"))
    project.git("remote", "add", "origin", str(remote))
    project.git("push", "origin", "refs/notes/rltrack")
    project.git("clone", "-q", str(remote), str(tmp_path / "teammate"))
    teammate = Project(tmp_path / "teammate")
    teammate.tracker.init()
    teammate.git("switch", "-c", "idea")
    for name, rewards in (("abandoned", "draft = 1\n"), ("new", EDITED)):
        teammate.write("rewards.py", rewards)
        teammate.commit()
        teammate.train(name)
    teammate.git("push", "origin", "idea", "refs/notes/rltrack")
    project.git("fetch", "origin", "idea:idea", "+refs/notes/rltrack:refs/notes/rltrack")

    assert project.installed("status", "--check").returncode == 0

    project.git("merge", "--squash", "idea")
    project.commit("Squashed")
    assert project.installed("status", "--check").returncode == 4
    states = {run.name: run.state for run in project.tracker.runs()}
    assert states == {"old": "stale", "abandoned": "elsewhere", "new": "current"}


def test_a_shallow_clone_gives_the_same_verdict(branch, tmp_path):
    branch.git("clone", "-q", "--depth=1", branch.root.as_uri(), str(tmp_path / "ci"))
    ci = Project(tmp_path / "ci")
    ci.tracker.init()
    assert ci.error("review", "origin/main", status=3)["code"] == "not_found"
    ci.git("fetch", "--depth=1", "origin", "main")

    assert ci.data("review", "FETCH_HEAD") == branch.data("review", "main") | {"recorded": None}


@pytest.mark.parametrize("accept", ["retire", "equate"])
def test_an_accepted_change_passes_the_check(branch, accept):
    getattr(branch.tracker, accept)("grid", reason="meant")

    review = branch.tracker.review("main", check=True)

    assert (review.changed, names(review.retired)) == ([], ["grid"] * (accept == "retire"))


def test_what_was_stale_before_or_is_retracted_is_not_the_branchs_doing(branch):
    branch.git("switch", "-c", "later")
    branch.commit()
    branch.train("another-seed")

    review = branch.tracker.review("idea", check=True)
    assert names(review.recorded) == ["another-seed", "another-seed.pt"]

    branch.tracker.retract("old", reason="wrong seed")
    assert branch.tracker.review("main", check=True).stale == []


def test_users_text_stays_text_in_markdown(branch):
    branch.tracker.rename("old", "`x` @all <b>\n# [a](b)")

    markdown = branch.text("review", "main", "--format", "markdown")

    assert "- run `` `x` @all <b>\\n# [a](b) ``: " in markdown


@pytest.mark.parametrize("base", ["--all", "main..idea", "^main", "main:rewards.py", ""])
def test_what_is_not_one_commit_is_refused(project, base):
    with refused("not_found"):
        project.tracker.review(base)


@pytest.mark.heavy
def test_the_published_hook_stops_a_commit_under_real_pre_commit(project, tmp_path, monkeypatch):
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "cache"))
    manifest = Path(__file__).parents[2] / ".pre-commit-hooks.yaml"
    pre_commit = [sys.executable, "-m", "pre_commit"]
    subprocess.run([*pre_commit, "validate-manifest", manifest], check=True)
    # With the installed rltrack, since building the hook's own would need a network.
    hooks = [hook | {"language": "system"} for hook in YAML(typ="safe").load(manifest)]
    project.write(
        ".pre-commit-config.yaml", json.dumps({"repos": [{"repo": "local", "hooks": hooks}]})
    )
    project.commit()
    project.train("old")
    subprocess.run([*pre_commit, "install"], cwd=project.root, check=True)
    project.write("rewards.py", EDITED)
    project.write("README", "harmless")
    project.git("add", "README")
    project.git("commit", "-m", "The reward edit is not staged")

    command = ["git", "commit", "-am", "Edit the reward"]
    stopped = subprocess.run(command, cwd=project.root, capture_output=True, text=True)

    assert stopped.returncode == 1
    assert "Makes 2 results stale" in stopped.stderr
