"""Lazy methods, so that a command loads only its own code."""

from __future__ import annotations

import importlib
from typing import Any


class Deferred:
    """Stands for the function at a dotted path, which is imported when it is first used."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __getattr__(self, name: str) -> Deferred:
        if name.startswith("_"):
            raise AttributeError(name)
        return Deferred(f"{self._path}.{name}")

    def __get__(self, tracker: object, owner: type) -> Any:
        module, _, name = self._path.rpartition(".")
        return getattr(importlib.import_module(module), name).__get__(tracker, owner)
