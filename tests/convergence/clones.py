"""Three real clones around a remote, and the ways in which they overlap and exchange records."""

import contextlib
import os
import shutil
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize
from lineages import TRAIN_SCORE, Programme, new_key
from project import REWARDS
from team import NOTES, Team

import rltrack
from rltrack.store import home
from rltrack.tracker import budgets, sharing
from rltrack.tracker.results import as_json

OUTCOMES = Counter()
clones, picks = st.integers(0, 2), st.integers(0, 9)
EXCHANGES = ("sync", "sync --no-push", "git push", "git pull", "git pull --rebase", "switch")
exchanges = st.sampled_from(EXCHANGES)


def turns(acts, last_moment):
    """A clone acts: alone, until it is killed, or while a rival does the same or something else.

    Moment 0 is just before its first push, 1 just after it, and so on. One rule takes these, since
    Hypothesis switches about half of the rules off in each example.
    """
    moments, rivals = st.integers(0, last_moment), st.integers(1, 2)
    meanwhile = st.sampled_from([(), None, None, "killed"]) | acts
    afterwards = st.none() | st.tuples(clones, exchanges)
    turn = st.tuples(clones, acts, moments, rivals, meanwhile, afterwards)
    return st.lists(turn, min_size=2, max_size=2)


class Killed(BaseException):
    """No handler in rltrack takes it, so nothing more is recorded."""


class Clones(RuleBasedStateMachine):
    """Each subclass adds rules, and extends `prepare`, `begin`, `check` and `answers`."""

    def __init__(self):
        super().__init__()
        self.stack, self.edited, self.interruption = contextlib.ExitStack(), [False] * 3, None
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        self.team, self.clones = Team(self.folder), []
        self.keys = {name: new_key(self.folder, name) for name in "ab"}
        self.patch = self.stack.enter_context(pytest.MonkeyPatch.context())
        # Trainers and judges say there what they really did, whatever the store says.
        self.patch.setenv("WITNESS", str(self.folder))

    @initialize(
        is_signed=st.booleans(), variant=st.integers(0, 7), race=st.none() | st.integers(0, 7)
    )
    def start(self, is_signed, variant, race=None):
        first, self.is_signed = Programme(self.team.first.root), is_signed
        self.stack.enter_context(first.tracker.signing(self.keys["a"]))
        first.tracker.register_benchmark(first.write("train-score.json", TRAIN_SCORE))
        self.prepare(first)
        self.main = first.commit()
        first.git("switch", "-q", "-c", "edited")
        first.write("rewards.py", REWARDS + "# Edited.\n")
        first.commit()
        first.git("switch", "-q", "main")
        first.git("push", "-q", "-u", "--no-verify", "origin", "main", "edited")
        if is_signed:
            first.tracker.add_approver("a", f"{self.keys['a']}.pub")
        first.sync()
        roots = [first.root, *(self.team.clone(name).root for name in ("second", "third"))]
        self.clones = list(map(Programme, roots))
        for clone in self.clones:
            clone.git("config", "user.name", clone.root.name)
            clone.git("config", "rltrack.shareSnapshots", "true")
        for module in (budgets, sharing):
            self._follow_fetches(module)
        for module in (home, sharing):
            self._follow_pushes(module)
        self.begin(variant, race)

    def prepare(self, first):
        """Add to the project, before it is committed and cloned."""

    def begin(self, variant, race):
        """Bring the clones to where rivalry starts. `race` is the moment of a first overlap."""

    def check(self, clone):
        """Compare one clone's answers with the model's."""

    def pulled(self, clone):
        """The clone now has all that the remote has."""

    def pushed(self, clone):
        """The remote now has all that the clone has."""

    def answers(self, clone):
        """All that must be equal where the facts and the checkout are."""
        tracker = clone.tracker
        views = ("runs", "verify", "lineage", "approvals", "approvers", "status")
        found = {view: getattr(tracker, view)() for view in views}
        return found | {"metrics": [tracker.run_metrics(run.id) for run in tracker.runs()]}

    def _follow_fetches(self, module):
        fetch = module.fetch_store

        def followed(repository, remote):
            self._tell(self.pulled, repository)
            return fetch(repository, remote)

        self.patch.setattr(module, "fetch_store", followed)

    def _follow_pushes(self, module):
        push = module.push_store

        def followed(repository, remote, commit):
            self._let_a_moment_pass()
            if has_landed := push(repository, remote, commit):
                self._tell(self.pushed, repository)
                self._let_a_moment_pass()
            return has_landed

        self.patch.setattr(module, "push_store", followed)

    def _tell(self, listener, repository):
        for number, clone in enumerate(self.clones):
            if os.path.samefile(clone.root / ".git", repository.common_dir):
                listener(number)

    def _let_a_moment_pass(self):
        if self.interruption:
            left, action = self.interruption
            self.interruption = (left - 1, action) if left else None
            if not left:
                action()

    def overlap(self, action, moment, meanwhile):
        """Do one thing in the middle of another, or after it if that ends first."""
        self.interruption = moment, meanwhile
        with contextlib.suppress(Killed):
            try:
                action()
            finally:
                waiting, self.interruption = self.interruption, None
            if waiting:
                meanwhile()

    def kill(self, action, moment):
        def die():
            raise Killed

        self.overlap(action, moment, die)

    @contextlib.contextmanager
    def may_refuse(self, what, only=None):
        outcome = "done"
        try:
            yield
        except rltrack.Refusal as refusal:
            outcome = refusal.code
            assert only is None or outcome in only, refusal
        OUTCOMES[f"{what}: {outcome}"] += 1

    def witnessed(self, name):
        path = self.folder / name
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []

    def records(self, clone, *kinds):
        return self.clones[clone].tracker.read(lambda view: view.facts.of_kind(*kinds))

    def copy_files(self, clone, *folders):
        """From the other clones, as for weights, which git does not carry."""
        for other in (each for each in self.clones if each is not self.clones[clone]):
            for folder in (each for each in folders if (other.root / each).exists()):
                target = self.clones[clone].root / folder
                shutil.copytree(other.root / folder, target, dirs_exist_ok=True)
                self.clones[clone].write(".rltrack/.gitignore", "*\n")

    def take_turns(self, perform, turns):
        for clone, act, moment, rival, other, exchange in turns:
            own, rival = partial(perform, clone, *act), (clone + rival) % 3
            if other is None:
                own()
            elif other == "killed":
                self.kill(own, moment)
            else:
                self.overlap(own, moment, partial(perform, rival, *(other or act)))
                self.check(rival)
            self.check(clone)
            if exchange:
                self.exchange(*exchange)

    def exchange(self, clone, how):
        if how == "switch":
            self.switch(clone, not self.edited[clone])
        elif how.startswith("git"):
            self.use_plain_git(clone, how.removeprefix("git "))
        else:
            self.sync(clone, push=how == "sync")

    def sync(self, clone, push):
        self.clones[clone].tracker.sync(push=push)
        self.check(clone)

    def use_plain_git(self, clone, command):
        self.clones[clone].git(*command.split(), "-q")
        # Not by ancestry, since a purge rewrites the store's history.
        assert self.clones[clone].tracker.sync(push=False).received == 0
        if command == "push":
            self.pushed(clone)
            tips = (each.git("rev-parse", NOTES) for each in (self.team.remote, self.clones[clone]))
            assert len(set(tips)) == 1
        self.check(clone)

    def switch(self, clone, edited):
        if edited != self.edited[clone]:
            self.clones[clone].git("switch", "-q", "edited" if edited else "main")
            self.edited[clone] = edited
            self.check(clone)

    def converge(self):
        for clone in (0, 1, 2, 0, 1):
            self.switch(clone, False)
            self.clones[clone].sync()
        self.check(0)
        first, *rest = (as_json(self.answers(c)) for c in (*self.clones, self.team.clone("fresh")))
        for other in rest:
            for view, answer in first.items():
                assert other[view] == answer, view
        broken = {"budget_exceeded", "budget_undecidable"}
        assert not [each for each in first["status"]["conflicts"] if each["code"] in broken]

    def teardown(self):
        with self.stack:
            if self.clones:
                self.converge()
