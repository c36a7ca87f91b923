"""Whatever clones write, and in whatever order they sync, they end with equal answers.

For a longer search, with other examples for each seed:

    CONVERGENCE_EXAMPLES=50 pytest tests/tracker/test_convergence.py --hypothesis-seed 1

With -rP, it shows how often each command went through, and how often it met each refusal.
"""

import os

import pytest
from convergence.clones import OUTCOMES
from convergence.loops import Loops
from convergence.promotions import Promotions
from convergence.records import WRITES, Records
from convergence.studies import Studies
from convergence.sweeps import Sweeps
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from rltrack.records.models.base import KINDS

pytestmark = pytest.mark.heavy
LONGER = int(os.environ.get("CONVERGENCE_EXAMPLES", "0"))


class Lineages(Records, Promotions):
    pass


class Everything(Lineages, Sweeps, Loops, Studies):
    pass


# Examples and steps. Among all the rules at once, a search seldom gets far into a study or a loop.
SHARES = {Lineages: (3, 25), Studies: (2, 4), Loops: (2, 3), Sweeps: (2, 3)}
if LONGER:
    SHARES = {each: (LONGER, 2 * steps) for each, (_, steps) in SHARES.items()}
    SHARES[Everything] = LONGER, 30


@pytest.mark.parametrize("machine", SHARES)
def test_writes_and_syncs_in_any_order_converge(machine):
    examples, steps = SHARES[machine]
    search = settings(
        max_examples=examples,
        stateful_step_count=steps,
        derandomize=not LONGER,
        phases=[Phase.generate],
    )
    OUTCOMES.clear()
    run_state_machine_as_test(machine, settings=search)
    print(*(f"{times:5} {outcome}" for outcome, times in sorted(OUTCOMES.items())), sep="\n")


def test_the_machines_rules_write_every_kind_of_record():
    """A short search may skip a rule, and a refused write changes nothing: here neither happens."""
    machine = Everything()
    machine.start(is_signed=True, variant=5)
    machine.act(0, "propose", 2)
    machine.act(0, "revert", 7)
    machine.follow_the_study(0, 15)
    for number, kind in enumerate(WRITES):
        machine.write([(1, kind, number % 4)], 0)
    machine.use_plain_git(1, "push")
    machine.purge(2, 1)
    for clone in (0, 2):
        machine.change_approvers(clone)
    machine.score_again(0, 0, 10, True)
    for _ in range(2):
        machine.retract_or_reinstate(0, 0, True)
    machine.promote(0, 0)
    machine.promote(1, 1)
    machine.raise_the_budget_and_excuse(1, 0)
    for act in ("run", "refresh"):
        machine.sweep_act(1, act, "1", "0")
    machine.accept_the_edit(1, "doubtful", "retire")
    machine.promote(1, 1)
    machine.accept_the_edit(2, "grid", "equate")
    machine.declare_a_leak(2)
    machine.revoke(2)
    machine.change_approvers(2)
    machine.use_plain_git(2, "pull")
    written = {record.kind for record in machine.records(2, *KINDS)}
    assert machine.model.subjects(2, "promoted") == ["g1", "g2"]
    machine.teardown()
    assert KINDS.keys() - written == set()
