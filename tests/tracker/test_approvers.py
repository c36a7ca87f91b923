import shutil
import subprocess

import pytest
from lineages import Programme, new_key
from project import refused

from rltrack.records.edges import Edge, about
from rltrack.records.models.approvals import Amendment, Approval
from rltrack.records.models.approvers import Approver, Signature
from rltrack.records.models.corrections import Reinstatement, Retraction
from rltrack.records.models.versions import Retirement
from rltrack.tracker import ssh_keygen
from rltrack.tracker.ssh_keygen import read_public_key, sign

pytestmark = pytest.mark.heavy
GRANT = ("approval", "grant", "q2", "--promotions", 1, "--proxy", "train-score")
GRANT += ("--held-out", "holdout")


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    return {name: new_key(folder, name) for name in ("a", "b", "c", "agent")}


@pytest.fixture
def programme(tmp_path, keys):
    """`q1` was granted before `a` became the first approver."""
    programme = Programme.start(tmp_path / "project")
    programme.grant()
    programme.data("approver", "add", "a", "--key", f"{keys['a']}.pub")
    return programme


def add(programme, keys, name, by):
    with programme.tracker.signing(keys[by]):
        return programme.tracker.add_approver(name, f"{keys[name]}.pub").id


def current(programme):
    return [row.name for row in programme.tracker.approvers().rows if row.status == "current"]


def test_a_grant_needs_the_signature_of_an_approver(programme, keys, monkeypatch):
    assert programme.error(*GRANT, status=4)["code"] == "signature_required"
    assert (
        programme.error(*GRANT, "--sign-with", keys["agent"], status=4)["code"] == "not_an_approver"
    )
    assert programme.error(*GRANT, "--sign-with", "g0.pt", status=2)["code"] == "signing_failed"
    monkeypatch.setenv("RLTRACK_SIGNING_KEY", str(keys["a"]))
    assert programme.data(*GRANT)["approval"]["status"] == "open"
    monkeypatch.delenv("RLTRACK_SIGNING_KEY")
    assert programme.promoted("g1", approval="q2").created
    assert programme.promoted("g2", approval="q1").created  # The root accepted it.
    assert programme.tracker.revoke_approval("q1").created


def test_everything_that_widens_permission_needs_one(programme, keys):
    tracker = programme.tracker
    programme.candidate("g1")
    low = programme.score("g1", 0.1)
    tracker.retract(programme.candidate("g2").id, reason="this only narrows")
    programme.write("rewards.py", "def reward(goal):\n    return 2\n")
    programme.git("remote", "add", "elsewhere", str(programme.root.parent / "elsewhere.git"))
    for widen in (
        lambda: tracker.amend_approval("q1", promotions=9),
        lambda: tracker.retract(low, reason="unlucky"),
        lambda: tracker.reinstate("g2"),
        lambda: tracker.retire("grid", reason="replaced"),
        lambda: tracker.equate(tracker.generation("g1").environments[0], reason="the same"),
        lambda: tracker.add_approver("b", f"{keys['b']}.pub"),
        lambda: tracker.remove_approver("b"),
    ):
        before = programme.tip()
        with refused("signature_required"):
            widen()
        assert programme.tip() == before
        with tracker.signing(keys["a"]):
            assert widen().created
    with refused("signature_required"):
        tracker.move_approval("q1", to="elsewhere")
    assert tracker.promote("g1", approval="q1").retracted == [low]  # A signature excuses it.


def test_unsigned_records_are_ignored_on_every_read_until_countersigned(programme, keys):
    tracker = programme.tracker
    programme.candidate("g1")
    low, granted = programme.score("g1", 0.1), tracker.show("q1")
    dropped = tracker.retract(programme.candidate("g2").id, reason="a mistake").id
    wider = Amendment(limits={"promotions": 99}, dropped=[], excused=[], reason=None)
    forged = [
        programme.forge(Approval.checked(granted.body | {"name": "forged"})),
        programme.forge(wider, [about(granted.id), Edge("follows", granted.id)]),
        programme.forge(Retraction(reason="x"), [about(low)]),
        programme.forge(
            Reinstatement(reason=None), [about(tracker.show("g2").id), Edge("follows", dropped)]
        ),
        programme.forge(Retirement(reason="x"), [about(tracker.environment("grid").id)]),
    ]
    assert sorted(tracker.approvers().unsigned) == sorted(forged)
    assert programme.refusal(approval="forged")["code"] == "approval_unsigned"
    assert programme.refusal()["details"]["held_out_score"] == 0.36
    assert (tracker.approval("q1").promotions, tracker.show("g2").state) == (3, "retracted")
    programme.write("rewards.py", "def reward(goal):\n    return 2\n")
    assert tracker.environment("grid").state == "stale"
    programme.data("approver", "sign", forged[1], "--sign-with", keys["a"])
    assert tracker.approval("q1").promotions == 99
    with refused("signature_not_needed"):
        tracker.countersign(low)


def test_a_signature_cannot_be_moved_to_another_record(programme, keys):
    with programme.tracker.signing(keys["a"]):
        real = programme.tracker.show(programme.grant("q2").id)
    signature = programme.tracker.show(real.history[0].id).body
    forged = programme.forge(Approval.checked(real.body | {"name": "forged"}))
    programme.forge(Signature.checked(signature), [about(forged)])
    assert programme.tracker.approval("forged").status == "unsigned"


def test_an_agent_cannot_make_itself_an_approver(programme, keys):
    root = programme.tracker.approvers().pinned
    key = read_public_key(f"{keys['agent']}.pub")
    link = Approver(action="add", person="agent", key=key, accepts=[])
    programme.forge(link, [Edge("follows", root)])
    assert current(programme) == ["a"]
    with programme.tracker.signing(keys["a"]), refused("not_a_fork"):
        programme.tracker.retract(root, reason="no more signatures")


def test_a_removed_key_counts_only_for_what_it_had_signed(programme, keys, tmp_path):
    add(programme, keys, "b", by="a")
    with programme.tracker.signing(keys["b"]):
        programme.grant("before")
        behind = programme.copy(tmp_path / "behind")
        with behind.tracker.signing(keys["b"]):
            behind.grant("after")
        add(behind, keys, "agent", by="b")
    programme.data("approver", "remove", "b", "--sign-with", keys["a"])
    programme.take_store_of(behind)
    assert statuses(programme) == {"q1": "open", "before": "open", "after": "unsigned"}
    assert current(programme) == ["a"] and not programme.tracker.approvers().fork
    assert programme.error(*GRANT, "--sign-with", keys["b"], status=4)["code"] == "not_an_approver"
    last = programme.error("approver", "remove", "a", "--sign-with", keys["a"], status=4)
    assert last["code"] == "last_approver"


def test_changes_from_two_clones_conflict_until_one_is_retracted(programme, keys, tmp_path):
    other = programme.copy(tmp_path / "other")
    add(programme, keys, "b", by="a")
    theirs = add(other, keys, "c", by="a")
    programme.take_store_of(other)
    assert current(programme) == ["a"]
    with refused("approvers_conflicted"):
        add(programme, keys, "agent", by="a")
    with programme.tracker.signing(keys["a"]):
        programme.tracker.retract(theirs, reason="b came first")
    assert current(programme) == ["a", "b"]


def test_nobody_can_retract_their_own_removal(programme, keys, tmp_path):
    for name in "bc":
        add(programme, keys, name, by="a")
    other = programme.copy(tmp_path / "other")
    removal = programme.data("approver", "remove", "b", "--sign-with", keys["a"])["id"]
    revenge = other.data("approver", "remove", "a", "--sign-with", keys["b"])["id"]
    programme.take_store_of(other)
    undoing = programme.forge(Retraction(reason="x"), [about(removal)])
    signed = sign(str(keys["b"]), f"{programme.tracker.approvers().pinned}\n{undoing}\n")
    claim = Signature(key=read_public_key(f"{keys['b']}.pub"), signature=signed)
    programme.forge(claim, [about(undoing)])
    assert current(programme) == ["c"]
    programme.data("retract", revenge, "--reason", "b had left", "--sign-with", keys["c"])
    assert current(programme) == ["a", "c"]


@pytest.fixture
def deadlock(programme, keys, tmp_path):
    """The only two approvers remove each other. Gives b's clone, and each one's link."""
    add(programme, keys, "b", by="a")
    other = programme.copy(tmp_path / "other")
    with programme.tracker.signing(keys["a"]):
        programme.grant("by-a")
    by_a = programme.data("approver", "remove", "b", "--sign-with", keys["a"])["id"]
    with other.tracker.signing(keys["b"]):
        other.grant("by-b")
    by_b = other.data("approver", "remove", "a", "--sign-with", keys["b"])["id"]
    programme.take_store_of(other)
    assert current(programme) == []
    return other, by_a, by_b


def statuses(programme):
    return {row.name: row.status for row in programme.tracker.approvals()}


def test_of_two_who_removed_each_other_one_can_give_way(programme, keys, deadlock):
    _, by_a, by_b = deadlock
    error = programme.error(*GRANT, "--sign-with", keys["a"], status=4)
    assert (error["code"], error["details"]["ids"]) == (
        "approvers_conflicted",
        sorted(deadlock[1:]),
    )
    undo = ("--reason", "a mistake", "--sign-with", keys["b"])
    assert programme.error("retract", by_a, *undo, status=4)["code"] == "not_an_approver"
    programme.data("retract", by_b, *undo)
    assert current(programme) == ["a"] and programme.tracker.show(by_b).state == "retracted"
    assert statuses(programme) == {"q1": "open", "by-a": "open", "by-b": "unsigned"}
    assert programme.data(*GRANT, "--sign-with", keys["a"])["created"]


def test_if_neither_gives_way_one_starts_a_root_that_each_clone_must_accept(
    programme, keys, deadlock
):
    def start(name, by):
        return "approver", "add", name, "--key", f"{keys[name]}.pub", "--sign-with", keys[by]

    assert programme.error(*start("agent", "agent"), status=4)["code"] == "approvers_conflicted"
    assert programme.error(*start("a", "agent"), status=4)["code"] == "not_an_approver"
    root, other = programme.data(*start("a", "a"))["id"], deadlock[0]
    assert programme.data(*GRANT, "--sign-with", keys["a"])["created"]
    other.take_store_of(programme)
    assert other.error("why", "g0", status=4)["code"] == "approver_roots_conflict"
    other.data("approver", "pin", root)
    for clone in (programme, other):
        assert current(clone) == ["a"] and clone.data("why", "g0")
        assert [row.status for row in clone.tracker.approvers().roots] == ["dismissed", "pinned"]
        assert statuses(clone) == {"q1": "open", "by-a": "open", "by-b": "unsigned", "q2": "open"}


def test_two_roots_refuse_until_the_trusted_one_retracts_the_other(programme, keys, tmp_path):
    programme.candidate("g1")
    ours, key = programme.tracker.approvers().pinned, read_public_key(f"{keys['agent']}.pub")
    rival = programme.forge(Approver(action="add", person="agent", key=key, accepts=[]))
    assert programme.refusal()["code"] == "approver_roots_conflict"
    assert "rival" in programme.text("approver", "list")
    with programme.tracker.signing(keys["agent"]), refused("not_a_fork"):
        programme.tracker.retract(ours, reason="mine now")
    with programme.tracker.signing(keys["a"]):
        programme.tracker.retract(rival, reason="not ours")
    assert programme.tracker.promote("g1", approval="q1").created
    fresh = Programme.create(tmp_path / "fresh")
    fresh.take_store_of(programme)
    assert fresh.error("why", "g1", status=4)["code"] == "approver_roots_conflict"
    fresh.data("approver", "pin", ours)
    assert current(fresh) == ["a"] and fresh.data("why", "g1")


def test_rewinding_the_store_does_not_switch_signatures_off(programme):
    earlier = programme.git("rev-parse", "refs/notes/rltrack~1")
    for ref in ("refs/notes/rltrack", "refs/rltrack/store"):
        programme.git("update-ref", ref, earlier)
    assert programme.error(*GRANT, status=4)["code"] == "approver_roots_conflict"


def test_a_dry_run_pins_no_root(project, keys):
    project.data("approver", "add", "a", "--key", f"{keys['a']}.pub", "--dry-run")
    assert project.tracker.approvers().pinned is None


def test_only_a_public_key_is_taken_and_its_comment_is_left_out(programme, keys):
    programme.write("junk.pub", "ssh-ed25519 AAAA\n")
    programme.write("two.pub", "".join(keys[k].with_suffix(".pub").read_text() for k in "bc"))
    for path, code, status in (
        (keys["b"], "invalid_public_key", 2),
        ("junk.pub", "invalid_public_key", 2),
        ("two.pub", "invalid_public_key", 2),
        ("absent.pub", "file_read_failed", 2),
        (f"{keys['a']}.pub", "key_taken", 4),
    ):
        assert programme.error("approver", "add", "b", "--key", path, status=status)["code"] == code
    (row,) = programme.tracker.approvers().rows
    listed = subprocess.run(["ssh-keygen", "-lf", keys["a"]], capture_output=True, text=True)
    assert row.fingerprint == listed.stdout.split()[1]
    assert "private-host" not in programme.text("show", row.id)


def test_without_ssh_keygen_nothing_passes_unchecked(programme, keys, tmp_path, monkeypatch):
    (tmp_path / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert (
        programme.error(*GRANT, "--sign-with", keys["a"], status=4)["code"] == "ssh_keygen_missing"
    )


def test_a_clone_checks_a_good_signature_once_and_only_for_its_own_record(
    programme, keys, monkeypatch
):
    with programme.tracker.signing(keys["a"]):
        real = programme.tracker.show(programme.grant("q2").id)
    forged = programme.forge(Approval.checked(real.body | {"name": "forged"}))
    signature = Signature.checked(programme.tracker.show(real.history[0].id).body)
    programme.forge(signature, [about(real.id), about(forged)])
    found, checked = statuses(programme), []
    monkeypatch.setattr(ssh_keygen, "verifies", lambda key, message, _: checked.append(message))
    assert statuses(programme) == found == {"q1": "open", "q2": "open", "forged": "unsigned"}
    assert {message.split()[1] for message in checked} == {forged}
