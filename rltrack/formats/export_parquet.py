"""Series as a Parquet file with the columns of the CSV export."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from rltrack.formats.export_text import COLUMNS, series_fields
from rltrack.formats.model import RunSeries
from rltrack.metrics.points import Number
from rltrack.records.refusals import BadInput

_ROWS_PER_GROUP = 100_000


def write_parquet(items: Iterable[RunSeries], path: Path) -> int:
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise BadInput(
            "missing_extra",
            "Parquet export needs pyarrow, which is not installed",
            "Run `pip install 'rltrack[parquet]'`, or export as CSV.",
        ) from None

    text, whole = pa.string(), pa.int64()
    types = (text, whole, whole, text, text, pa.map_(text, text), whole, pa.float64(), whole)
    schema = pa.schema([*zip(COLUMNS, types, strict=True), ("exact_value", text)])
    rows = (
        (*fields, step, float(value), clock, _digits_if_rounded(value))
        for item in items
        for fields in [tuple(series_fields(item).values())]
        for step, value, clock in item.series.points()
    )
    count = 0
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        while group := list(islice(rows, _ROWS_PER_GROUP)):
            writer.write_table(pa.table(list(zip(*group, strict=True)), schema=schema))
            count += len(group)
    return count


def _digits_if_rounded(value: Number) -> str | None:
    return str(value) if isinstance(value, int) and float(value) != value else None
