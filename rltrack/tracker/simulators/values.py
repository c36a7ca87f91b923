"""An environment's settings as JSON values that are the same in every process."""

from __future__ import annotations

import ast
import dis
import enum
import functools
import hashlib
import os
from collections.abc import Mapping
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from rltrack.records.config_objects import config_fields
from rltrack.tracker.packages import is_installed
from rltrack.tracker.simulators.origins import Origins, definitions, file_of
from rltrack.tracker.simulators.state import episode_functions, nested_code, state_attributes

_LONGEST_LISTED = 64
_DEEPEST = 10
# A network may be learning, and an environment is described as a layer.
_HELD_BY_NAME = ("torch.nn.modules.module.Module", "gymnasium.core.Env")
_SPACE_FIELDS = ("shape", "dtype", "low", "high", "n", "nvec", "start", "spaces", "feature_space")


def class_name(kind: type) -> str:
    return _qualified(kind.__module__, kind.__qualname__)


def _qualified(module: str | None, name: str) -> str:
    return f"{'__main__' if module == '__mp_main__' else module}.{name}"


def is_a(value: Any, *names: str) -> bool:
    """By name, so that neither Gymnasium nor Stable-Baselines3 is ever imported."""
    kind: type = type(value)
    return not _ancestry(kind).isdisjoint(names)


@functools.cache
def _ancestry(kind: type) -> frozenset[str]:
    return frozenset(map(class_name, kind.__mro__))


def digest(text: str | bytes) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


class Describer:
    def __init__(self, root: str) -> None:
        self.origins = Origins(root)
        self._functions: dict[FunctionType, Any] = {}
        self._open: list[int] = []

    def value(self, value: Any) -> Any:
        if isinstance(value, enum.Enum):
            return str(value)
        if value is None or isinstance(value, bool | int | float):
            return value
        if isinstance(value, str | os.PathLike):
            return self._text(os.fsdecode(value))
        if id(value) in self._open or len(self._open) > _DEEPEST:
            return class_name(type(value))
        self._open.append(id(value))
        try:
            return self._compound(value)
        finally:
            self._open.pop()

    def code_of(self, kind: type) -> dict[str, Any]:
        """What pinning files and packages would miss: variables, and code that has neither."""
        self.origins.add_class(kind)
        found: dict[str, Any] = {}
        for function in episode_functions(kind):
            path = file_of(function)
            if not is_installed(path):
                found |= self._variables(function)
                if not self.origins.in_repository(path):
                    found[function.__qualname__] = _code_digest(function)
        return found

    def _text(self, text: str) -> str:
        if len(text) > 4096 or "\0" in text:
            return digest(text)
        if ("." in text or "/" in text) and (inside := self.origins.in_repository(text)):
            self.origins.named_files.add(inside)
            return inside
        if "-packages/" in text:
            return text.rpartition("-packages/")[2]
        return text.removeprefix(os.path.join(self.origins.root, ""))

    def _compound(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return _bounded([self.value(item) for item in value])
        if type(value) is dict:
            return self._mapping(value)
        if is_a(value, "gymnasium.spaces.space.Space"):
            fields = {name: getattr(value, name, None) for name in _SPACE_FIELDS}
            described = {k: self.value(v) for k, v in fields.items() if v is not None}
            return {"space": type(value).__name__, **described}
        if isinstance(value, type):
            self.origins.add_class(value)
            return class_name(value)
        if isinstance(value, MethodType):
            return self.value(value.__func__)
        if isinstance(value, FunctionType):
            if value not in self._functions:
                self._functions[value] = self._function(value)
            return self._functions[value]
        if isinstance(value, functools.partial):
            return self.value({"call": value.func, "with": [*value.args, value.keywords]})
        if isinstance(value, BuiltinFunctionType | ModuleType) or is_a(value, "numpy.ufunc"):
            return value.__name__
        if is_a(value, "numpy.dtype") or isinstance(value, range):
            return str(value)
        if is_a(value, "torch.Tensor"):
            value = value.detach().cpu().double().numpy()
        if is_a(value, "numpy.ndarray") and value.size > _LONGEST_LISTED and value.dtype != object:
            return f"{value.dtype}{list(value.shape)} {digest(value.tobytes())}"
        if is_a(value, "numpy.ndarray", "numpy.generic"):
            return self.value(value.tolist())
        if isinstance(value, bytes):
            return value.decode("latin-1") if len(value) <= _LONGEST_LISTED else digest(value)
        if isinstance(value, set | frozenset):
            return _bounded(sorted((self.value(item) for item in value), key=repr))
        self.origins.add_class(type(value))
        if (settings := self._settings(value)) is None:
            return class_name(type(value))
        return self._mapping(settings)

    def _mapping(self, settings: Mapping[Any, Any]) -> Any:
        items = [(str(self.value(k)), self.value(v)) for k, v in settings.items() if k != "seed"]
        return _bounded(dict(sorted(items, key=lambda item: item[0])))

    def _settings(self, value: Any) -> Mapping[Any, Any] | None:
        if (fields := config_fields(value)) is not None:
            return fields
        kind: type = type(value)
        if not self.origins.is_own(kind) or is_a(value, *_HELD_BY_NAME):
            return None
        state = state_attributes(kind, is_helper=True)  # Such as a reward object.
        attributes = getattr(value, "__dict__", {}).items()
        return {"class": kind, **{name: item for name, item in attributes if name not in state}}

    def _function(self, function: FunctionType) -> Any:
        self.origins.add_function(function)
        name = _qualified(function.__module__, function.__qualname__)
        if is_installed(file_of(function)) and not function.__closure__:
            return name
        described: dict[str, Any] = {"function": name, **self._variables(function)}
        if "<" in name or not self.origins.in_repository(file_of(function)):
            described["code"] = _code_digest(function)
        if defaults := [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]:
            described["defaults"] = self.value(defaults)
        return described

    def _variables(self, function: FunctionType) -> dict[str, Any]:
        """What it reads from around it, since `args.scale` changes with no edit to any file."""
        steps = [i for code in nested_code(function.__code__) for i in dis.get_instructions(code)]
        read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
        read = set() if is_installed(file_of(function)) else read
        around = {name: function.__globals__[name] for name in read & function.__globals__.keys()}
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            try:
                around[name] = cell.cell_contents
            except ValueError:  # Not yet assigned.
                continue
        for step in steps:
            if step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
                around.pop(step.argval, None)
        found = {}
        for name, value in sorted(around.items()):
            if config_fields(value) is not None:
                found[name] = self.value(self._used(value, function))
            elif isinstance(value, int | float | str | tuple | FunctionType):
                found[name] = self.value(value)
        return found

    def _used(self, holder: Any, function: FunctionType) -> dict[str, Any]:
        """The fields that the function names: a script's `args` also holds its seed."""
        codes = list(nested_code(function.__code__))
        named = {n for c in codes for n in (*c.co_names, *c.co_consts) if isinstance(n, str)}
        fields = config_fields(holder) or {}
        return {key: item for key, item in fields.items() if key in named}


def _code_digest(function: FunctionType) -> str:
    """Of its syntax where that can be told, since bytecode differs between Pythons."""
    if len(nodes := definitions(function)) == 1:
        return digest(ast.unparse(nodes[0]))
    parts = [
        (
            c.co_code,
            c.co_names,
            [k for k in c.co_consts if isinstance(k, int | float | str | tuple)],
        )
        for c in nested_code(function.__code__)
    ]
    return digest(repr(parts))


def _bounded(described: Any) -> Any:
    if len(described) <= _LONGEST_LISTED and len(repr(described)) <= 4096:
        return described
    return f"{len(described)} items {digest(repr(described))}"
