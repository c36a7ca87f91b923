import ast
import re
from collections import defaultdict
from functools import cache

from generate import ROOT

# Whatever takes a refusal's code as its first argument, with the exit status that it gives.
MAKERS = {
    **dict.fromkeys(("BadInput", "refusal", "_which"), 2),
    "NotFound": 3,
    **dict.fromkeys(("Refusal", "TryAgain", "GitError", "JudgeFailed", "failure", "_refused"), 4),
}
ROW = r"^\| `(\w+)` \| ([^|]+) \| (.+) \|$"


@cache
def codes_in_source():
    """Each literal code, with its exit statuses."""
    found = defaultdict(set)
    for path in ROOT.glob("rltrack/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Call) and node.args:
                maker = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
                for code in _literals(node.args[0]) if maker in MAKERS else ():
                    found[code].add(MAKERS[maker])
    return found


def _literals(node):
    if isinstance(node, ast.IfExp):
        return _literals(node.body) + _literals(node.orelse)
    return [node.value] if isinstance(node, ast.Constant) else []


def rows():
    return re.findall(ROW, (ROOT / "docs/refusals.md").read_text("utf-8"), re.MULTILINE)


def test_every_code_is_listed_with_its_exit_status():
    listed = {code: set(map(int, re.findall(r"\d", exits))) for code, exits, _ in rows()}
    found = codes_in_source()
    assert {"not_found", "git_failed", "event_too_large", "ambiguous_number"} <= found.keys()
    unlisted = {code: exits for code, exits in found.items() if exits - listed.get(code, set())}
    assert unlisted == {}, "add these to docs/refusals.md"


def test_each_page_that_a_code_points_to_speaks_of_it():
    links = [(code, to) for code, _, said in rows() for to in re.findall(r"\((\S+\.md)\)", said)]
    pages = {to: (ROOT / "docs" / to).read_text("utf-8") for to in {to for _, to in links}}
    assert pages
    assert [(code, to) for code, to in links if f"`{code}`" not in pages[to]] == []
