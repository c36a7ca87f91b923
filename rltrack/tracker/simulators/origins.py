"""Where code comes from: the repository's files, with what they import, or installed packages."""

from __future__ import annotations

import ast
import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import metadata
from importlib.machinery import PathFinder
from types import FunctionType

from rltrack.tracker.loaded_code import is_installed

# They simulate nothing, and upgrading one should not make every run stale. Receipts hold them.
_GENERAL_MODULES = {"cloudpickle", "matplotlib", "numpy", "omegaconf", "pydantic", "pygame"} | {
    "rltrack",
    "torch",
    "typing_extensions",
}
_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Origins:
    """Collects the sources and packages of the classes and functions that it is shown."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.sources: set[str] = set()
        self.packages: set[str] = set()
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
        return is_script or self.in_repository(_module_file(kind.__module__) or "") is not None

    def add_class(self, kind: type) -> None:
        for base in kind.__mro__:
            path = _module_file(base.__module__)
            if path and (inside := self.in_repository(path)):
                self.sources.add(inside)
                for node in _parse(path).bindings.get(base.__name__, []):
                    self._follow(path, base.__module__, node)
            else:
                self.add_package(base.__module__)

    def add_function(self, function: FunctionType) -> None:
        path = function.__code__.co_filename
        if inside := self.in_repository(path):
            self.sources.add(inside)
            for node in definitions(function):
                self._follow(path, function.__module__, node)
        else:
            self.add_package(function.__module__)

    def add_package(self, module: str | None) -> None:
        top = (module or "__main__").partition(".")[0]
        if top in sys.stdlib_module_names or top in _GENERAL_MODULES or top.startswith("__"):
            return
        if not self.in_repository(_module_file(top) or ""):
            self.packages.update(_distributions(top))

    def _follow(self, path: str, module: str, node: ast.AST) -> None:
        """Only the names that a definition uses, so a script's learner is not pinned with it."""
        for each in ast.walk(node):
            if isinstance(each, ast.Name):
                self._follow_name(path, module, each.id)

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
            elif self.in_repository(_module_file(source) or ""):
                self.add_import(source, name)

    def add_import(self, module: str, member: str | None) -> None:
        path = _module_file(module)
        inside = path and self.in_repository(path)
        if path and not inside:
            self.add_package(module)
            return
        if member and _module_file(f"{module}.{member}"):
            self.add_import(f"{module}.{member}", None)
        if path and inside:
            self.sources.add(inside)
            parsed = _parse(path)
            for name in [member] if member else [*parsed.bindings, *parsed.imports]:
                self._follow_name(path, module, name)


def definitions(function: FunctionType) -> list[ast.AST]:
    """Its syntax tree, if it has a file. Several lambdas may share a line."""
    code = function.__code__
    return _parse(code.co_filename).functions.get(code.co_firstlineno, [])


def _module_file(name: str) -> str | None:
    """Without importing it, since `step` may be the first to do so."""
    if name in sys.modules:
        path = getattr(sys.modules[name], "__file__", None)
        return path if isinstance(path, str) else None
    spec, folders = None, list(sys.path)
    for part in name.split("."):
        if (spec := PathFinder.find_spec(part, folders)) is None:
            return None
        within = (os.path.join(folder, part) for folder in folders)
        folders = [folder for folder in within if os.path.isdir(folder)]
    return spec.origin if spec else None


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
    try:
        with warnings.catch_warnings(action="ignore"):
            return _Parsed(ast.parse(text))
    except (SyntaxError, ValueError):  # A compiled extension, say: it is pinned as a whole.
        return _Parsed(ast.parse(""))
