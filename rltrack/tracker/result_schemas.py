"""The JSON Schema of what `as_json` makes of a result, from its annotations.

Pydantic would describe what it validates instead: it takes a field with a default as optional,
and knows nothing of spelt-out NaN, of `Fields`, or of names imported only for type checking.
"""

from __future__ import annotations

import ast
import dataclasses
import inspect
import sys
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

Schema = dict[str, Any]

_SCALARS: dict[Any, Schema] = {
    Any: {},
    object: {},
    type(None): {"type": "null"},
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    str: {"type": "string"},
}
_FLOAT = {"anyOf": [{"type": "number"}, {"enum": ["NaN", "Infinity", "-Infinity"]}]}
_ERROR = {
    "code": {"type": "string"},
    "message": {"type": "string"},
    "hint": {"type": "string"},
    "retryable": {"type": "boolean"},
    "details": {"type": "object"},
}


def object_schema(properties: Mapping[str, Schema]) -> Schema:
    """Further keys are allowed, so that adding one breaks no reader."""
    return {"type": "object", "properties": dict(properties), "required": list(properties)}


def reply_schema(**results: Any) -> Schema:
    """Of `{"ok": true}` with a key for each of these types."""
    describer = _Describer()
    described = {key: describer.describe(result, {}) for key, result in results.items()}
    return object_schema({"ok": {"const": True}} | described) | {"$defs": describer.definitions}


def refusal_schema() -> Schema:
    return object_schema({"ok": {"const": False}, "error": object_schema(_ERROR)})


def return_type(function: Callable[..., Any]) -> Any:
    function = inspect.unwrap(function)
    return _evaluated(function.__annotations__["return"], function.__module__)


class _Describer:
    def __init__(self) -> None:
        self.definitions: dict[str, Schema] = {}
        self._names: dict[Any, str] = {}

    def describe(self, hint: Any, bound: Mapping[TypeVar, Any]) -> Schema:
        if isinstance(hint, TypeVar):
            return self.describe(bound.get(hint, Any), {})
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if origin is Literal:
            return {"enum": list(arguments)}
        if origin in _SCALARS:
            return dict(_SCALARS[origin])
        if origin is float:
            self.definitions["float"] = _FLOAT
            return {"$ref": "#/$defs/float"}
        if dataclasses.is_dataclass(origin):
            return self._reference(hint)
        parts = [self.describe(each, bound) for each in arguments if each is not ...]
        if origin in (Union, types.UnionType):
            return {"anyOf": parts}
        if origin is tuple and arguments and ... not in arguments:
            return {"type": "array", "prefixItems": parts}
        if issubclass(origin, Mapping):
            return {"type": "object"} | ({"additionalProperties": parts[1]} if parts else {})
        if issubclass(origin, Sequence):
            return {"type": "array"} | ({"items": parts[0]} if parts else {})
        raise TypeError(f"{hint} has no JSON form")

    def _reference(self, hint: Any) -> Schema:
        if hint not in self._names:
            result = get_origin(hint) or hint
            name = result.__name__
            while name in self.definitions:  # Two modules each have a `Line`.
                name += "_"
            self._names[hint], self.definitions[name] = name, {}
            hints, bound = _field_types(result), _type_arguments(hint)
            fields = {key: self.describe(each, bound) for key, each in hints.items()}
            # A dataclass without a docstring is given its signature as one.
            is_documented = not result.__doc__.startswith(f"{result.__name__}(")
            words = {"description": " ".join(result.__doc__.split())} if is_documented else {}
            self.definitions[name] = words | object_schema(fields)
        return {"$ref": f"#/$defs/{self._names[hint]}"}


def _field_types(result: type) -> dict[str, Any]:
    declared = {
        name: _evaluated(annotation, base.__module__)
        for base in reversed(result.__mro__)
        for name, annotation in inspect.get_annotations(base).items()
    }
    return {field.name: declared[field.name] for field in dataclasses.fields(result)}


def _type_arguments(hint: Any) -> dict[TypeVar, Any]:
    """What `Row` stands for in `Listing[RunRow]`, or in a subclass of that."""
    return {
        parameter: argument
        for each in (*getattr(hint, "__orig_bases__", ()), hint)
        if dataclasses.is_dataclass(origin := get_origin(each))
        for parameter, argument in zip(vars(origin)["__parameters__"], get_args(each), strict=True)
    }


def _evaluated(annotation: Any, module: str) -> Any:
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    return typing.get_type_hints(holder, _namespace(module))["it"]


@cache
def _namespace(module: str) -> dict[str, Any]:
    """One of our modules as a type checker sees it."""
    names = dict(vars(sys.modules[module]))
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    for statement in tree.body:
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING":
            exec(compile(ast.Module(statement.body, []), module, "exec"), names)
    for imported in (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)):
        home = imported.module or ""
        declared = getattr(sys.modules.get(home), "__annotations__", {})
        for name in (alias.name for alias in imported.names):
            # A quoted alias means what it does where it was written.
            if declared.get(name) == "TypeAlias" and isinstance(names.get(name), str):
                names[name] = _evaluated(names[name], home)
    return names | {"array": list}  # It becomes one, and takes no argument before Python 3.12.
