import json
import os
import time

import pytest
from project import GRID, HOLDOUT, REWARDS, Project, refused

YAML = """\
# The maze.
sources: [./rewards.py]
version: 1
name: grid
reward_specification: {step: -1e-2, goal: 1.0}
task_suite:
  - maze-1
  - maze-2
"""
TOML = """\
name = "grid"
version = "1"
task_suite = ["maze-1", "maze-2"]
sources = ["rewards.py"]
reward_specification = {goal = 1, step = -0.01}
"""


def test_formatting_and_line_ends_change_no_id(project):
    known = project.tracker.environment("grid").id
    project.train("a")
    project.write("rewards.py", REWARDS.replace("\n", "\r\n"))
    project.write("envs/grid.json", "\ufeff" + json.dumps(GRID, indent=4, sort_keys=True))
    assert project.tracker.status().changed == []
    for name, text in {"grid.yaml": YAML.replace("\n", "\r\n"), "grid.toml": TOML}.items():
        registered = project.tracker.register_environment(project.write(name, text))
        assert (registered.id, registered.created) == (known, False)
    assert project.data("env", "register", "--file", "-", stdin=json.dumps(GRID))["id"] == known


def test_a_definition_has_one_id_everywhere_and_repeating_it_writes_nothing(project, tmp_path):
    other, before = Project.create(tmp_path / "other"), project.tip()
    project.commit()
    assert (
        project.tracker.register_environment("envs/grid.json").id
        == other.tracker.environment("grid").id
    )
    assert project.tip() == before


def test_line_ends_count_in_binary_files(project):
    ids = set()
    for content in (b"\0\r\n", b"\0\n"):
        project.write("table.bin", content)
        ids.add(project.tracker.register_environment(GRID | {"sources": ["table.bin"]}).id)
    assert len(ids) == 2


def test_globs_and_folders_pin_sources_and_not_build_products(project):
    for path in ("sim/a.py", "sim/deep/b.py", "sim/__pycache__/a.pyc", "sim/cache.pt", "sim/.swp"):
        project.write(path, "1")
    for sources in (["sim"], ["sim/**/*.py"]):
        registered = project.tracker.register_environment(
            GRID | {"name": "sim", "sources": sources}
        )
        assert registered.files == ["sim/a.py", "sim/deep/b.py"]
    project.write("sim/c.py", "1")
    assert project.tracker.environment(registered.id).changed == ["sim/c.py"]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"name": " "}, "empty_name"),
        ({"task_suite": []}, "empty_task_suite"),
        (
            {"task_suite": [{"id": "a", "seeds": {"from": 2, "to": 1}}]},
            "invalid_benchmark_task_suite",
        ),
        ({"direction": "up"}, "invalid_direction"),
        ({"scale": 0}, "invalid_scale"),
        ({"scale": True}, "invalid_scale"),
        ({"bounds": [1, 0]}, "invalid_benchmark_spec"),
        ({"pass_criteria": {"above": 1}}, "invalid_benchmark_pass_criteria"),
        ({"extra": float("inf")}, "invalid_benchmark_spec"),
        ({"heldout": False}, "invalid_benchmark_spec"),
        ({"source": ["rewards.py"]}, "invalid_benchmark_spec"),
        ({"sources": ["absent.py"]}, "source_not_found"),
        ({"sources": ["../outside.py"]}, "invalid_benchmark_sources"),
        ({"sources": [".git/config"]}, "invalid_benchmark_sources"),
        ({"sources": ["link.py"]}, "source_outside_repository"),
        ({"packages": ["no-such-package"]}, "package_not_found"),
    ],
)
def test_a_bad_spec_is_refused_and_writes_nothing(project, change, code):
    os.symlink(project.write("../outside.py", "secret"), project.root / "link.py")
    project.write("bad.json", HOLDOUT | change)
    error = project.error("benchmark", "register", "--file", "bad.json", status=2)
    assert error["code"] == code
    assert error["message"].startswith("bad.json: ")


def test_a_missing_field_or_file_is_named(project):
    with refused("missing_task_suite"):
        project.tracker.register_environment({"name": "a", "version": "1"})
    with refused("file_read_failed"):
        project.tracker.register_environment("absent.json")


def test_a_name_whose_files_changed_registers_the_new_version(project, caplog):
    old = project.tracker.environment("grid").id
    project.write("rewards.py", "changed = True\n")
    new = project.tracker.create_run("a", env="grid").env
    assert new != old and "grid changed (rewards.py)" in caplog.text
    assert project.tracker.environment("grid").id == new
    with refused("environment_was_mutated"):
        project.tracker.create_run("b", env=old[:16])


def test_a_changed_benchmark_is_refused_by_id(project):
    old = project.tracker.benchmark("holdout").id
    project.train("a")
    project.write("benchmarks/holdout.json", HOLDOUT | {"task_suite": ["maze-7"]})
    with refused("benchmark_was_mutated"):
        project.tracker.record_eval(benchmark=old, checkpoint="a.pt", score=1)


def test_references(project):
    first = project.tracker.environment("grid").id
    second = project.tracker.register_environment(GRID | {"version": "2"}).id
    assert project.tracker.environment("grid@2").id == second
    assert project.tracker.show(first[4:14]).id == project.tracker.show(first[:12]).id == first
    with refused("ambiguous_reference") as caught:
        project.tracker.create_run("a", env="grid")
    assert caught.value.details["ids"] == sorted([first, second])


def test_diff_names_spec_leaves_and_shows_source_lines(project):
    old = project.tracker.environment("grid").id
    project.write("envs/grid.json", GRID | {"reward_specification": {"goal": 2, "wall": -1}})
    project.write("rewards.py", REWARDS.replace("1.0", "2.0"))
    diff = project.tracker.diff_versions("grid")
    assert [(each.path, each.change, each.b) for each in diff.differences] == [
        ("reward_specification.goal", "changed", 2),
        ("reward_specification.step", "removed", None),
        ("reward_specification.wall", "added", -1),
    ]
    assert "+    return 2.0 if goal" in diff.files[0].patch
    assert (
        project.tracker.diff_versions(
            old, project.tracker.register_environment("envs/grid.json").id
        )
        == diff
    )


@pytest.mark.parametrize("pause", [0, 0.06])
def test_an_edit_that_keeps_a_files_size_and_time_is_seen_by_a_process_that_hashed_it(
    project, pause
):
    rewards = project.root / "rewards.py"
    time.sleep(pause)  # Only a file that has been still for a while is remembered.
    first, before = project.tracker.create_run("first", env="grid"), rewards.stat()
    rewards.write_text(rewards.read_text().replace("1.0", "2.0"))
    os.utime(rewards, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.tracker.create_run("second", env="grid").env != first.env


def test_a_new_version_names_the_files_that_its_sources_import_and_it_does_not_pin(project, caplog):
    imports = "import math, rewards\nfrom . import shaping\nfrom tools.units import METRE\n"
    project.write("src/lab/arena.py", imports)
    for path in ("src/lab/shaping.py", "src/tools/units.py", "src/lab/unused.py"):
        project.write(path, "METRE = 1\n")
    spec = GRID | {"name": "arena", "sources": ["src/lab/arena.py", "rewards.py"]}
    for _ in range(2):
        project.tracker.register_environment(spec)
    assert caplog.text.count("arena import src/lab/shaping.py, src/tools/units.py. An edit") == 1
