"""Change one operator or constant at a time, and print the changes that no test notices.

Usage: mutations.py [MODULE ...], such as `rules.budget`. Each is tried against its own test file
alone, so a survivor may still be caught by a test of the layers above.
"""

import ast
import importlib
import importlib.util
import os
import resource
import signal
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAIRS = (
    *((ast.Lt, ast.LtE), (ast.Gt, ast.GtE), (ast.Eq, ast.NotEq), (ast.Is, ast.IsNot)),
    *((ast.In, ast.NotIn), (ast.And, ast.Or), (ast.Add, ast.Sub), (ast.Mult, ast.Div)),
    (ast.BitAnd, ast.BitOr),
)
SWAPS = dict(PAIRS) | {new: old for old, new in PAIRS}


def worded(tree):
    """The nodes that are only wording or types."""
    for node in ast.walk(tree):
        if (
            isinstance(node, ast.Raise)
            or getattr(getattr(node, "test", None), "id", None) == "TYPE_CHECKING"
        ):
            yield from ast.walk(node)
        for annotation in (getattr(node, "annotation", None), getattr(node, "returns", None)):
            yield from ast.walk(annotation) if annotation else ()


def changes(tree):
    """(node, field, new value)."""
    skipped = set(worded(tree))
    for node in (each for each in ast.walk(tree) if each not in skipped):
        if isinstance(node, ast.Compare) and type(node.ops[0]) in SWAPS:
            yield node, "ops", [SWAPS[type(node.ops[0])](), *node.ops[1:]]
        elif type(getattr(node, "op", None)) in SWAPS:
            yield node, "op", SWAPS[type(node.op)]()
        elif isinstance(node, ast.Constant) and type(node.value) in (bool, int):
            yield node, "value", not node.value if type(node.value) is bool else node.value + 1
        elif isinstance(node, ast.If | ast.IfExp):
            yield node, "test", ast.UnaryOp(ast.Not(), node.test)


def passes(module, tree, tests):
    if (child := os.fork()) == 0:
        try:
            resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
            signal.setitimer(signal.ITIMER_VIRTUAL, 5)  # A mutant may loop.
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            exec(compile(ast.fix_missing_locations(tree), module.__file__, "exec"), vars(module))
            os._exit(pytest.main(["-xq", "--tb=no", "-p", "no:cacheprovider", str(tests)]))
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
for heavy in ("hypothesis", "networkx", "numpy", "rltrack.cli"):
    importlib.import_module(heavy)
tested = [*ROOT.glob("tests/rules/test_*.py"), *ROOT.glob("tests/graph/test_*.py")]
names = [f"{path.parent.name}.{path.stem.removeprefix('test_')}" for path in sorted(tested)]
for name in sys.argv[1:] or filter(lambda n: importlib.util.find_spec(f"rltrack.{n}"), names):
    module = importlib.import_module(f"rltrack.{name}")
    tests = ROOT / "tests" / f"{name.replace('.', '/test_')}.py"
    tree, survivors = ast.parse(Path(module.__file__).read_text()), 0
    assert passes(module, tree, tests), f"{tests} fails as it is"
    for node, field, value in (planned := list(changes(tree))):
        original = getattr(node, field)
        setattr(node, field, value)
        if passes(module, tree, tests):
            survivors += 1
            print(f"  line {node.lineno}: {ast.unparse(node).splitlines()[0]}", flush=True)
        setattr(node, field, original)
    print(f"{name}: {survivors} of {len(planned)} survive", flush=True)
