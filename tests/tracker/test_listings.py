import pytest
from lineages import Programme
from project import HOLDOUT, refused, sha

from rltrack.tracker import lineage


def scores(project, **filters):
    return [row.score for row in project.tracker.evals(**filters)]


def names(listing):
    return [row.name for row in listing]


@pytest.mark.heavy
def test_scores_are_listed_newest_first_by_benchmark_checkpoint_or_run(project):
    assert "eval record" in project.text("eval", "list")
    project.train("a", 0.9)
    project.train("b", 0.5)
    other = HOLDOUT | {"name": "other"}
    project.tracker.record_eval(benchmark=other, checkpoint="a.pt", score=0.1, seed=3)
    project.tracker.record_eval(benchmark=other | {"version": "2"}, checkpoint=sha(1), score=0.2)
    project.tracker.save_checkpoint("b", sha(1))  # Its maker is learnt after its score.

    assert scores(project) == [0.2, 0.1, 0.5, 0.9]
    assert scores(project, benchmark="other") == [0.2, 0.1]
    assert scores(project, checkpoint="a.pt") == scores(project, run="a") == [0.1, 0.9]
    assert scores(project, run="b") == [0.2, 0.5]
    assert scores(project, run="a", checkpoint="a.pt", benchmark="holdout") == [0.9]
    assert project.text("eval", "list", "--run", "b", "--checkpoint", "a.pt") == "None match.\n"
    page = project.data("eval", "list", "--limit", 2, "--offset", 1)
    assert ([row["seed"] for row in page["rows"]], page["next"]) == ([3, None], 3)
    assert project.tracker.evals(limit=2, offset=2).next is None
    last = project.text("eval", "list").splitlines()[-1].split()[1:]
    assert last == ["holdout@1", "a.pt", "a", "0.9", "pass", "-", "reported", "current"]


@pytest.mark.heavy
def test_a_checkpoint_is_listed_once_with_all_that_made_it(project):
    first, second = project.train("a"), project.train("b")
    project.tracker.save_checkpoint("b", "a.pt", step=7)
    project.tracker.save_checkpoint("a", "a.pt")
    project.tracker.derive_checkpoint(sha(2), ["b.pt", sha(1)], name="soup")

    soup, outside, twice, _ = project.tracker.checkpoints()

    assert (soup.name, soup.sha256, outside.made_by) == ("soup", sha(2)[7:], [])
    assert (twice.name, twice.step, set(twice.made_by)) == ("a.pt", 7, {first.id, second.id})
    assert names(project.tracker.checkpoints(run="b")) == ["a.pt", "b.pt"]
    assert "external" in project.text("checkpoint", "list")


@pytest.mark.heavy
def test_listings_show_what_is_stale_and_leave_out_what_was_retracted(project):
    project.train("old", 0.1)
    project.write("rewards.py", "changed = True\n")
    project.train("new", 0.2)
    project.train("wrong", 0.3)
    project.tracker.retract("wrong.pt", reason="cut short")
    project.tracker.retract(project.tracker.evals()[0].id, reason="cut short")

    for listed in (project.tracker.evals, project.tracker.checkpoints):
        assert [(row.state, row.stale) for row in listed()] == [("current", False), ("stale", True)]
        assert listed(state="stale").rows == listed().rows[1:]
        assert listed(state="retracted").rows == listed(retracted=True).rows[:1]
        assert listed(retracted=True)[0].state == "retracted"
        with refused("invalid_value"):
            listed(state="fresh")
        with refused("invalid_limit"):
            listed(offset=-1)


@pytest.fixture
def forked(tmp_path):
    """g0 → g1 → g2 → g3, with a candidate beside g2 and two after g3."""
    programme = Programme.start(tmp_path / "project")
    programme.grant()
    for n in (1, 2, 3):
        programme.promoted(f"g{n}", 0.5 + n / 10, 0.5 + n / 8, parent=f"g{n - 1}")
    for name, parent in (("x", "g3"), ("y", "g3"), ("z", "g1")):
        programme.candidate(name, parent=parent)
    return programme


@pytest.mark.heavy
def test_generations_are_listed_with_their_standing(forked):
    listed = forked.tracker.generations
    assert names(listed()) == ["z", "y", "x", "g3", "g2", "g1", "g0"]
    assert names(listed(parent="g1")) == ["z", "g2"]
    assert (names(page := listed(promoted=True, limit=2)), page.next) == (["g3", "g2"], 2)

    forked.tracker.retract("g3", reason="wrong weights")
    forked.write("rewards.py", "changed = True\n")

    assert names(listed(promoted=True)) == ["g2", "g1"]
    assert names(listed(state="stale")) == ["z", "g2", "g1"]
    assert "g3" not in names(listed()) and "g3" in names(listed(retracted=True))
    row = forked.text("generation", "list", "--parent", "g0").splitlines()[1].split()
    assert row[2:] == ["promoted", "stale", "g0", "g1.pt", "0.6", "q1"]


@pytest.mark.heavy
def test_written_out_a_line_repeats_only_the_nearest_shared_ancestors(forked, monkeypatch):
    def lines(*options):
        found = forked.data("lineage", "--gap-window", 2, *options)["ancestries"]
        return [([h["name"] for h in e["hops"]], e["omitted"], e["widening"]) for e in found]

    trunk = ["g0", "g1", "g2", "g3"]
    whole = [([*trunk, "x"], 0, True), ([*trunk, "y"], 0, True), (["g0", "g1", "z"], 0, False)]
    assert lines() == whole

    monkeypatch.setattr(lineage, "_MOST_REPEATED", 1)

    assert lines() == [whole[0], (["g2", "g3", "y"], 2, True), whole[2]]
    assert lines("--whole") == whole
    assert lines("y") == [whole[1]]
