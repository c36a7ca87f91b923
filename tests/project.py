"""A real git repository to test in."""

import json
import os
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

import rltrack
from rltrack.cli import main

RLTRACK = str(Path(sysconfig.get_path("scripts")) / "rltrack")
GRID = {
    "name": "grid",
    "version": "1",
    "task_suite": ["maze-1", "maze-2"],
    "reward_specification": {"goal": 1, "step": -0.01},
    "sources": ["rewards.py"],
}
HOLDOUT = {
    "name": "holdout",
    "version": "1",
    "task_suite": ["maze-8", "maze-9"],
    "scoring_function": "success_rate",
    "direction": "maximize",
    "pass_criteria": {"at_least": 0.8},
}
REWARDS = "def reward(goal):\n    return 1.0 if goal else -0.01\n"


def sha(number):
    return f"sha256:{number:064x}"


@contextmanager
def refused(code):
    with pytest.raises(rltrack.Refusal) as caught:
        yield caught
    assert caught.value.code == code, caught.value
    assert caught.value.hint


def _strict(constant):
    raise AssertionError(f"{constant} is not JSON")


class Project:
    def __init__(self, root):
        self.root = Path(root)
        self._tracker = None

    @classmethod
    def create(cls, root, *git_options, commit=True):
        """With a store, `grid` and `holdout`."""
        project = cls(root)
        project.root.mkdir(parents=True, exist_ok=True)
        project.git("init", "-q", "-b", "main", *git_options)
        project.write("rewards.py", REWARDS)
        project.write("envs/grid.json", GRID)
        project.write("benchmarks/holdout.json", HOLDOUT)
        project.write(".gitignore", "*.pt\n")
        project.tracker.init()
        if commit:
            project.commit()
        project.tracker.register_environment("envs/grid.json")
        project.tracker.register_benchmark("benchmarks/holdout.json")
        return project

    @property
    def tracker(self):
        if self._tracker is None:
            self._tracker = rltrack.Tracker(self.root)
        return self._tracker

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return file

    def git(self, *arguments, stdin=None, check=True):
        done = subprocess.run(["git", *arguments], cwd=self.root, input=stdin, capture_output=True)
        assert not check or done.returncode == 0, done.stderr
        return done.stdout.decode(errors="replace").strip()

    def commit(self, message="Change"):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def tip(self):
        return self.git("rev-parse", "refs/rltrack/store", "refs/notes/rltrack")

    def train(self, name, score=None, env="grid", **options):
        """A finished run with the checkpoint `NAME.pt`, scored on `holdout` if given a score."""
        self.write(f"{name}.pt", f"weights of {name}")
        with self.tracker.start_run(name, env=env, **options) as run:
            run.log({"return": 1.0}, step=0)
            run.checkpoint(f"{name}.pt", step=0)
        if score is not None:
            self.tracker.record_eval(benchmark="holdout", checkpoint=f"{name}.pt", score=score)
        return run

    def cli(self, *arguments, stdin=None):
        """In this process, for speed: (status, stdout, stderr)."""
        before = os.getcwd()
        try:
            with CliRunner().isolation(input=stdin) as (stdout, stderr, _):
                status = main(["-C", str(self.root), *map(str, arguments)])
                sys.stdout.flush()
                sys.stderr.flush()
                return status, stdout.getvalue().decode(), stderr.getvalue().decode()
        finally:
            os.chdir(before)

    def text(self, *arguments, stdin=None):
        status, stdout, stderr = self.cli(*arguments, stdin=stdin)
        assert status == 0, stderr
        return stdout

    def data(self, *arguments, stdin=None):
        reply = json.loads(self.text("--json", *arguments, stdin=stdin), parse_constant=_strict)
        assert reply["ok"] is True
        return reply["data"]

    def error(self, *arguments, status, stdin=None):
        """The refusal, having checked that it wrote nothing."""
        before = self.git("for-each-ref")
        found, stdout, _ = self.cli("--json", *arguments, stdin=stdin)
        reply = json.loads(stdout, parse_constant=_strict)
        assert (found, reply["ok"]) == (status, False), reply
        assert reply["error"].keys() == {"code", "message", "hint", "retryable", "details"}
        assert self.git("for-each-ref") == before
        return reply["error"]

    def installed(self, *arguments, **options):
        """Through the installed command."""
        command = [RLTRACK, *map(str, arguments)]
        return subprocess.run(command, cwd=self.root, capture_output=True, text=True, **options)

    def python(self, code, *arguments):
        """Start a script, whose output can be read."""
        command = [sys.executable, "-c", code, *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.root, stdout=subprocess.PIPE, text=True)
