import itertools
import json
import multiprocessing
import os
import shutil
import signal
import sys
from collections import Counter

import pytest
from lineages import Programme, new_key
from project import GRID, RLTRACK, refused

import rltrack
from rltrack.records.edges import Edge, about
from rltrack.records.models.approvals import Approval, Revocation, Spend
from rltrack.store.home import normal_address
from rltrack.tracker.budgets import Purchase, spend
from rltrack.tracker.governance_audit import governance_findings

FORK = multiprocessing.get_context("fork")
WRITING = {"fetch", "push", "fast-import", "update-ref"}
PROMOTE = ("generation", "promote", "g1", "--approval", "q1")


@pytest.fixture
def alone(tmp_path):
    programme = Programme.start(tmp_path / "project")
    programme.grant()
    programme.candidate("g1")
    return programme


@pytest.fixture
def shared(tmp_path):
    """The budget's home is a bare remote."""
    programme = Programme.start(tmp_path / "project")
    programme.publish(tmp_path / "remote.git")
    programme.candidate("g1")
    programme.grant()
    return programme


@pytest.fixture
def mock_git(tmp_path, monkeypatch):
    """Put shell lines in front of each `git push` or `git fetch`; `$GIT` is the real one."""
    script, real = tmp_path / "bin" / "git", shutil.which("git")
    script.parent.mkdir()
    monkeypatch.setenv("PATH", f"{script.parent}{os.pathsep}{os.environ['PATH']}")

    def install(push=":", fetch=":"):
        cases = f'*" push "*) {push};; *" fetch "*) {fetch};;'
        script.write_text(f'#!/bin/sh\nGIT="{real}"\ncase "$*" in {cases} esac\nexec "$GIT" "$@"\n')
        script.chmod(0o755)

    return install


def outcome(root, name, approval="q1"):
    """Like any careful caller, it tries again when it is told that it may."""
    while True:
        try:
            rltrack.open(root).promote(name, approval=approval)
        except rltrack.Refusal as refusal:
            if refusal.code not in ("lock_conflict", "home_busy"):
                return refusal.code
        else:
            return "won"


def race(entrants):
    gate, outcomes = FORK.Barrier(len(entrants)), FORK.SimpleQueue()

    def enter(*entrant):
        gate.wait()
        try:
            outcomes.put(outcome(*entrant))
        except Exception as fault:  # noqa: BLE001  The test must see it, not wait for ever.
            outcomes.put(repr(fault))

    processes = [FORK.Process(target=enter, args=entrant) for entrant in entrants]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return Counter(outcomes.get() for process in processes if process.exitcode == 0)


def promoted(programme):
    hops = (line.hops[-1] for line in programme.tracker.lineage().ancestries)
    return sorted(hop.name for hop in hops if hop.promoted)


@pytest.mark.heavy
@pytest.mark.parametrize("home", ["alone", "shared"])
def test_of_sixteen_processes_in_one_clone_exactly_three_win(request, home):
    programme = request.getfixturevalue(home)
    names = [programme.candidate(f"c{number}").name for number in range(16)]
    assert race([(programme.root, name) for name in names]) == {"won": 3, "budget_exceeded": 13}
    assert (len(promoted(programme)), programme.tracker.approval("q1").status) == (3, "spent")


@pytest.mark.heavy
def test_of_eight_clones_exactly_three_win_and_one_generation_promotes_once(shared, tmp_path):
    shared.grant("q2", promotions=8)
    clones = [shared.clone(tmp_path / f"clone-{number}") for number in range(8)]
    entrants = [(each.root, each.candidate(f"c{n}").name) for n, each in enumerate(clones)]
    assert race(entrants) == {"won": 3, "budget_exceeded": 5}
    assert race([(each.root, "g1", "q2") for each in clones]) == {"won": 1, "already_promoted": 7}
    shared.sync()
    assert [(a.spent, a.status) for a in shared.tracker.approvals()] == [(3, "spent"), (1, "open")]
    assert len(promoted(shared)) == 4


def promote_until_killed(root, name, approval, point):
    """Dies at its nth step that could change anything: a git command or a file operation."""
    tracker, steps = rltrack.open(root), itertools.count()

    def watch(event, arguments):
        writes = event == "subprocess.Popen" and WRITING.intersection(arguments[1])
        is_step = writes or event in ("os.rename", "os.remove")
        if is_step and next(steps) == point:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    tracker.promote(name, approval=approval)


@pytest.mark.heavy
@pytest.mark.parametrize("home", ["alone", "shared"])
def test_a_promoter_killed_at_any_point_spends_once_or_not_at_all(request, home, tmp_path):
    programme = request.getfixturevalue(home)
    rival = programme.clone(tmp_path / "rival") if home == "shared" else programme
    seen = set()
    for point in itertools.count():
        approval, ours, theirs = f"q-{point}", f"ours-{point}", f"theirs-{point}"
        programme.grant(approval, promotions=1)
        programme.candidate(ours)
        rival.candidate(theirs)
        victim = FORK.Process(
            target=promote_until_killed, args=(programme.root, ours, approval, point)
        )
        victim.start()
        victim.join()
        if victim.exitcode != -signal.SIGKILL:
            break
        ends = outcome(rival.root, theirs, approval), outcome(programme.root, ours, approval)
        seen.add(ends[0])
        budget = programme.tracker.approval(approval)
        assert (budget.spent, budget.status) == (1, "spent")
        assert programme.tracker.generation(ours).promoted == (ends[0] != "won")
        assert (ends[1] == "budget_exceeded") == (ends[0] == "won")
    assert victim.exitcode == 0
    assert seen == {"won", "budget_exceeded"}


@pytest.mark.heavy
def test_a_push_whose_answer_is_lost_is_found_and_spends_once(shared, mock_git):
    mock_git(push='"$GIT" "$@" >/dev/null 2>&1; exit 128')
    assert shared.data(*PROMOTE)["left"] == 2


@pytest.mark.heavy
def test_a_retry_after_losing_the_answer_and_the_network_spends_nothing_more(shared, mock_git):
    down = shared.root.parent / "down"
    mock_git(f'"$GIT" "$@" >/dev/null 2>&1; touch {down}; exit 128', f"[ -e {down} ] && exit 128")
    with refused("remote_unreachable"):
        shared.tracker.promote("g1", approval="q1")
    assert not shared.tracker.generation("g1").promoted
    mock_git()
    again = shared.tracker.promote("g1", approval="q1")
    assert (again.created, again.left) == (False, 2)
    assert shared.refusal()["code"] == "already_promoted"


@pytest.mark.heavy
def test_offline_it_refuses_as_retryable_and_counts_nothing(shared, mock_git):
    for outage in ({"push": "exit 128"}, {"fetch": "exit 128"}):
        mock_git(**outage)
        error = shared.refusal()
        assert (error["code"], error["retryable"]) == ("remote_unreachable", True)
    shared.grant("local", home="here")
    with shared.tracker.dry_run():
        assert shared.tracker.promote("g1", approval="local").created
    mock_git()
    assert shared.data(*PROMOTE)["left"] == 2


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("change", "code"),
    [
        ("approval amend q1 --promotions 0", "budget_exceeded"),
        ("approval revoke q1", "approval_revoked"),
    ],
)
def test_a_budget_narrowed_between_the_guards_and_the_push_holds(shared, mock_git, change, code):
    other, once = shared.clone(shared.root.parent / "other"), shared.root.parent / "once"
    mock_git(push=f"mkdir {once} 2>/dev/null && {RLTRACK} -C {other.root} {change} >/dev/null")
    with refused(code):
        shared.tracker.promote("g1", approval="q1")
    assert once.exists() and shared.tracker.approval("q1").spent == 0


@pytest.mark.heavy
def test_a_home_that_never_takes_the_push_is_given_up_on(shared, mock_git, monkeypatch):
    monkeypatch.setattr("rltrack.tracker.budgets._ATTEMPTS", 2)
    mock_git(push="echo '! [rejected]'; exit 1")
    error = shared.refusal()
    assert (error["code"], error["retryable"]) == ("home_busy", True)


@pytest.mark.heavy
def test_a_dry_run_sees_the_home_and_pushes_nothing_and_a_batch_is_refused(shared, tmp_path):
    other = shared.clone(tmp_path / "other")
    before = shared.tip(), shared.git("ls-remote", "origin")
    assert shared.data(*PROMOTE, "--dry-run")["left"] == 2
    assert (shared.tip(), shared.git("ls-remote", "origin")) == before
    with shared.tracker.batch(), refused("budget_in_batch"):
        shared.tracker.promote("g1", approval="q1")
    other.tracker.revoke_approval("q1")
    with shared.tracker.dry_run(), refused("approval_revoked"):
        shared.tracker.promote("g1", approval="q1")
    assert shared.tip() == before[0] and shared.tracker.approval("q1").status == "open"


def test_a_copy_is_not_home_even_in_the_originals_place(alone, tmp_path):
    copy = alone.copy(tmp_path / "copy")
    assert copy.refusal()["code"] == "not_budget_home"
    for change in ("amend q1 --promotions 9", "move q1 --to here"):
        assert copy.error("approval", *change.split(), status=4)["code"] == "not_budget_home"
    alone.git("worktree", "add", "-q", str(tmp_path / "worktree"))
    assert Programme(tmp_path / "worktree").data(*PROMOTE, "--dry-run")["left"] == 2
    alone.root.rename(tmp_path / "original")
    copy.root.rename(alone.root)
    assert Programme(alone.root).refusal()["code"] == "not_budget_home"


@pytest.mark.heavy
def test_a_copied_remote_is_not_home_but_a_copied_clone_shares_it(shared, tmp_path):
    copy = shared.copy(tmp_path / "copy")
    shutil.copytree(tmp_path / "remote.git", tmp_path / "fork.git")
    copy.git("remote", "set-url", "origin", str(tmp_path / "fork.git"))
    assert copy.refusal()["code"] == "not_budget_home"
    copy.git("remote", "set-url", "origin", f"file://{tmp_path}/remote.git/")
    copy.git("remote", "set-url", "--push", "origin", str(tmp_path / "fork.git"))
    assert copy.error(*PROMOTE, status=2)["code"] == "invalid_remote"
    copy.git("config", "--unset", "remote.origin.pushurl")
    assert [outcome(each.root, "g1") for each in (copy, shared)] == ["won", "already_promoted"]


def test_one_repository_has_one_address():
    spellings = (
        "git@Example.invalid:team/repo.git",
        "ssh://git@example.invalid:22/team/repo",
        "https://user:secret@example.invalid/team/repo.git/",
    )
    assert {normal_address(url, "/") for url in spellings} == {"example.invalid/team/repo"}
    assert (
        normal_address("ssh://example.invalid:2222/team/repo", "/") != "example.invalid/team/repo"
    )


@pytest.mark.heavy
def test_a_budget_moves_through_its_old_home(alone, tmp_path):
    alone.publish(tmp_path / "remote.git")
    other = alone.clone(tmp_path / "other")
    assert other.refusal()["code"] == "not_budget_home"
    assert (
        alone.error("approval", "move", "q1", "--to", "nowhere", status=2)["code"]
        == "invalid_remote"
    )
    assert alone.data("approval", "move", "q1", "--to", "origin")["created"] is True
    assert alone.data("approval", "move", "q1", "--to", "origin")["created"] is False
    alone.sync()
    assert other.tracker.promote("g1", approval="q1").left == 2
    other.tracker.move_approval("q1", to="here")
    alone.candidate("g2")
    assert outcome(alone.root, "g2") == "not_budget_home"
    assert str(tmp_path) not in json.dumps(alone.data("approval", "show", "q1"))


def test_amending_sets_the_total_and_revoking_leaves_promotions_standing(alone):
    tracker = alone.tracker
    tracker.promote("g1", approval="q1")
    alone.candidate("g2")
    assert tracker.amend_approval("q1", promotions=0).approval.left == 0
    assert alone.refusal("g2")["code"] == "budget_exceeded"
    assert [tracker.amend_approval("q1", promotions=2).created for _ in range(2)] == [True, False]
    assert alone.grant().created is False
    with refused("name_taken"):
        alone.grant(promotions=9)
    assert alone.error("approval", "amend", "q1", status=2)["code"] == "missing_argument"
    assert [tracker.revoke_approval("q1").created for _ in range(2)] == [True, False]
    assert alone.refusal("g2")["code"] == "approval_revoked"
    with refused("approval_revoked"):
        tracker.amend_approval("q1", promotions=5)
    assert promoted(alone) == ["g1"]


def test_a_forked_chain_decides_nothing_until_an_amend_picks_a_side(alone, tmp_path):
    alone.candidate("g2")
    earlier = alone.git("rev-parse", "refs/notes/rltrack")
    alone.tracker.promote("g1", approval="q1")
    lost = alone.copy(tmp_path / "lost")
    for ref in ("refs/notes/rltrack", "refs/rltrack/store"):  # The home forgets a spend.
        alone.git("update-ref", ref, earlier)
    alone.tracker.promote("g2", approval="q1")
    kept = alone.tracker.approval("q1").events[-1].id
    alone.take_store_of(lost)
    alone.candidate("g3")
    assert promoted(alone) == [] and alone.refusal("g3")["code"] == "budget_undecidable"
    assert "forks" in alone.text("approval", "show", "q1")
    assert "budget_undecidable" in [c.code for c in alone.tracker.read(governance)]
    with refused("not_a_fork"):
        alone.tracker.amend_approval("q1", pick="g1")
    assert alone.data("approval", "amend", "q1", "--pick", kept)["approval"]["left"] == 1
    alone.tracker.promote("g3", approval="q1")
    assert promoted(alone) == ["g2", "g3"]


def governance(view):
    return list(governance_findings(view))


def test_spends_past_the_limit_or_a_revocation_are_flagged(alone):
    last = grant = alone.tracker.approval("q1").id
    bodies = [Spend(amounts={"promotions": n}, purpose=grant, nonce="x") for n in (3, 1, 0)]
    for body in (*bodies[:2], Revocation(reason=None), bodies[2]):
        last = alone.forge(body, [about(grant), Edge("follows", last)])
    faults = [event.fault for event in alone.tracker.approval("q1").events]
    assert faults == [None, None, "over_budget", None, "revoked"]
    assert [finding.code for finding in alone.tracker.read(governance)] == ["budget_exceeded"]


def test_an_unreadable_note_about_a_budget_makes_it_undecidable(alone):
    note = json.dumps({"format": 2, "about": alone.tracker.approval("q1").id}).encode()
    blob = alone.git("hash-object", "-w", "--stdin", stdin=note)
    alone.git("notes", "--ref=rltrack", "add", "-C", blob, blob)
    alone.tracker.store.tip()
    assert alone.refusal()["code"] == "budget_undecidable"


@pytest.mark.heavy
def test_the_chain_serves_any_resource(shared):
    granted = shared.tracker.show("q1")
    compute = {"name": "gpus", "limits": {"gpu_seconds": 100, "queries": 2}, "terms": None}
    shared.forge(Approval.checked(granted.body | compute))

    def reserve(**amounts):
        purchase = Purchase(granted.id, lambda paid: None)
        return spend(
            shared.tracker, "gpus", amounts, [], lambda *_: purchase, lambda *made: made[2]
        )

    assert reserve(gpu_seconds=60, queries=1) and reserve(gpu_seconds=40)
    with refused("budget_exceeded"):
        reserve(gpu_seconds=1, queries=1)
    assert reserve(queries=1)
    assert shared.refusal(approval="gpus")["code"] == "wrong_approval_type"


WAITING_PROMOTER = """
import sys, rltrack, rltrack.store.lock as lock
take = lock.try_lock
lock.try_lock = lambda descriptor: take(descriptor) or bool(print("waiting", flush=True))
try:
    rltrack.open().promote("g2", approval="q1")
except rltrack.Refusal as refusal:
    print(refusal.code)
"""


@pytest.mark.heavy
def test_an_ancestor_contaminated_while_a_promoter_waits_for_the_lock_is_refused(alone):
    alone.tracker.promote("g1", approval="q1")
    alone.candidate("g2", 0.7, parent="g1", env=GRID | {"name": "b", "task_suite": ["b"]})
    with alone.tracker.batch():
        promoter = alone.python(WAITING_PROMOTER)
        assert promoter.stdout.readline() == "waiting\n"
        alone.tracker.declare_contamination("holdout", "grid")
    assert promoter.communicate()[0].split()[-1] == "contamination_refused"


@pytest.mark.heavy
def test_a_leak_learnt_after_a_merge_voids_the_lineage_on_every_clone(shared, tmp_path):
    other = shared.clone(tmp_path / "other")
    other.tracker.declare_contamination("holdout", "grid")
    shared.tracker.promote("g1", approval="q1")
    shared.promoted("g2", 0.7, parent="g1", env=GRID | {"name": "b", "task_suite": ["b"]})
    for clone in (other, shared):
        clone.sync()
    for clone in (shared, other, shared.clone(tmp_path / "fresh")):
        assert clone.standings("g2") == {"g0": "current", "g1": "void", "g2": "void"}
        with refused("parent_void"):
            clone.candidate("g3", parent="g2")
    assert [finding.code for finding in other.tracker.read(governance)] == ["promotion_void"]


@pytest.mark.heavy
def test_a_clone_that_has_not_heard_of_approvers_learns_of_them_from_the_home(shared, tmp_path):
    other = shared.clone(tmp_path / "other")
    shared.tracker.add_approver("lead", f"{new_key(tmp_path, 'lead')}.pub")
    shared.sync()
    with refused("signature_required"):
        other.grant("q2")


def test_promotions_through_two_homes_conflict_until_one_is_retracted(alone, tmp_path):
    other = alone.copy(tmp_path / "other")
    other.grant("q2")
    alone.tracker.promote("g1", approval="q1")
    second = other.tracker.promote("g1", approval="q2")
    alone.take_store_of(other)
    assert alone.tracker.generation("g1").fault.code == "conflicted"
    alone.tracker.retract(second.id, reason="twice")
    assert promoted(alone) == ["g1"]
