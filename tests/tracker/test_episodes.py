import pytest
from gated import LINK, TOKEN, branch, gate_spec, register_gates, report
from project import refused

from rltrack.records.edges import Edge
from rltrack.records.models.gates import Episode, Outcome
from rltrack.records.refusals import BadInput
from rltrack.tracker.pull_requests import normal_link

GATE = {"name": "tests", "command": "true"}


@pytest.fixture
def gated(project):
    register_gates(project, tests="true")
    return project


def test_a_bad_gate_spec_is_refused_with_its_own_code(project):
    for status, code, change in (
        (2, "invalid_gates", {"gates": []}),
        (2, "invalid_gates", {"gates": [{"name": "tests"}]}),
        (2, "invalid_gates", {"gates": [GATE | {"command": ["pytest", "-q"]}]}),
        (2, "invalid_gates", {"gates": [GATE | {"command": "a\0b"}]}),
        (2, "invalid_gates", {"gates": [GATE | {"timeout": 0}]}),
        (2, "invalid_gates", {"gates": [GATE | {"command": "sh '/home/ada/check.sh'"}]}),
        (2, "duplicate_gate_name", {"gates": [GATE, GATE]}),
        (2, "invalid_commit", {"commit": "main"}),
        (2, "invalid_verdict_rule", {"verdict_extraction": {"rule": "any"}}),
        (2, "empty_name", {"name": " "}),
        (4, "credential_detected", {"gates": [GATE | {"command": f"check --token {TOKEN}"}]}),
    ):
        project.write("gates.json", gate_spec(tests="true") | change)
        error = project.error("episode", "env", "register", "--file", "gates.json", status=status)
        assert error["code"] == code and TOKEN not in str(error), change


def test_a_gate_environment_has_one_id_however_it_is_written(gated):
    (first,) = gated.tracker.gate_environments()
    rule = "verdict_extraction: {rule: all_exit_zero}"
    gated.write(
        "ci.yaml", f"name: ci\nversion: 1\n{rule}\ngates:\n- name: tests\n  command: true\n"
    )
    again = gated.data("episode", "env", "register", "--file", "ci.yaml")
    assert (again["id"], again["created"]) == (first.id, False)
    assert "ci@1" in gated.text("episode", "env", "list")
    with refused("wrong_item_type"):
        report(gated, 1, env="grid")


def test_the_verdict_is_derived_and_a_repeated_report_is_one_episode(project):
    register_gates(project, lint="true", tests="true")
    asked = ("episode", "record", "--env", "ci", "--tree", "HEAD", "--pull-request", LINK(1))
    failed = project.data(*asked, "--gate", "tests=2", "--gate", "lint=0")
    assert (failed["verdict"], failed["evidence"]) == ("fail", "reported")
    again = project.data(*asked, "--results", "-", stdin='{"lint": 0, "tests": 2}')
    assert (again["id"], again["created"]) == (failed["id"], False)
    before = project.tip()
    assert "pass" in project.text(*asked, "--gate", "tests=0", "--gate", "lint=0", "--dry-run")
    assert project.tip() == before
    assert "tests" in project.text("episode", "list", "--pull-request", LINK(1))
    assert project.tracker.episodes(pull_request=LINK(2)).rows == []


def test_results_must_cover_exactly_the_declared_gates(project):
    register_gates(project, lint="true", tests="true")
    for status, code, *gates in (
        (4, "empty_gate_results"),
        (4, "missing_gate_result", "lint=0"),
        (4, "unknown_gate_result", "lint=0", "tests=0", "docs=0"),
        (2, "duplicate_gate_result", "lint=0", "tests=1", "tests=0"),
        (2, "invalid_gate_results", "lint=0", "tests=ok"),
    ):
        given = [word for gate in gates for word in ("--gate", gate)]
        asked = ("episode", "record", "--env", "ci", "--tree", "HEAD", *given)
        assert project.error(*asked, status=status)["code"] == code
    with refused("invalid_gate_results"):
        project.tracker.record_episode(env="ci", tree="HEAD", results={"lint": 0, "tests": False})


def test_episodes_go_stale_with_their_gates_and_the_sources_that_those_pin(project):
    project.write("check.sh", "true")
    register_gates(project, {"sources": ["check.sh"]}, tests="sh check.sh")
    first = report(project, 1)
    (affected,) = project.tracker.invalidate("ci").invalidated
    assert (affected.id, affected.kind) == (first.id, "episode")
    assert project.tracker.status().stale == []
    project.write("check.sh", "false")
    assert [each.id for each in project.tracker.status().stale] == [first.id]
    project.write("check.sh", "true")
    project.write("gates.json", gate_spec(tests="false"))
    assert project.tracker.episode(first.id).stale
    with refused("environment_was_mutated"):
        report(project, 1, env=first.env)
    assert report(project, 1).env != first.env


def test_the_gap_is_over_the_paired_cohort_with_the_rest_as_coverage(gated):
    assert gated.tracker.simreal_gap().gap is None
    for number, exit_code in ((1, 1), (1, 2), (1, 0), (2, 0), (3, 1)):
        report(gated, number, exit_code)
    unpaired = [report(gated, 4).id, report(gated, None).id]
    for number, merged in ((1, True), (2, False), (3, True)):
        gated.tracker.record_outcome(f"{LINK(number)}/files#top", merged=merged)
    lone = gated.tracker.record_outcome(LINK(9), merged=True)
    found = gated.tracker.simreal_gap()
    assert (found.passing_episodes, found.cohort_episodes) == (2, 5)
    assert (found.merged_requests, found.cohort_requests) == (2, 3)
    assert found.gap == pytest.approx(2 / 5 - 2 / 3)
    assert found.request_gap == pytest.approx((1 / 3 + 1 + 0) / 3 - 2 / 3)
    assert (found.false_passes, found.false_fails, found.reported_episodes) == (1, 1, 5)
    assert found.coverage.episodes_without_outcome == unpaired
    assert found.coverage.outcomes_without_episode == [lone.id]
    assert "2 of 5 episodes" in gated.text("simreal", "gap")


def test_stale_and_retracted_episodes_are_held_out_and_versions_are_shown_apart(gated):
    branch(gated, "other", calc="")
    old = report(gated, 1, 0)
    register_gates(gated, {"version": "2"}, tests="false")
    report(gated, 1, 1)
    wrong = report(gated, 1, 0, tree="other")
    gated.tracker.retract(wrong.id, reason="the wrong branch")
    gated.tracker.record_outcome(LINK(1), merged=False)
    found = gated.tracker.simreal_gap()
    assert (found.gap, found.cohort_episodes) == (0, 1)
    assert [(v.label, v.state, v.gap) for v in found.versions] == [
        ("ci@2", "current", 0),
        ("ci@1", "stale", 1),
    ]
    assert {each.id: each.state for each in found.stale} == {old.id: "stale", wrong.id: "retracted"}
    assert "ci@1 changed in this checkout: gates.json" in gated.text("simreal", "gap")
    assert gated.tracker.simreal_gap(env="ci@2").versions == found.versions[:1]
    gated.tracker.equate(old.env, reason="the same checks")
    assert [(v.label, v.gap) for v in gated.tracker.simreal_gap().versions] == [("ci@2", 0.5)]


def test_outcomes_that_disagree_refuse_until_one_is_retracted(gated):
    first = gated.tracker.record_outcome(LINK(1), merged=True)
    assert gated.tracker.record_outcome(LINK(1), merged=True).created is False
    asked = ("outcome", "record", "--pull-request", LINK(1), "--merged")
    assert gated.error(*asked, "false", status=4)["code"] == "outcome_conflict"
    assert gated.error(*asked, "maybe", status=2)["code"] == "invalid_usage"
    from_another_clone = Outcome(pull_request=LINK(1), merged=False)
    gated.tracker.write(lambda view: view.add(from_another_clone))
    with refused("outcome_conflict"):
        gated.tracker.simreal_gap()
    gated.tracker.retract(first.id, reason="it was closed")
    report(gated, 1)
    assert gated.tracker.simreal_gap().gap == 1
    assert LINK(1) in gated.text("outcome", "list")


def test_an_episode_cannot_pass_against_its_results_or_by_leaving_a_gate_out(gated):
    honest = report(gated, 1, 1)
    body = gated.tracker.show(honest.id).body
    with pytest.raises(BadInput, match="does not follow"):
        Episode.checked(body | {"verdict": "pass"})
    other = [body["gate_results"][0] | {"name": "docs", "exit_code": 0}]
    partial = Episode.checked(body | {"verdict": "pass", "gate_results": other})
    gated.tracker.write(lambda view: view.add(partial, [Edge("environment", honest.env)]))
    with refused("episode_unreadable"):
        gated.tracker.simreal_gap()


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (" HTTPS://Example.com/Team/App/pull/12/files?w=1#r3 ", LINK(12)),
        (
            "https://example.com/a/-/merge_requests/3/diffs",
            "https://example.com/a/-/merge_requests/3",
        ),
        ("https://Example.com/D123/", "https://example.com/D123"),
        ("https://example.com/review?id=4#top", "https://example.com/review?id=4"),
        ("https://example.com/#/c/5", "https://example.com/#/c/5"),
        ("team/app#12", "team/app#12"),
    ],
)
def test_each_request_has_one_link(given, expected):
    assert normal_link(given) == expected


@pytest.mark.parametrize(
    ("link", "code"),
    [
        (" ", "empty_pull_request"),
        ("a\x1b[2J", "invalid_pull_request"),
        (f"{LINK(1)}?token={TOKEN}", "credential_detected"),
    ],
)
def test_a_bad_link_is_refused(link, code):
    with refused(code):
        normal_link(link)


@pytest.mark.heavy
def test_a_report_on_a_candidate_with_other_checks_is_not_filed_under_ours(project):
    project.write("check.py", "import calc\n")
    project.write("fixture.pt", "No tree holds this, since git ignores it.")
    ours = register_gates(project, {"sources": ["check.py", "fixture.pt"]}, tests="python check.py")
    project.commit()
    branch(project, "cheat", check="")
    branch(project, "honest", calc="")
    cheat = project.git("diff", "main", "cheat")
    asked = ("episode", "record", "--env", "ci", "--gate", "tests=0")
    for code, candidate, patch in (
        ("candidate_changes_gates", ("--tree", "cheat"), None),
        ("candidate_changes_gates", ("--tree", "main~"), None),
        ("candidate_changes_gates", ("--patch", "-"), cheat),
        ("patch_does_not_apply", ("--patch", "-"), cheat.replace("calc", "other")),
    ):
        assert project.error(*asked, *candidate, stdin=patch, status=4)["code"] == code
    assert report(project, 1, tree="honest").env == ours
    for patch in (project.git("diff", "main", "honest"), "--- a/gone.py\n+++ b/gone.py\n"):
        assert project.data(*asked, "--patch", "-", stdin=patch)["env"] == ours

    project.git("switch", "-q", "cheat")  # Then its script is a version of its own.
    assert report(project, 2, tree="cheat").env != ours
    with refused("environment_was_mutated"):
        report(project, 3, tree="honest", env=ours)
