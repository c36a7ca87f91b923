"""Every example that `tests/test_docs.py` does not run just as it is written, and why."""

import argparse
import ast
import re
import runpy
import shlex
import subprocess
import sys
from importlib.metadata import metadata
from unittest import mock

import pytest
from manual import ROOT
from packaging.requirements import Requirement

# Tests that read a page's blocks of one language themselves, in the page's order.
ELSEWHERE = {
    ("loop", "python"): [
        "execution/test_learners.py::test_the_documented_language_model_trainer_learns"
    ],
    ("promotion", "sh"): [
        "tracker/test_promotion.py::test_the_example_in_the_docs_prints_what_they_say"
    ],
    ("promotion", "text"): [
        "tracker/test_promotion.py::test_the_example_in_the_docs_prints_what_they_say"
    ],
    ("trainers", "json"): [
        "integrations/test_transformers.py::test_grpo_is_recorded_and_a_planted_question_is_caught"
    ],
    ("trainers", "python"): [
        "integrations/test_sb3.py::test_ppo_learns_and_a_reward_edit_makes_its_run_stale",
        "integrations/test_transformers.py::test_grpo_is_recorded_and_a_planted_question_is_caught",
        "integrations/test_lightning.py::test_a_fit_a_test_and_a_failure_are_recorded",
        "integrations/test_ray.py::test_each_trial_is_a_run_equal_to_its_own_log",
        "integrations/test_cleanrl.py::test_the_guides_script_is_recorded",
    ],
    ("training", "python"): ["tracker/test_simulators.py::test_the_example_in_the_docs_runs"],
}

# These are run with a change. A scene also fills in what stands for a reader's own id, path or URL.
CHANGED = {
    "--executor slurm": "--executor slurm -o submitit=local",  # There is no cluster.
    "--port 8080": "--port 0",  # It may be taken.
    "/tmp/try-rltrack": "~/try-rltrack",  # A test keeps to its own folder.
}


def _parse_install(line):
    *_, wanted = words = shlex.split(line, comments=True)
    if words[2:-1] != ["-r"]:
        requirement = Requirement(wanted.replace("PATH/TO/CLONE", "rltrack"))
        assert len(words) == 3 and requirement.name == "rltrack"
        assert requirement.extras <= set(metadata("rltrack").get_all("Provides-Extra"))


def _parse_set_up(line):
    subprocess.run(["sh", "-nc", line], check=True)


def _parse_benchmark(line):
    script, *arguments = shlex.split(line.partition("python ")[2], comments=True)
    ast.parse((ROOT / script).read_bytes())
    if not arguments:
        return
    parse = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser, *_):
        parse(parser, arguments)
        raise InterruptedError

    with (
        mock.patch.object(argparse.ArgumentParser, "parse_args", parse_and_stop),
        mock.patch.object(sys, "path", [str((ROOT / script).parent), *sys.path]),
        pytest.raises(InterruptedError),
    ):
        runpy.run_path(ROOT / script, run_name="__main__")


# These lines are only parsed.
_NOT_RUN = {
    r"pip install ": _parse_install,  # It needs the network. `.ci/installs` installs in each way.
    r"python3 -m venv ": _parse_set_up,  # So do these. `.ci/installs` and `.ci/run` run them.
    r"(\w+=\S+ )*python tests/benchmarks/": _parse_benchmark,  # Each takes minutes.
}


def parser_instead(line):
    return next((parse for start, parse in _NOT_RUN.items() if re.match(start, line)), None)


def parse_pre_commit_config(text, folder):
    """To run it, pre-commit would install rltrack from the network.

    `tests/tracker/test_review.py` runs the hook under pre-commit, with the installed rltrack.
    """
    from pre_commit.clientlib import load_config, load_manifest

    (config := folder / ".pre-commit-config.yaml").write_text(text)
    (source,) = load_config(str(config))["repos"]
    published = {hook["id"] for hook in load_manifest(str(ROOT / ".pre-commit-hooks.yaml"))}
    assert {hook["id"] for hook in source["hooks"]} <= published
