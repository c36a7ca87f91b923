import pytest
from lineages import Programme
from project import refused

from rltrack.records.edges import Edge, about
from rltrack.records.models.settlements import Settlement
from rltrack.tracker.budgets import Purchase
from rltrack.tracker.reservations import reserve, settle


@pytest.fixture
def programme(tmp_path):
    programme = Programme.start(tmp_path / "project")
    programme.grant(env_steps=1000)
    return programme


def hold(programme, approval="q1", **amounts):
    def guard(view, budget):
        return Purchase(budget.grant.id, lambda paid: None)

    return reserve(programme.tracker, approval, amounts, [], guard).id


def used(programme, approval="q1"):
    return programme.tracker.approval(approval).used


def test_a_reservation_counts_in_full_until_it_is_settled(programme):
    first = hold(programme, env_steps=600)
    with refused("budget_exceeded"):
        hold(programme, env_steps=600)
    settle(programme.tracker, first, "finished", {"env_steps": 400})
    hold(programme, env_steps=600)
    assert used(programme) == {"env_steps": 1000}
    assert not any(event.fault for event in programme.tracker.approval("q1").events)
    assert "1,000 of 1,000" in programme.text("approval", "show", "q1")


@pytest.mark.parametrize(
    ("outcome", "reported", "charged"),
    [
        ("failed", {"env_steps": 1}, 100),
        ("crashed", {}, 100),
        ("finished", {}, 100),
        ("finished", {"env_steps": 150}, 150),
        ("failed", {"env_steps": 150}, 150),
    ],
)
def test_only_a_measured_finish_gets_anything_back(programme, outcome, reported, charged):
    settle(programme.tracker, hold(programme, env_steps=100), outcome, reported)
    assert used(programme) == {"env_steps": charged}


def test_a_reservation_settles_once(programme):
    held, delivered = hold(programme, env_steps=100), []
    first, again = (
        settle(programme.tracker, held, outcome, {"env_steps": 0}, lambda *_: delivered.append(1))
        for outcome in ("crashed", "finished")
    )
    assert (again.id, again.created, again.outcome, delivered) == (first.id, False, "crashed", [1])
    edges = [about(programme.tracker.approval("q1").id), Edge("follows", first.id)]
    forged = Settlement(outcome="finished", used={"env_steps": 0})
    programme.forge(forged, [*edges, Edge("cites", held)])
    assert used(programme) == {"env_steps": 100}
    with refused("wrong_item_type"):
        programme.tracker.retract(first.id, reason="refund")


def test_a_promotion_cannot_be_settled(programme):
    programme.promoted("g1")
    with refused("not_a_reservation"):
        settle(programme.tracker, programme.tracker.approval("q1").events[-1].id, "finished", {})


def test_a_job_must_bound_what_is_capped_and_a_later_cap_counts_the_past(programme):
    with refused("missing_allowance"):
        hold(programme, wall_ms=1)
    settle(programme.tracker, hold(programme, env_steps=0), "finished", {"gpu_ms": 1_800_000})
    amended = programme.data("approval", "amend", "q1", "--gpu-hours", "0.5")
    assert amended["approval"]["limits"]["gpu_ms"] == 1_800_000
    with refused("budget_exceeded"):
        hold(programme, env_steps=0, gpu_ms=1)


@pytest.mark.parametrize("amount", ["-1", "nan", "inf", "1e300"])
def test_a_cap_must_be_an_amount(programme, amount):
    error = programme.error("approval", "amend", "q1", "--wall-seconds", amount, status=2)
    assert error["code"] == "invalid_wall_seconds"


@pytest.mark.heavy
def test_two_clones_cannot_reserve_the_same_compute(programme, tmp_path):
    programme.publish(tmp_path / "remote.git")
    programme.grant("shared", env_steps=100)
    other = programme.clone(tmp_path / "other")
    held = hold(programme, "shared", env_steps=80)
    with refused("budget_exceeded"):
        hold(other, "shared", env_steps=80)
    settle(programme.tracker, held, "finished", {"env_steps": 20})
    hold(other, "shared", env_steps=80)
    assert used(other, "shared") == {"env_steps": 100}
