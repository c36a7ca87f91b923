"""Where code comes from: the user's files, with what they import, or installed packages."""

from __future__ import annotations

import ast
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import metadata
from types import FunctionType

from rltrack.formats.python_source import parse_python
from rltrack.tracker.packages import MODULE, is_installed, module_file

# They simulate nothing, and upgrading one should not make every run stale. Receipts hold them.
_GENERAL_MODULES = {"cloudpickle", "matplotlib", "numpy", "omegaconf", "pydantic", "pygame"} | {
    "rltrack",
    "torch",
    "typing_extensions",
}
_PATH = re.compile(r"[\w./-]{1,256}")
_MOST_JOINED = 4
_WRITING = frozenset({"a", "ab", "w", "wb"})
_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Origins:
    """Collects the sources and packages of the classes and functions that it is shown."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.sources: set[str] = set()
        self.packages: set[str] = set()
        self.named_files: set[str] = set()  # Of the checkout, such as a level or a robot's model.
        self._followed: set[tuple[str, str | None]] = set()

    def in_repository(self, path: str) -> str | None:
        """A virtual environment may lie in the checkout, and is no part of it."""
        if not os.path.isfile(path):
            return None
        real = os.path.realpath(path)
        inside = real.removeprefix(os.path.join(self.root, ""))
        return None if inside == real or is_installed(real) else inside

    def is_own(self, kind: type) -> bool:
        """Whether the user wrote the class."""
        is_script = kind.__module__ in ("__main__", "__mp_main__")
        return is_script or self.in_repository(module_file(kind.__module__) or "") is not None

    def add_class(self, kind: type) -> None:
        for base in kind.__mro__:
            path = module_file(base.__module__)
            if path and self._pin(path, base.__module__):
                for node in _parse(path).bindings.get(base.__name__, []):
                    self._follow(path, base.__module__, node)
            elif not path:
                self.add_package(base.__module__)

    def add_function(self, function: FunctionType) -> None:
        path = file_of(function)
        if self._pin(path, function.__module__):
            for node in definitions(function):
                self._follow(path, function.__module__, node)

    def add_package(self, module: str | None) -> None:
        top = (module or "__main__").partition(".")[0]
        if not _is_general(top) and not self.in_repository(module_file(top) or ""):
            self.packages.update(_distributions(top))

    def _pin(self, path: str, module: str | None) -> bool:
        """Say whether it is pinned by its text, so that what it uses must be too."""
        if inside := self.in_repository(path):
            self.sources.add(inside)
            return True
        self.add_package(module)
        if is_editable := _is_editable(path, module or "__main__"):
            self.packages.add(f"{MODULE}{module}")
        return is_editable

    def _follow(self, path: str, module: str, node: ast.AST) -> None:
        """Only the names that a definition uses, so a script's learner is not pinned with it."""
        texts = []
        for each in ast.walk(node):
            if isinstance(each, ast.Name):
                self._follow_name(path, module, each.id)
            elif isinstance(each, ast.Constant) and isinstance(each.value, str):
                texts.append((each.lineno, each.col_offset, each.value))
        self._add_named_files(path, [text for *_, text in sorted(texts) if _PATH.fullmatch(text)])

    def _add_named_files(self, source: str, texts: list[str]) -> None:
        """As in `open("rewards.yaml")`, or `Path(__file__).parent / "assets" / "arm.xml"`."""
        beside = os.path.dirname(source)
        for end, text in enumerate(texts, 1):
            if "." not in text or _WRITING.intersection(texts[end : end + 1]):
                continue
            for start in range(max(end - _MOST_JOINED, 0), end):
                for folder in ("", self.root, beside, os.path.dirname(beside)):
                    if inside := self.in_repository(os.path.join(folder, *texts[start:end])):
                        self.named_files.add(inside)

    def _follow_name(self, path: str, module: str, name: str) -> None:
        if (path, name) in self._followed:
            return
        self._followed.add((path, name))
        parsed = _parse(path)
        for node in parsed.bindings.get(name, []):
            self._follow(path, module, node)
        for level, source, member in parsed.imports.get(name) or parsed.imports.get("*", []):
            if level:
                package = module.split(".") + ([""] if path.endswith("__init__.py") else [])
                source = ".".join(filter(None, [*package[:-level], source]))
            if member != "*":
                self.add_import(source, member)
            elif _is_editable(module_file(source) or "", source):
                self.add_import(source, name)

    def add_import(self, module: str, member: str | None) -> None:
        path = module_file(module)
        if path and not self._pin(path, module):
            return
        if member and module_file(f"{module}.{member}"):
            self.add_import(f"{module}.{member}", None)
        if path:
            parsed = _parse(path)
            for name in [member] if member else [*parsed.bindings, *parsed.imports]:
                self._follow_name(path, module, name)


def _is_general(top: str) -> bool:
    return top in sys.stdlib_module_names or top in _GENERAL_MODULES or top.startswith("__")


def _is_editable(path: str, module: str) -> bool:
    """Importable from a folder of the user's, as after `pip install -e` or through PYTHONPATH."""
    if is_installed(path) or _is_general(module.partition(".")[0]) or not os.path.isfile(path):
        return False
    return path == module_file(module) and not is_installed(os.path.realpath(path))


def file_of(function: FunctionType) -> str:
    """cloudpickle, which carries an environment to a worker, takes the file's name off its code."""
    named = function.__code__.co_filename
    return function.__globals__.get("__file__") or named if named == "<dynamic-code>" else named


def definitions(function: FunctionType) -> list[ast.AST]:
    """Its syntax tree, if it has a file. Several lambdas may share a line."""
    return _parse(file_of(function)).functions.get(function.__code__.co_firstlineno, [])


@cache
def _distributions(module: str) -> list[str]:
    try:
        names = [metadata.distribution(module).name]
    except (metadata.PackageNotFoundError, ValueError):
        names = _all_distributions().get(module, [])
    return [name.lower().replace("_", "-") for name in names]


@cache
def _all_distributions() -> dict[str, list[str]]:
    """Slow, as it reads every package's list of files."""
    return dict(metadata.packages_distributions())


class _Parsed:
    """What binds each name in one file."""

    def __init__(self, tree: ast.Module) -> None:
        self.bindings: dict[str, list[ast.AST]] = defaultdict(list)
        self.imports: dict[str, list[tuple[int, str, str | None]]] = defaultdict(list)
        self.functions: dict[int, list[ast.AST]] = defaultdict(list)
        for node in ast.walk(tree):
            if isinstance(node, _Function):
                decorated = [node, *getattr(node, "decorator_list", [])]
                self.functions[min(each.lineno for each in decorated)].append(node)
            if isinstance(node, ast.ClassDef | ast.FunctionDef):
                self.bindings[node.name].append(node)
            elif isinstance(node, ast.Import):
                for alias in node.names:
                    bound = alias.asname or alias.name.partition(".")[0]
                    self.imports[bound].append((0, alias.name, None))
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    origin = (node.level, node.module or "", alias.name)
                    self.imports[alias.asname or alias.name].append(origin)
        for node in _global_assignments(tree):
            for each in ast.walk(node):
                if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
                    self.bindings[each.id].append(node)
        for node in tree.body:  # In `with open(...) as file`, what `file` is made from.
            for item in node.items if isinstance(node, ast.With) else ():
                if isinstance(item.optional_vars, ast.Name):
                    self.bindings[item.optional_vars.id].append(item.context_expr)


def _global_assignments(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Assign | ast.AnnAssign | ast.AugAssign):
            yield child
        elif isinstance(child, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            # What a script does when it is run is its training, not its environment.
            is_main = "__name__" in ast.dump(getattr(child, "test", ast.Pass()))
            yield from () if is_main else _global_assignments(child)


def _parse(path: str) -> _Parsed:
    try:
        with open(path, "rb") as file:
            return _parse_text(file.read())
    except OSError:
        return _parse_text(b"")


@lru_cache(maxsize=256)
def _parse_text(text: bytes) -> _Parsed:
    """What cannot be parsed is pinned all the same, and leads no further."""
    return _Parsed(parse_python(text) or ast.Module([], []))
