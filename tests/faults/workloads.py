"""One operation for each kind of transaction, with what it needs and what it must achieve."""

import io
import os
import sys
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import dataclass

from faults import clone as given
from faults.clone import SECRET, Clone
from gated import LINK, report
from project import sha
from team import holds, run_git

import rltrack
from rltrack.execution import scratch
from rltrack.store import pace, packs, store
from rltrack.tracker.budgets import Purchase
from rltrack.tracker.reservations import reserve, settle
from rltrack.tracker.snapshot_refs import SNAPSHOT_REFS

USERS_HOOK = "#!/bin/sh\necho Not today.; exit 1\n"


@dataclass
class Workload:
    act: Callable
    holds: Callable  # Of the clone, once `act` has been acknowledged or repeated.
    needs: tuple = ()  # What is done to the clone beforehand.
    done: str | None = None  # How a repeat is refused, if the first one got through.
    repeat: Callable | None = None  # What the user runs next, if not `act`.
    always: Callable = lambda ours: True  # Even before the next command.
    erases: int = 0
    is_repeatable: bool = True  # It always makes the same transactions.
    may_defer: bool = False  # It warns of a bad disk, and does not refuse.

    def prepare(self, ours):
        for step in self.needs:
            step(ours)
        ours.exit()

    def again(self, ours):
        (self.repeat or self.act)(ours)


def _adds(kind, act, *needs, count=1, done=None):
    return Workload(act, lambda ours: ours.count(kind) >= count, needs, done)


def _records_runs(act, *needs, holds=None, repeat=None, done=None):
    """How runs share commits depends on timing, so what they promised is checked instead."""
    return Workload(
        act, holds or _has_finished, needs, done, repeat, is_repeatable=False, may_defer=True
    )


def _purges(act, *needs, erases=1):
    return Workload(act, _is_erased, needs, "not_found", erases=erases, is_repeatable=False)


def _train(ours, name="live"):
    with ours.tracker.start_run(name, env="grid") as run:
        ours.promise("started", run.id)
        run.log({"return": 1.0}, step=0)
        ours.promise("logged", run.id, 0)
        if name == "live":
            run.checkpoint(sha(5), step=0)
            ours.promise("saved", run.id)
            run.log({"return": 2.0}, step=1)
            ours.promise("logged", run.id, 1)
    ours.promise("finished", run.id)


def _has_finished(ours):
    return any(r.name.startswith("live") and r.status == "finished" for r in ours.tracker.runs())


def _rush(then=lambda ours: None):
    """From the first write on, starts and ends go into the journal."""

    def act(ours):
        store._RUSH, pace.PAUSE_SECONDS = 0, 0.2
        _train(ours, "live-a")
        then(ours)

    return act


def _crowd(ours):
    """Three processes start and finish runs at once. The other two outlive a killed leader."""
    store._RUSH, peers = 0, []
    for name in ("live-b", "live-c"):
        if (pid := os.fork()) == 0:
            try:
                _train(ours, name)
                ours.exit()
            except rltrack.Refusal:
                os._exit(4)
            except BaseException:  # noqa: BLE001  No such run will be found, so it is reported.
                ours.promise("failed", traceback.format_exc())
            os._exit(0)
        peers.append(pid)
    _train(ours, "live-a")
    for pid in peers:
        os.waitpid(pid, 0)


def _was_recovered(ours):
    points = ours.tracker.series("live", "return").values.tolist()
    return (ours.tracker.run("live").status, points) == ("crashed", [1.0])


def _exec(ours):
    command = ["sh", "-c", """exec 2>&-; echo '{"step": 0, "return": 1}' >> $RLTRACK_METRICS"""]
    done = ours.tracker.exec_run(command, "live", env="grid", python=sys.executable)
    if done.status != "finished":
        raise rltrack.Refusal("command_failed", done.reason, "The command couldn't write.")
    ours.promise("logged", done.id, 0)
    ours.promise("finished", done.id)


def _with_scratch_here(act):
    """So that faults reach its temporary files too."""

    def with_scratch(ours):
        tempfile.tempdir = os.environ["TMPDIR"] = str(ours.root.parent / "scratch")
        tempfile._get_candidate_names().rng.seed(0)  # Steps are told apart by their paths.
        scratch.GRACE_SECONDS = -1  # Or each kill would wait that long for a second tidying.
        act(ours)

    return with_scratch


def _sweep(ours, **options):
    swept = ours.tracker.run_sweep("live", retries=0, **options)
    for each in swept.ran:
        if each.status != "finished":
            raise rltrack.Refusal("command_failed", each.reason, "")


def _has_a_winner(ours):
    winner = ours.tracker.sweep_status("live").winner
    (weights,) = ours.tracker.invalidate(winner).invalidated
    points = ours.tracker.series(winner, "return").values.tolist()
    return (points, (ours.root / weights.name).read_text()) == ([1], "1\n")


def _batch(ours):
    with ours.tracker.batch():
        run = ours.tracker.start_run("live", env="grid")
        run.log({"return": 1.0}, step=0)
        run.checkpoint(sha(5), step=0)
        run.finish()
        ours.tracker.record_eval(benchmark="holdout", checkpoint=sha(5), score=0.5)
    ours.promise("logged", run.id, 0)
    ours.promise("finished", run.id)


def _has_code(ours):
    commit = ours.tracker.run_code("dirty").snapshot
    return "UNCOMMITTED" in ours.git("show", f"{SNAPSHOT_REFS}{commit}:train.py")


def _is_erased(ours):
    remote = ours.beside("remote.git")
    history = remote.git("log", "-p", "--text", "refs/notes/rltrack")
    return not holds(ours, SECRET) and SECRET not in history


def _consolidate(ours):
    packs.consolidate.__defaults__ = (2,)
    ours.tracker.tag("open", "packed")


def _reserve(ours):
    def guard(view, budget):
        if budget.reserved:
            raise rltrack.Refusal("already_reserved", "one job is enough", "Wait for it.")
        return Purchase(budget.grant.id, lambda paid: None)

    return reserve(ours.tracker, "q1", {"env_steps": 600}, [], guard)


def _settle(ours):
    (paid,) = ours.tracker.read(lambda view: view.facts.of_kind("spend"))
    settle(ours.tracker, paid.id, "finished", {"env_steps": 100})


def _has_used(steps):
    return lambda ours: ours.tracker.approval("q1").used["env_steps"] == steps


def _signed(action):
    def act(ours):
        with ours.tracker.signing(ours.root.parent / "key"):
            action(ours)

    return act


_add_approver = _signed(lambda p: p.tracker.add_approver("lead", p.root.parent / "key.pub"))


def _init(ours):
    fresh = ours.beside("fresh")
    try:
        if not fresh.tracker.init().hooks:
            fresh.tracker.install_hooks()  # For the refusal that `init` passed over.
    finally:
        fresh.close()


def _is_set_up(ours):
    fresh = ours.beside("fresh")
    fresh.tracker.register_generation("next", checkpoint=sha(1))
    fresh.git("fsck", "--strict")
    return fresh.tracker.doctor(check=True) and not list(fresh.root.rglob("*.lock"))


def _users_hook(folder):
    def prepare(ours):
        ours.tracker.uninstall_hooks()
        ours.write(f"{folder}/pre-push", USERS_HOOK).chmod(0o755)
        if folder != ".git/hooks":
            ours.git("config", "core.hooksPath", folder)

    return prepare


def _hooks_come_and_go(folder):
    def both(ours):
        ours.tracker.install_hooks()
        assert ours.tracker.doctor(check=True)
        ours.tracker.uninstall_hooks()

    def is_as_it_was(ours):
        hooks = ours.root / ours.git("rev-parse", "--git-path", "hooks")
        return {path.name: path.read_text() for path in hooks.glob("*")} == {"pre-push": USERS_HOOK}

    def runs_the_users_hook(ours):
        return run_git(ours, "hook", "run", "pre-push").stderr.startswith("Not today.")

    def act(ours):
        ours.tracker.install_hooks()
        ours.tracker.uninstall_hooks()

    return Workload(act, is_as_it_was, (_users_hook(folder),), None, both, runs_the_users_hook)


def _through_hooks(command, *refs):
    """The user's own git, which starts rltrack."""

    def act(ours):
        done = run_git(ours, command, "-q", "origin", *refs)
        assert "Traceback" not in done.stderr and "internal_error" not in done.stderr, done.stderr
        if done.returncode or "was not" in done.stderr:
            raise rltrack.Refusal("git_failed", done.stderr, "")

    return Workload(act, _has_their_tag, (given.diverged,), repeat=Clone.sync)


def _transfer(ours):
    measured = [{"metric": "return", "direction": "maximize", "source": 2, "target": 1}]
    ours.tracker.record_transfer(
        checkpoint="done.pt", source="grid", target="other", measurements=measured
    )


def _append(ours):
    ours.tracker.log_file("open", io.BytesIO(b'{"step": 1, "loss": 2}'), key="k")


def _has_their_tag(ours):
    return ours.count("tag") == 1


def _purge(ours):
    ours.tracker.purge("leak")


def _promotes(*needs):
    return Workload(
        lambda p: p.tracker.promote("g1", approval="q1"),
        lambda p: p.tracker.approval("q1").spent == 1,
        needs,
        "already_promoted",
        is_repeatable=given.diverged not in needs,
    )


# These differ in how they write.
MECHANISMS = {
    "record": _adds(
        "eval", lambda p: p.tracker.record_eval(benchmark="holdout", checkpoint=sha(1), score=0.5)
    ),
    "train": _records_runs(_train),
    "rush": _records_runs(_rush(), repeat=_train),
    "crowd": _records_runs(_crowd, repeat=_train),
    "recover": _records_runs(
        lambda p: p.tracker.recover_runs(), given.dead_trainer, holds=_was_recovered
    ),
    "rush-left": _records_runs(
        lambda p: p.tracker.runs(),
        given.dead_rush,
        holds=lambda p: p.tracker.run("leak").status == "finished",
    ),
    "exec": _records_runs(_exec),
    "batch": Workload(_batch, _has_finished, may_defer=True),
    "snapshot": Workload(
        lambda p: p.tracker.create_run("dirty", env="grid"),
        _has_code,
        (given.edits,),
        "name_taken",
        always=lambda p: p.count("run") == 1 or _has_code(p),
    ),
    "promote": _promotes(given.budget_there, given.candidate, given.diverged),
    "promote-here": _promotes(given.budget_here, given.candidate),
    "approver": Workload(
        _add_approver,
        lambda p: len(p.tracker.approvers().rows) == 1 and not p.tracker.approvers().unsigned,
        (given.key,),
    ),
    "sync": Workload(Clone.sync, _has_their_tag, (given.diverged,)),
    "purge": _purges(lambda p: (_purge(p), p.sync()), given.leak, given.diverged),
    "init": Workload(_init, _is_set_up, (given.fresh_project,)),
    "init-clone": Workload(_init, _is_set_up, (given.fresh_clone,)),
    "hooks": _hooks_come_and_go(".git/hooks"),
    "hooks-path": _hooks_come_and_go(".githooks"),
    "gc": _adds("tag", lambda p: p.tracker.gc(), given.more_packs, count=2),
    "consolidate": _adds("tag", _consolidate, given.more_packs, count=3),
}
# These write as those do, with other records or in another order.
VARIANTS = {
    "rush-push": _records_runs(_rush(Clone.sync), repeat=_train),
    "rush-purge": _records_runs(
        _rush(_purge), given.dead_rush, holds=_is_erased, repeat=_purge, done="not_found"
    ),
    "sweep-run": _records_runs(
        _with_scratch_here(_sweep),
        given.scratch,
        given.sweep,
        holds=_has_a_winner,
        repeat=lambda p: _sweep(p, retry_failed=True),
    ),
    "episode-run": Workload(
        _with_scratch_here(lambda p: p.tracker.run_episode(env="ci", tree="HEAD")),
        lambda p: {row.verdict for row in p.tracker.episodes()} == {"pass"},
        (given.scratch, given.gates),
    ),
    "git-fetch": _through_hooks("fetch"),
    "git-push": _through_hooks("push", "main"),
    "share-code": Workload(
        Clone.sync,
        lambda p: SNAPSHOT_REFS in p.beside("remote.git").git("for-each-ref"),
        (given.shared_edits,),
    ),
    "purge-code": _purges(_purge, given.leak_in_code, erases=2),
    "purge-arrives": _purges(Clone.sync, given.leak, given.purged_elsewhere),
    "grant": _adds("approval", Clone.grant, given.proxy, done="name_taken"),
    "amend": _adds(
        "amendment", lambda p: p.tracker.amend_approval("q1", promotions=5), given.budget_there
    ),
    "revoke": _adds("revocation", lambda p: p.tracker.revoke_approval("q1"), given.budget_here),
    "move": _adds("move", lambda p: p.tracker.move_approval("q1", to="origin"), given.budget_here),
    "reserve": Workload(_reserve, _has_used(600), (given.budget_there,), "already_reserved"),
    "settle": Workload(_settle, _has_used(100), (given.budget_there, _reserve)),
    "sign": Workload(
        _signed(lambda p: p.tracker.reinstate("open")),
        lambda p: p.count("reinstatement") == 1 and not p.tracker.approvers().unsigned,
        (given.retracted, given.key, _add_approver),
        "not_retracted",
    ),
    "import": Workload(
        lambda p: p.tracker.import_runs("progress.csv", env="grid", name="imported"),
        lambda p: p.tracker.run("imported").events == 2,
        (given.logs,),
    ),
    "import-evals": Workload(
        lambda p: p.tracker.import_evals("results.json", checkpoint=sha(1), benchmark="holdout"),
        lambda p: p.count("eval_import") == 1,
        (given.logs,),
    ),
    "register": _adds(
        "env",
        lambda p: p.tracker.register_environment("envs/other.json"),
        given.other_spec,
        count=2,
    ),
    "equate": _adds("equation", lambda p: p.tracker.equate("other", reason="-"), given.edited_env),
    "start": Workload(
        lambda p: p.tracker.create_run("started", env="grid"),
        lambda p: p.tracker.run("started"),
        done="name_taken",
    ),
    "append": Workload(_append, lambda p: p.tracker.run("open").events == 1),
    "finish": _adds(
        "finish", lambda p: p.tracker.finish_run("open"), given.logged, done="run_not_active"
    ),
    "resume": _adds("resume", lambda p: p.tracker.resume_run("done"), given.trained),
    "derive": _adds("checkpoint", lambda p: p.tracker.derive_checkpoint(sha(9), [sha(8)]), count=2),
    "generation": _adds(
        "generation",
        lambda p: p.tracker.register_generation("root", checkpoint=sha(8)),
        done="name_taken",
    ),
    "declare": _adds(
        "leak", lambda p: p.tracker.declare_contamination("holdout", "grid", reason="Seen.")
    ),
    "retract": _adds("retraction", given.retracted),
    "rename": _adds("rename", lambda p: p.tracker.rename("open", "renamed"), done="not_found"),
    "transfer": _adds("transfer", _transfer, given.other_env, given.trained),
    "episode": _adds("episode", lambda p: report(p, 1), given.gates),
    "outcome": _adds("outcome", lambda p: p.tracker.record_outcome(LINK(1), merged=True)),
}
WORKLOADS = MECHANISMS | VARIANTS
