"""Looking into a syntax tree only where the text holds a word of interest, which is far faster."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef
Scope = ast.ClassDef | Function
_BLOCKS = ("body", "orelse", "handlers", "finalbody", "cases")
_HEADERS = ("test", "iter", "items", "decorator_list")


class Placed(NamedTuple):
    statement: ast.stmt
    scopes: tuple[Scope, ...]  # Those that hold it, outermost first.


def lines_holding(text: str, words: Iterable[str]) -> list[int]:
    offsets = []
    for word in words:
        at = text.find(word)
        while at >= 0:
            offsets.append(at)
            end = text.find("\n", at)
            at = text.find(word, end) if end >= 0 else -1
    lines, line, done = [], 1, 0
    for at in sorted(offsets):
        line, done = line + text.count("\n", done, at), at
        lines.append(line)
    return lines


def children(node: ast.AST) -> Iterator[ast.stmt]:
    for block in _BLOCKS:
        for child in getattr(node, block, ()):
            yield from [child] if isinstance(child, ast.stmt) else child.body


def statements_on(
    node: ast.AST,
    lines: Sequence[int],
    is_wanted_whole: Callable[[str], object],
    scopes: tuple[Scope, ...] = (),
) -> Iterator[Placed]:
    """Those that span one of the sorted lines, and all of a class that is wanted by its name."""
    for child in children(node):
        first = min((each.lineno for each in getattr(child, "decorator_list", ())), default=None)
        at = bisect_left(lines, first or child.lineno)
        if at < len(lines) and lines[at] <= (child.end_lineno or 0):
            yield Placed(child, scopes)
            inner = (*scopes, child) if isinstance(child, Scope) else scopes
            is_whole = isinstance(child, ast.ClassDef) and is_wanted_whole(child.name)
            within = range(child.lineno, (child.end_lineno or 0) + 1) if is_whole else lines
            yield from statements_on(child, within, is_wanted_whole, inner)


def calls_in(statement: ast.stmt) -> Iterator[ast.Call]:
    """Its own, without those of the statements inside it."""
    parts: list[ast.AST] = [statement]
    if hasattr(statement, "body") or hasattr(statement, "cases"):
        headers: list[Any] = [getattr(statement, name, []) for name in _HEADERS]
        parts = [part for each in headers for part in (each if type(each) is list else [each])]
    return (node for part in parts for node in ast.walk(part) if isinstance(node, ast.Call))


def last_name(node: ast.AST | None) -> str:
    """Of a name, an attribute or a call of either."""
    node = node.func if isinstance(node, ast.Call) else node
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def assignment(statement: ast.stmt) -> tuple[list[ast.expr], ast.expr | None]:
    if isinstance(statement, ast.Assign):
        return statement.targets, statement.value
    if isinstance(statement, ast.AnnAssign | ast.AugAssign):
        return [statement.target], statement.value
    return [], None


def literal(node: ast.AST | None) -> object:
    """The constant, with its sign; None for anything else."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -value if isinstance(value := literal(node.operand), int | float) else None
    return node.value if isinstance(node, ast.Constant) else None
