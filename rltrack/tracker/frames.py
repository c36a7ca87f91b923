"""Results as pandas data frames."""

from __future__ import annotations

import dataclasses
from array import array
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from rltrack.records.refusals import BadInput

if TYPE_CHECKING:
    from rltrack.metrics.points import Column
    from rltrack.tracker.run_metrics import Series


def _pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise BadInput(
            "missing_extra",
            "to_pandas() needs pandas, which is not installed",
            "Run `pip install 'rltrack[pandas]'`.",
        ) from None
    return pandas


def rows_frame(rows: Iterable[Any]) -> Any:
    """Nested values get dotted columns, as `--where` spells them: `metrics.return.max`."""
    records = [dict(_flattened(row, "")) for row in rows]
    names = dict.fromkeys(name for record in records for name in record)
    return _pandas().DataFrame({name: _exact([r.get(name) for r in records]) for name in names})


def _flattened(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if dataclasses.is_dataclass(value):
        value = {field: getattr(value, field) for field in value.__dataclass_fields__}
    if not isinstance(value, Mapping):
        yield name or "value", value
        return
    for key, item in value.items():
        yield from _flattened(item, f"{name}.{key}" if name else key)


def _exact(cells: Column | list[Any]) -> Any:
    """Beside a gap or a float, pandas would round an integer such as a seed."""
    if isinstance(cells, array):
        import numpy

        return numpy.array(cells)
    is_large = any(type(cell) is int and abs(cell) > 2**53 for cell in cells)
    return _pandas().Series(list(cells), dtype=object if is_large else None)


def series_frame(series: Series) -> Any:
    columns = {"step": _exact(series.steps), "value": _exact(series.values)}
    if series.wall_clock_ms is not None:
        columns["wall_clock_ms"] = _exact(series.wall_clock_ms)
    return _pandas().DataFrame(columns)


def metrics_frame(every: list[Series]) -> Any:
    """A row for each point."""
    frames = []
    for series in every:
        frame = series_frame(series)
        frame.insert(0, "metric", series.metric)
        frame.insert(1, "axis", series.axis)
        frames.append(frame.assign(**{f"tags.{tag}": text for tag, text in series.tags.items()}))
    if not frames:
        return _pandas().DataFrame(columns=["metric", "axis", "step", "value"])
    values = _exact([value for series in every for value in series.values])
    return _pandas().concat(frames, ignore_index=True).assign(value=values)
