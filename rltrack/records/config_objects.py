"""The Python objects that people keep settings in, and the values that JSON has no type for."""

from __future__ import annotations

import contextlib
import enum
import re
import sys
from collections.abc import Iterable, Mapping
from functools import partial
from types import FunctionType
from typing import Any


def config_fields(value: Any) -> Mapping[Any, Any] | None:
    """The settings of a mapping, dataclass, namespace, pydantic, attrs or OmegaConf object."""
    if isinstance(value, type):
        return None
    kind = type(value)
    if kind.__module__.startswith("omegaconf."):
        return dict(omegaconf_values(value)) if isinstance(value, Mapping) else None
    if isinstance(value, Mapping):
        return value
    if hasattr(kind, "__dataclass_fields__"):
        import dataclasses

        names = [field.name for field in dataclasses.fields(value)]
    elif hasattr(kind, "__pydantic_fields__"):
        return dict(value)
    elif hasattr(kind, "__attrs_attrs__"):
        names = [field.name for field in kind.__attrs_attrs__]
    elif isinstance(value, tuple) and hasattr(kind, "_fields"):
        names = list(kind._fields)
    elif any(base.__name__ in ("Namespace", "SimpleNamespace") for base in kind.__mro__):
        return dict(vars(value))
    else:
        return None
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


def omegaconf_values(node: Any) -> Any:
    """OmegaConf's values, but the text of those that are unset or fetch a secret."""
    written = sys.modules["omegaconf"].OmegaConf.to_container(node, resolve=False)
    found = {}
    for key, text in written.items() if isinstance(written, dict) else enumerate(written):
        found[key] = text
        if isinstance(text, str) and re.search(
            r"\$\{\s*oc\.env:.*(?i:key|token|secret|pass)", text
        ):
            continue
        try:
            value = node[key]
        except Exception:  # noqa: BLE001  `???`, or whatever a user's resolver raises.
            continue
        found[key] = (
            omegaconf_values(value) if type(value).__module__.startswith("omegaconf.") else value
        )
    return found if isinstance(written, dict) else list(found.values())


def described(item: Any) -> Any:
    """Stable text for a value that JSON has no type for: never a memory address."""
    if isinstance(item, enum.Enum) and type(item.value) in (str, int, float):
        return item.value
    for scalar in (float, int):
        if isinstance(item, scalar):
            return scalar(item)
    if hasattr(item, "isoformat"):
        return item.isoformat()
    if isinstance(item, partial):
        return _call(described(item.func), item.args, item.keywords)
    if isinstance(item, FunctionType) and "<" in item.__qualname__:
        return _made_function(item)
    named = item if hasattr(item, "__qualname__") else type(item)
    if named is item or " at 0x" in str(item):
        return f"{named.__module__}.{named.__qualname__}"
    return str(item)


def _made_function(function: FunctionType) -> str:
    """`linear_schedule(1e-3)` and `linear_schedule(3e-4)` give functions of one name."""
    code = function.__code__
    around = {name: function.__globals__.get(name) for name in code.co_names}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # Not yet assigned.
            around[name] = cell.cell_contents
    written = code.co_consts if function.__name__ == "<lambda>" else ()
    given = [*written, *(function.__defaults__ or ())]
    return _call(f"{function.__module__}.{function.__qualname__}", given, around)


def _call(name: str, given: Iterable[Any], named: Mapping[str, Any]) -> str:
    """Only numbers are shown, and no seed, which would keep a group's runs apart."""
    pairs = [*(("", value) for value in given), *((f"{key}=", named[key]) for key in sorted(named))]
    shown = [
        f"{key}{value}"
        for key, value in pairs
        if isinstance(value, int | float) and "seed" not in key.lower()
    ]
    return f"{name}({', '.join(shown)})" if shown else name
