"""A small repository with real tests, and gates that run them."""

import shlex
import sys

PYTHON = shlex.quote(sys.executable)
LINK = "https://example.com/team/app/pull/{}".format
TOKEN = "ghp_" + "a1B2" * 9
ADD = "def add(a, b):\n    return a + b\n"
TEST_ADD = """import unittest
from calc import add

class AddTest(unittest.TestCase):
    def test_adds(self):
        self.assertEqual(add(2, 3), 5)
"""


def gate_spec(**commands):
    gates = [{"name": name, "command": command} for name, command in commands.items()]
    return {"name": "ci", "version": "1", "gates": gates}


def register_gates(project, extra=(), **commands):
    project.write("gates.json", gate_spec(**commands) | dict(extra))
    return project.tracker.register_gate_environment("gates.json").id


def branch(project, name, **files):
    """A commit on top of main, which stays checked out."""
    project.git("switch", "-q", "-c", name)
    for stem, text in files.items():
        project.git("add", project.write(f"{stem}.py", text))
    project.git("commit", "-q", "-m", name)
    commit = project.git("rev-parse", "HEAD")
    project.git("switch", "-q", "main")
    return commit


def report(project, number, exit_code=0, tree="HEAD", env="ci"):
    return project.tracker.record_episode(
        env=env, results={"tests": exit_code}, tree=tree, pull_request=number and LINK(number)
    )
