"""What a long-lived reader has derived from the store's present tip."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")
_MOST_KEPT = 32


class Memo:
    """Facts never change under a tip, so nothing here can be out of date."""

    def __init__(self) -> None:
        self._tip = ""
        self._values: dict[Hashable, Any] = {}  # Least recently used first.

    def recall(self, tip: str, key: Hashable, derive: Callable[[], Value]) -> Value:
        if tip != self._tip:
            self._tip, self._values = tip, {}
        value: Value = self._values.pop(key) if key in self._values else derive()
        self._values[key] = value
        if len(self._values) > _MOST_KEPT:
            del self._values[next(iter(self._values))]
        return value
