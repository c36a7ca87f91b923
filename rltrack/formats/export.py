"""Writing series to a file that appears whole or not at all."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rltrack.formats.export_text import write_csv, write_ndjson
from rltrack.formats.model import RunSeries
from rltrack.records.refusals import BadInput
from rltrack.system import sync_folder

EXPORT_FORMATS = ("csv", "ndjson", "parquet", "tensorboard")
_BY_SUFFIX = {".csv": "csv", ".ndjson": "ndjson", ".jsonl": "ndjson", ".parquet": "parquet"}


def export_series(
    items: Iterable[RunSeries], path: str | os.PathLike[str], format: str | None = None
) -> int:
    """Write every point, holding one series at a time, and return how many there were.

    `format` defaults to what the extension says. A file is replaced. For `tensorboard`, `path`
    is a folder, which must be new or empty.
    """
    format = format or _BY_SUFFIX.get(Path(path).suffix.lower())
    if format not in EXPORT_FORMATS:
        raise BadInput(
            "invalid_format",
            f"{path}: cannot export as {format!r}" if format else f"{path}: which format?",
            f"Give --format one of: {', '.join(EXPORT_FORMATS)}.",
        )
    with written_whole(path, as_folder=format == "tensorboard") as draft:
        return _write(items, draft, format)


@contextmanager
def written_whole(path: str | os.PathLike[str], *, as_folder: bool = False) -> Iterator[Path]:
    """Where to write a draft, which takes the place of `path` if the block ends well."""
    destination = Path(os.path.realpath(path))
    try:
        _require_replaceable(destination, as_folder)
        with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".rltrack-") as scratch:
            draft = Path(scratch, "draft")
            yield draft
            for written in (draft, *draft.rglob("*")):
                sync_folder(os.fspath(written))
            draft.replace(destination)
    except OSError as error:
        raise BadInput(
            "file_write_failed",
            f"{path}: {error.strerror or error}",
            "Choose another path, in a folder that exists and has room.",
        ) from None


def _require_replaceable(destination: Path, as_folder: bool) -> None:
    if not destination.exists():
        return
    if as_folder and any(destination.iterdir()):
        raise OSError("the folder is not empty")
    if not as_folder and not destination.is_file():
        raise OSError("not a regular file")


def _write(items: Iterable[RunSeries], draft: Path, format: str) -> int:
    if format == "parquet":
        from rltrack.formats.export_parquet import write_parquet

        return write_parquet(items, draft)
    if format == "tensorboard":
        from rltrack.formats.export_events import write_event_files

        return write_event_files(items, draft)
    with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
        return (write_csv if format == "csv" else write_ndjson)(items, stream)
