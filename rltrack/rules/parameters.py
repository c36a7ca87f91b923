"""Which parameters tell runs apart."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any


def varying_parameters(
    configs: Sequence[dict[str, Any]], seeds: Sequence[int | None]
) -> dict[str, list[Any]]:
    """Each run's value, by path. A parameter that only repeats the run's seed is left out."""
    return {
        path: values
        for path, values in _varying(configs, "")
        if not path.lower().endswith("seed")
        or any(value not in (None, seed) for value, seed in zip(values, seeds, strict=True))
    }


def seed_of(seed: int | None, config: dict[str, Any]) -> int | None:
    """Many trainers keep it only in their configuration."""
    return config["seed"] if seed is None and type(config.get("seed")) is int else seed


def _varying(configs: Sequence[dict[str, Any]], prefix: str) -> Iterator[tuple[str, list[Any]]]:
    for key in sorted(set[str]().union(*configs)):
        values = [config.get(key) for config in configs]
        if values.count(values[0]) == len(values):
            continue
        if all(value is None or isinstance(value, dict) for value in values):
            yield from _varying([value or {} for value in values], f"{prefix}{key}.")
        else:
            yield prefix + key, values
