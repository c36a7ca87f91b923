import os
import re
import shlex
import shutil
import sys
from importlib.util import find_spec

import click
import pytest
from examples.exceptions import ELSEWHERE
from examples.guides import GUIDES
from examples.reader import Reader
from examples.reference import SECTIONS
from manual import PAGES, ROOT, blocks, fenced

from rltrack.cli import root
from rltrack.records.edges import FLOWS

REFERENCE = ROOT / "docs/commands.md"
# `.ci/versions` runs this file without them.
EXTRAS = {
    "agents": "mcp",
    "Agents": "mcp",
    "loop": "torch",
    "review": "pre_commit",
    "sweeps": "ray",
    "Train": "submitit",
}
PROGRAMS = {"export": "dot", "storage": "zstd"}


@pytest.fixture(autouse=True)
def _readers_machine(monkeypatch, tmp_path):
    """Its `python` is the one that has rltrack, and it is part of no cluster."""
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


def work_through(reader, name, scenes):
    if name in EXTRAS and not find_spec(EXTRAS[name]):
        pytest.skip(f"needs {EXTRAS[name]}")
    if name in PROGRAMS and not shutil.which(PROGRAMS[name]):
        pytest.skip(f"needs {PROGRAMS[name]}")
    if name in scenes:
        scenes[name](reader)
    reader.follow_the_rest()
    assert reader.unread == [], "have a scene in tests/examples/ use these"


@pytest.mark.heavy
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page) and page != REFERENCE], ids=lambda p: p.stem
)
def test_every_example_of_a_guide_runs(project, page):
    work_through(Reader(project, page), page.stem, GUIDES)


@pytest.mark.heavy
@pytest.mark.parametrize("section", dict.fromkeys(block.section for block in fenced(REFERENCE)))
def test_every_example_of_the_command_reference_runs(project, section):
    work_through(Reader(project, REFERENCE, section), section, SECTIONS)


def test_the_tests_that_run_the_other_examples_exist():
    for test in (test for tests in ELSEWHERE.values() for test in tests):
        path, name = test.split("::")
        assert f"def {name}(" in (ROOT / "tests" / path).read_text("utf-8")


def unknown_in(words):
    """The words that should name a command or one of its options, and do not."""
    command, words = root, words[: words.index("--")] if "--" in words else words
    for word in words[2:] if words[0] == "-C" else words:
        if not isinstance(command, click.Group) or not re.fullmatch("[a-z][a-z-]*", word):
            break
        if (command := command.get_command(None, word)) is None:
            return [word]
    known = {"--help", *(name for each in (*root.params, *command.params) for name in each.opts)}
    flags = (word.partition("=")[0] for word in words if re.match("--[a-z]", word))
    return [flag for flag in flags if flag not in known]


def test_every_command_and_option_that_the_docs_name_exists():
    found = [
        (page.name, line, unknown_in(shlex.split(line)))
        for page in PAGES
        for pattern in (r"`rltrack ([^`]+)`", r"^(?:\$ )?rltrack ([^#|\\\n]+)")
        for line in re.findall(pattern, page.read_text("utf-8"), re.MULTILINE)
        if pattern.startswith("`") or any(f"rltrack {line}" in each for each in blocks(page))
    ]
    assert len(found) > 200
    assert [each for each in found if each[2]] == []


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    links = [
        (page, (page.parent / to).resolve() if to else page, anchor)
        for page in PAGES
        for to, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    ]
    assert [(page.name, to) for page, to, _ in links if not to.exists()] == []
    assert [(page.name, at) for page, to, at in links if at and at not in anchors(to)] == []
    assert {to for page, to, _ in links if page == PAGES[0]} >= set(PAGES[1:])


def test_ci_runs_the_readmes_test_command():
    (command,) = [block.strip() for block in blocks("README.md", "sh") if "pytest" in block]
    assert command in (ROOT / ".ci/run").read_text()


def test_the_storage_page_lists_every_edge_type_and_local_file():
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("rltrack/**/*.py"))
    local = set(re.findall(r'repository\.home, "([\w-]+)"', source))
    page = (ROOT / "docs/storage.md").read_text("utf-8")
    first_cells = "".join(re.findall(r"^\|[^|]+", page, re.MULTILINE))
    assert "spools" in local
    assert {*local, *FLOWS} - set(re.findall(r"`([\w-]+)/?`", first_cells)) == set()
