import re
import subprocess

import pytest
from project import GRID, Project, refused, sha
from study_lab import GO, LEDGE, REPLICATE, Lab
from team import Team

from rltrack.records.documents import parse_document
from rltrack.records.edges import Edge, about
from rltrack.records.models.contracts import Terms
from rltrack.records.models.runs import Addendum
from rltrack.records.models.studies import Trial
from rltrack.rules.studies.contract import TOPICS
from rltrack.tracker.studies import decisions
from rltrack.tracker.studies.template import TEMPLATE

GAIN, LOSS = (0.9, 0.95, 1.0), (0.1, 0.15, 0.2)


@pytest.fixture
def lab(tmp_path):
    return Lab.start(tmp_path / "lab")


def test_a_contract_passes_through_three_states(tmp_path):
    lab = Lab.start(tmp_path / "lab", approve=False, hardware=None)
    assert lab.data("study", "plan")["status"] == "draft_blocked"
    assert lab.error("study", "confirm", "night", "all", status=4)["code"] == "contract_incomplete"
    assert lab.error("study", "confirm", "night", "vibes", status=2)["code"] == "invalid_topic"
    lab.edit(hardware={"judge_device": "cpu", "judge_model": "cpu"})
    assert lab.data("study", "plan")["missing"] == [*TOPICS, "approval"]
    lab.data("study", "confirm", "night", *TOPICS[1:])
    found = lab.data("study", "status", "night")
    assert found["status"] == "ready_for_user_confirmation"
    assert (found["missing"], found["training_allowed"]) == (["task", "approval"], False)
    assert found["terms"]["commands"] == {"train": "python3 train.py  --seed 0"}
    assert lab.error("study", "approve", "night", status=4)["code"] == "contract_incomplete"
    lab.data("study", "confirm", "night", "task")
    assert lab.data("study", "approve", "night")["status"] == "approved_for_launch"
    assert not lab.data("study", "approve", "night")["created"]
    assert not lab.data("study", "plan")["created"]


def test_editing_an_approved_contract_voids_the_approval(lab):
    lab.edit(budget__iterations=99)
    assert lab.tracker.study_status().missing == ["plan", "approval"]
    assert lab.tracker.plan_study().missing == ["budget", "approval"]
    lab.edit(budget__iterations=8)  # Going back is an edit too.
    assert lab.tracker.plan_study().missing == ["approval"]
    assert lab.approve(budget__iterations=9).study.budget["iterations"].limit == 9
    lab.tracker.revoke_approval("night/budget")
    assert lab.tracker.study_status().missing == ["approval"]


def test_the_drafted_contract_is_blocked_and_its_example_is_whole(project):
    assert "draft_blocked" in project.text("study", "init", "night")
    assert project.data("study", "plan")["study"]["unwritten"] == [*TOPICS]
    assert project.data("study", "report")["files"]
    example = re.sub("(?m)^# ", "", TEMPLATE.partition("\n")[2]).encode()
    assert None not in Terms.checked(parse_document(example, "a.yaml")).model_dump().values()


def test_an_unclear_task_study_or_candidate_is_a_question(lab):
    lab.tracker.init_study("other", task="swim")
    for command, noun in (("study init third", "task"), ("study next", "study")):
        assert lab.error(*command.split(), status=2)["code"] == f"ambiguous_{noun}"
    with refused("ambiguous_candidate"):
        lab.tracker.launch_candidate("baseline")
    with refused("study_mismatch"):
        lab.tracker.approve_study("night", candidate="other/baseline")
    assert lab.error("study", "init", "../up", "--task", "a", status=2)["code"].startswith(
        "invalid"
    )
    assert [row["task"] for row in lab.data("study", "list")["rows"]] == ["night", "swim"]


def test_a_plan_refuses_secrets_unknown_metrics_and_an_uncommitted_spec(tmp_path):
    lab = Lab.start(tmp_path / "lab", approve=False)
    for code, change in {
        "invalid_contract_baseline": {"baseline__command": ["train", "--password", "hunter2222"]},
        "invalid_formula": {"primary_metric__formula": "training_reward"},
        "source_not_found": {"task__env": "envs/none.json"},
    }.items():
        lab.changes = {}
        lab.edit(**change)
        assert lab.error("study", "plan", status=2)["code"] == code


@pytest.mark.heavy
def test_approving_needs_an_approvers_signature(tmp_path):
    lab, key = Lab.start(tmp_path / "lab", approve=False), tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    lab.data("approver", "add", "ada", "--key", f"{key}.pub", "--sign-with", key)
    for changes in ({}, {"budget__iterations": 99}):
        with refused("signature_required"):
            lab.approve(**changes)
        assert lab.data("study", "approve", "night", "--sign-with", key)["missing"] == []


@pytest.mark.heavy
def test_validation_checks_the_real_diff(tmp_path):
    lab = Lab.start(tmp_path / "lab", scope__forbidden=["ledge.py"], budget__failures=99)
    cases = [
        ("empty_candidate", "algorithm", {}),
        ("protocol_changed", "algorithm", {"evaluate.py": ("/ worlds", "")}),
        ("metric_changed", "algorithm", {"studies/night.yaml": ("0.05", "0.001")}),
        ("out_of_scope", "reward_code", {"ledge.py": ("0.25", "0")}),
        ("out_of_scope", "algorithm", {"requirements.txt": ("", "numpy")}),
        ("out_of_scope", "reward_parameters", {"train.py": ("64", "32")}),
        ("out_of_scope", "reward_parameters", {"config.json": ('"goal": 1.0', '"goal": 2.0')}),
        ("out_of_scope", "reward_parameters", {"config.json": ('"alive": 0.0', '"alive": 6')}),
        ("out_of_scope", "reward_parameters", {"config.json": ("{", "")}),
    ]
    for number, (code, kind, edits) in enumerate(cases):
        folder = lab.propose(f"c{number}", kind, edits)
        if edits:  # Hiding an edit from the worktree's index hides nothing.
            Project(folder).git("update-index", "--assume-unchanged", *edits, check=False)
        with refused(code):
            lab.tracker.validate_candidate(f"c{number}")
        assert lab.row(f"c{number}").status == "refused"
    (link := lab.propose("link", "algorithm") / "train.py").unlink()
    link.symlink_to("evaluate.py")
    with refused("out_of_scope"):
        lab.tracker.validate_candidate("link")


@pytest.mark.heavy
def test_each_kind_needs_its_own_evidence(tmp_path):
    kinds = ("reward_code", "randomization", "generated_environment")
    lab = Lab.start(tmp_path / "lab", scope__allowed={kind: {"*": "any"} for kind in kinds})
    lab.evidence("baseline")
    term = {
        "ledge.py": (
            "        reward = ",
            "        bonus_reward = 1\n        reward = bonus_reward + ",
        )
    }
    two = {"config.json": ('"alive": 0.0', '"alive": 1, "wind": 2')}
    for code, name, kind, edits, options in [
        ("reflection_required", "a", "reward_code", term, {"reflection": "No series back this."}),
        ("probe_required", "b", "randomization", two, {}),
        ("rollback_required", "c", "generated_environment", term, {}),
    ]:
        lab.propose(name, kind, edits, **options)
        with refused(code):
            lab.tracker.validate_candidate(name)
    lab.propose("alive", "randomization")
    lab.tracker.validate_candidate("alive")
    lab.evidence("alive", LOSS)
    lab.tracker.decide_candidate("alive")
    lab.propose("d", "randomization", two, probe="alive")
    lab.propose("e", "randomization", two, no_probe_reason="They only act together.")
    lab.propose("f", "generated_environment", term, rollback="If it scores less.")
    lab.approve(scope__reflection_exception="The reward has one part.")
    sizes = {name: lab.tracker.validate_candidate(name).candidate.complexity for name in "adef"}
    assert (sizes["a"].new_reward_terms, sizes["a"].lines_added) == (1, 2)
    assert (sizes["d"].new_parameters, sizes["d"].files) == (1, 1)
    assert lab.tracker.study_status().queue == [f"night/{name}" for name in "bdeacf"]


@pytest.mark.heavy
def test_candidates_move_onto_the_incumbent_and_reverting_moves_it_back(lab):
    lab.write("train.py", "my own uncommitted work")
    before = lab.git("status", "--porcelain"), lab.git("rev-parse", "HEAD")
    lab.evidence("baseline")
    folders = {name: lab.propose(name) for name in ("shaping", "alive", "nudge")}
    for name in folders:
        lab.tracker.validate_candidate(name)
    with refused("evidence_missing"):
        lab.tracker.decide_candidate("shaping")
    lab.evidence("shaping", GAIN)
    assert lab.tracker.decide_candidate("shaping").verdict == "accepted"
    assert lab.refusal("alive")["code"] == "candidate_not_validated"
    lab.tracker.validate_candidate("alive")
    assert '"progress": 0.1' in (folders["alive"] / "config.json").read_text()
    with refused("candidate_conflict"):
        lab.tracker.validate_candidate("nudge")
    lab.evidence("alive", [0.5])
    with refused("candidate_has_successor"):
        lab.tracker.revert_candidate("shaping")
    lab.tracker.revert_candidate("alive")
    assert lab.data("candidate", "revert", "shaping")["status"] == "reverted"
    assert lab.tracker.study_status().incumbent == "night/baseline"
    assert (folders["shaping"] / "config.json").read_text() == (LEDGE / "config.json").read_text()
    assert (lab.git("status", "--porcelain"), lab.git("rev-parse", "HEAD")) == before
    assert (lab.root / "train.py").read_text() == "my own uncommitted work"


@pytest.mark.heavy
def test_retracting_its_evidence_voids_an_acceptance(lab):
    lab.evidence("baseline")
    lab.ready("a")
    judgment, *_ = lab.evidence("a", GAIN)
    lab.tracker.decide_candidate("a")
    lab.tracker.retract(judgment, reason="The machine was faulty.")
    assert (lab.row("a").status, lab.tracker.study_status().incumbent) == ("void", "night/baseline")


@pytest.mark.heavy
@pytest.mark.parametrize("retracted", ["trial", "grid", "named", "pretraining"])
def test_retracting_any_input_of_a_trial_voids_an_acceptance(lab, retracted):
    lab.evidence("baseline")
    lab.ready("a")
    judgment, *_ = lab.evidence("a", GAIN)
    lab.tracker.decide_candidate("a")
    spec, study = GRID | {"sources": []}, lab.campaign.study.id
    named = lab.tracker.register_environment(spec | {"name": "named"}).id
    base = lab.tracker.start_run("pretraining", env=spec | {"name": "early"}).checkpoint(sha(1))
    run = lab.tracker.start_run("trial", env=spec, base=base.id).id

    def operation(view):
        launch = view.facts.get(judgment).body["launch"]
        view.add(Trial.checked({"launch": launch, "run": run}), [about(study)])
        nothing_else = Addendum.checked(dict.fromkeys(Addendum.model_fields) | {"attempt": 1})
        view.add(nothing_else, [about(run), Edge("trained_on", named, run)])

    lab.tracker.write(operation)
    assert lab.row("a").status == "accepted"
    lab.tracker.retract(retracted, reason="It was wrong.")
    assert lab.row("a").status == "void"


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("rule", "changes", "evidence"),
    [
        ("no_candidates", {"budget__patience": 3}, {"scores": LOSS}),
        ("patience_exceeded", {"budget__patience": 2}, {"scores": LOSS}),
        ("repeated_crash_failures", {}, {"fault": "training_failed"}),
        ("repeated_extraction_failures", {}, {"fault": "checkpoint_missing"}),
        ("repeated_guardrail_failures", {}, {"scores": GAIN, "falls": 0.5}),
    ],
)
def test_streaks_stop_a_study(tmp_path, rule, changes, evidence):
    lab = Lab.start(tmp_path / "lab", budget__failures=2, **changes)
    lab.evidence("baseline")
    lab.decided("a", **evidence)
    assert lab.tracker.study_next().stop == "no_candidates"
    lab.decided("b", **evidence)
    assert lab.data("study", "next")["stop"] == rule


@pytest.mark.heavy
def test_refusals_and_the_target_stop_a_study(tmp_path):
    lab = Lab.start(tmp_path / "lab", budget__failures=2, primary_metric__target=0.9)
    lab.evidence("baseline")
    for name, rule in (("lenient", "out_of_scope"), ("empty", "repeated_validation_failures")):
        lab.propose(name)
        assert lab.cli("candidate", "validate", name)[0] == 4
        assert lab.tracker.study_next().stop == rule
    lab.decided("a", GAIN)
    lab.ready("b")
    assert lab.tracker.study_next().stop == "target_reached"
    assert lab.refusal("b")["details"] == {"stop": "target_reached"}


def test_once_there_is_a_score_the_metric_and_the_protocol_are_fixed(lab):
    lab.approve(primary_metric__min_gain=0.1)
    lab.evidence("baseline")
    lab.approve(baseline__rungs=[REPLICATE | {"timeout": 60}], primary_metric__target=2)
    settled = dict(lab.changes)
    for code, change in [
        ("metric_changed", {"primary_metric__formula": "success"}),
        ("metric_changed", {"guardrails": []}),
        ("protocol_changed", {"baseline__banks": [7, 8, 9]}),
    ]:
        lab.changes = dict(settled)
        lab.edit(**change)
        assert lab.error("study", "plan", status=4)["code"] == code


def test_a_patch_may_lack_its_last_newline_and_a_bad_one_says_why(lab):
    stated = ("--kind=reward_parameters", "--hypothesis=h", "--risk=r", "--decision-rule=d")
    whole = (LEDGE / "candidates/shaping.patch").read_text()
    propose = ("candidate", "propose", "a", *stated, "--patch")
    assert "corrupt" in lab.error(*propose, lab.write("p", whole[:-20]), status=2)["message"]
    assert lab.data(*propose, lab.write("p", whole[:-1]))["candidate"]["commit"] != lab.git(
        "rev-parse", "HEAD"
    )


def test_a_report_keeps_text_as_text_and_overwrites_only_its_own(lab):
    lab.propose("shaping", hypothesis="=cmd()\t<b>[x](y)\n# no")
    lab.tracker.validate_candidate("shaping")
    lab.evidence("shaping", [0.5])
    lab.tracker.report_study()
    lab.tracker.report_study()
    _, row = (lab.root / "studies/night/results.tsv").read_text().splitlines()
    assert row.split("\t")[-1] == r"'=cmd()\t<b>[x](y)\n# no"
    assert r"`=cmd()\t<b>[x](y)\n# no`" in (lab.root / "studies/night/report.md").read_text()
    lab.write("mine/plan.md", "Mine.")
    assert lab.error("study", "report", "--out", "mine", status=2)["code"] == "folder_not_empty"


@pytest.mark.heavy
def test_the_next_command_names_the_right_one_of_two_studies_with_one_name(tmp_path):
    team = Team(tmp_path)
    labs = [Lab.start(each.root, approve=False) for each in (team.clone("second"), team.first)]
    ours = labs[1].tracker.plan_study().study.id
    for lab in labs:
        lab.tracker.sync()
    for _ in ("confirm", "approve"):
        lab.text(*lab.tracker.study_next(ours).command.split()[1:])
    assert [row.id for row in lab.tracker.studies() if row.training_allowed] == [ours]


@pytest.mark.heavy
def test_namesakes_from_two_clones_stay_apart(tmp_path):
    team = Team(tmp_path)
    lab = Lab.start(team.first.root)
    lab.evidence("baseline")
    lab.git("config", "rltrack.shareSnapshots", "true")
    lab.commit()
    lab.git("push", "-q")
    other = Lab(team.clone("second").root)
    other.git("config", "rltrack.shareSnapshots", "true")
    other.tracker.repository.forget_config()
    other.propose("shaping")
    lab.propose("shaping", edits={"train.py": ("64", "32")})
    for clone in (other, lab):
        clone.tracker.sync()
    lab.tracker.rename("night", "evening")
    assert lab.tracker.study_next("night").candidate.startswith("candidate-")
    for row in lab.tracker.candidates()[1:]:
        lab.cli("candidate", "validate", row.id)
    assert {row.status for row in lab.tracker.candidates()[1:]} == {"validated", "refused"}


@pytest.mark.heavy
def test_neither_reverting_nor_waiting_hides_a_loss_from_the_stop_rules(tmp_path):
    lab = Lab.start(tmp_path / "lab", budget__patience=2)
    lab.evidence("baseline")
    for name in "abc":
        lab.ready(name)
    lab.evidence("a", LOSS)
    assert lab.tracker.revert_candidate("a").candidate.cause == "no_gain"
    lab.evidence("b", LOSS)
    lab.propose("unedited")
    assert lab.tracker.revert_candidate("unedited").status == "reverted"
    assert lab.refusal("c", "--dry-run")["details"] == {"stop": "patience_exceeded"}
    assert lab.error("study", "finish", "night", status=4)["code"] == "verdict_pending"


@pytest.mark.heavy
def test_a_worktree_that_is_behind_its_validation_does_not_undo_the_incumbent(lab):
    lab.evidence("baseline")
    behind = Project(lab.propose("alive"))
    proposed = behind.git("rev-parse", "HEAD")
    lab.decided("winner", GAIN)
    lab.tracker.validate_candidate("alive")
    behind.git("checkout", "-q", proposed)
    assert lab.tracker.validate_candidate("alive").candidate.complexity.files == 1
    assert "# winner" in (behind.root / "train.py").read_text()


@pytest.mark.heavy
def test_a_deletion_that_was_cut_short_is_finished(lab, monkeypatch):
    lab.evidence("baseline", GAIN)
    lab.propose("alive")
    lab.tracker.validate_candidate("alive")
    lab.tracker.launch_candidate("alive", **GO)
    with monkeypatch.context() as patch:
        patch.setattr(decisions, "_delete", lambda paths: None)
        assert len(lab.tracker.decide_candidate("alive").deleted) == 3
    lab.tracker.run_study(**GO)
    assert list(lab.root.glob(".rltrack/studies/night/jobs/*/*/*/policy.json")) == []
