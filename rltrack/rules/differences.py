"""What differs between two specs or configurations, leaf by leaf."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

_ABSENT = object()


@dataclass
class Difference:
    """`path` is spelled `opt.lr` or `layers[1]`. An absent side is None, as `change` tells."""

    path: str
    change: Literal["added", "removed", "changed"]
    a: Any
    b: Any


def differences(a: Any, b: Any, path: str = "") -> Iterator[Difference]:
    if isinstance(a, dict) and isinstance(b, dict):
        for key in sorted(a.keys() | b.keys()):
            inner = f"{path}.{key}" if path else key
            yield from differences(a.get(key, _ABSENT), b.get(key, _ABSENT), inner)
    elif isinstance(a, list) and isinstance(b, list):
        for index in range(max(len(a), len(b))):
            left, right = (side[index] if index < len(side) else _ABSENT for side in (a, b))
            yield from differences(left, right, f"{path}[{index}]")
    elif a is _ABSENT:
        yield Difference(path, "added", None, b)
    elif b is _ABSENT:
        yield Difference(path, "removed", a, None)
    elif a != b or isinstance(a, bool) != isinstance(b, bool):
        yield Difference(path, "changed", a, b)
