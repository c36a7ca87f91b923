import re
import subprocess
import sys

import pytest
from generate import ROOT
from project import REWARDS, Project

from rltrack.records.edges import FLOWS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(f"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.fixture
def reader(tmp_path):
    """A repository with the files that the examples speak of."""
    project = Project(tmp_path)
    project.git("init", "-q")
    environment, benchmark = blocks("docs/concepts.md", "json")
    project.write("envs/grid.json", environment)
    project.write("benchmarks/holdout.json", benchmark)
    project.write("rewards.py", REWARDS)
    project.write("ppo.yaml", "lr: 3e-4\n")
    project.write("metrics.ndjson", '{"step": 0, "return": 1}\n')
    project.write("model.pt", "weights")
    return project


@pytest.mark.heavy
def test_the_shell_example_runs(reader):
    command = ["sh", "-ec", blocks("docs/concepts.md", "sh")[0]]
    done = subprocess.run(command, cwd=reader.root, capture_output=True, text=True, check=True)
    assert "3 results are stale" in done.stdout


@pytest.mark.heavy
@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_python_examples_run(reader, page):
    reader.tracker.init()
    subprocess.run([sys.executable, "-c", blocks(page, "python")[0]], cwd=reader.root, check=True)
    assert reader.tracker.run("ppo").status == "finished"


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    links = {page: re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")) for page in PAGES}
    assert [to for page in PAGES for to in links[page] if not (page.parent / to).exists()] == []
    assert {ROOT / link for link in links[PAGES[0]]} >= set(PAGES[1:])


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
