"""Telling an environment's settings from its state, by what its episodes write to."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType

_EPISODE_METHODS = ("reset", "step", "step_async", "step_wait", "render", "close", "seed")
_ITEM_WRITES = ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR", "STORE_ATTR")
_MUTATORS = frozenset(
    {"add", "append", "appendleft", "clear", "discard", "extend", "fill", "insert", "pop"}
    | {"popitem", "popleft", "remove", "reverse", "setdefault", "sort", "update"}
)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


@cache
def episode_functions(kind: type, is_helper: bool = False) -> list[FunctionType]:
    """The methods that `reset`, `step` and their like can reach; of a helper object, all."""
    found, seen, waiting = [], {"__init__", "__post_init__"}, list(_EPISODE_METHODS)
    waiting += [name for base in kind.__mro__[:-1] for name in vars(base)] if is_helper else []
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        for member in (vars(base).get(name) for base in kind.__mro__):
            function = member.fget if isinstance(member, property) else member
            function = getattr(function, "__func__", function)
            if isinstance(function, FunctionType):
                found.append(function := inspect.unwrap(function))
                waiting += [n for code in nested_code(function.__code__) for n in code.co_names]
    return found


@cache
def state_attributes(kind: type, is_helper: bool = False) -> frozenset[str]:
    """Bytecode is read rather than source, which a notebook's classes do not have."""
    codes = (
        code for each in episode_functions(kind, is_helper) for code in nested_code(each.__code__)
    )
    return frozenset(name for code in codes for name in _written(code))


def _written(code: CodeType) -> Iterator[str]:
    # In `self.grid[y][x] = 1` and `self.seen.add(x)`, the write starts where `self.grid` does.
    loaded_at: dict[object, str] = {}
    for each in dis.get_instructions(code):
        start = each.positions and (each.positions.lineno, each.positions.col_offset)
        is_load = each.opname in ("LOAD_ATTR", "LOAD_METHOD")
        if each.opname in _ITEM_WRITES or (is_load and each.argval in _MUTATORS):
            if start in loaded_at:
                yield loaded_at[start]
            elif each.opname == "STORE_ATTR":
                yield each.argval
        elif is_load:
            loaded_at.setdefault(start, each.argval)
