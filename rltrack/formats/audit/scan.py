"""Finding the files worth reading, and reading them all."""

from __future__ import annotations

import gc
import io
import os
from collections.abc import Collection, Iterable
from functools import partial
from importlib.util import decode_source

from rltrack.formats.audit.findings import FileReport
from rltrack.formats.audit.python_files import read_python
from rltrack.formats.audit.text_files import (
    CONFIG_FORMATS,
    DOCUMENTS,
    SCRIPTS,
    read_config,
    read_script,
)
from rltrack.records.notices import progress
from rltrack.records.refusals import BadInput

MAX_FILES = 100_000
MAX_FILE_BYTES = 1 << 20
_READ = (".py", *CONFIG_FORMATS, *SCRIPTS, *DOCUMENTS)
_NOT_SOURCE = {"__pycache__", "node_modules", "site-packages", "tests", "test", "wandb", "mlruns"}
_MARKS_OF_AN_INSTALLATION = {"pyvenv.cfg", "conda-meta"}
_FILES_PER_PROCESS = 100


def source_files(folder: str, passed_over: Collection[str]) -> tuple[list[str], list[FileReport]]:
    """Paths from the folder, and the folders that cannot be listed. No link is followed."""
    found, unread, waiting = [], [], [""]
    while waiting:
        prefix = waiting.pop()
        try:
            with os.scandir(os.path.join(folder, prefix)) as listing:
                entries = list(listing)
        except OSError as error:
            unread.append(FileReport(prefix or ".", unread=error.strerror))
            continue
        if prefix and any(entry.name in _MARKS_OF_AN_INSTALLATION for entry in entries):
            continue
        for entry in entries:
            name, path = entry.name, prefix + entry.name
            if name.startswith(".") or path in passed_over:
                continue
            if entry.is_dir(follow_symlinks=False) and name not in _NOT_SOURCE:
                waiting.append(f"{path}/")
            elif name.lower().endswith(_READ) and entry.is_file(follow_symlinks=False):
                found.append(path)
        if len(found) > MAX_FILES:
            raise BadInput(
                "input_too_large",
                f"{folder} holds more than {MAX_FILES:,} source files",
                "Audit the folder that holds the RL code.",
            )
    return sorted(found), unread


def read_files(folder: str, paths: list[str], processes: int) -> list[FileReport]:
    read = partial(read_file, folder)
    processes = min(processes, len(paths) // _FILES_PER_PROCESS)
    if processes < 2:
        return _gathered(map(read, paths), len(paths))
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # Forked: a fresh interpreter could import a module of the audited folder in place of ours.
    context = multiprocessing.get_context("fork")
    # Syntax trees hold no cycles, and searching them for some takes a third of the time.
    with ProcessPoolExecutor(processes, context, initializer=gc.disable) as pool:
        return _gathered(pool.map(read, paths, chunksize=32), len(paths))


def _gathered(reports: Iterable[FileReport], total: int) -> list[FileReport]:
    gathered = []
    with progress("Reading", total, shown_from=1000) as advance:
        for report in reports:
            gathered.append(report)
            advance(1)
    return gathered


def read_file(folder: str, path: str) -> FileReport:
    report, extension = FileReport(path), os.path.splitext(path)[1].lower()
    try:
        with open(os.path.join(folder, path), "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                return FileReport(path, unread=f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
            data = file.read()
        if extension == ".py":
            text = decode_source(data)
        else:
            text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace").read()
        report.lines = text.split("\n")
        if extension == ".py":
            read_python(report, text)
        elif form := CONFIG_FORMATS.get(extension):
            read_config(report, text, form)
        else:
            read_script(report, is_document=extension in DOCUMENTS)
    except OSError as error:
        report.unread = error.strerror
    except SyntaxError as error:
        report.unread = f"line {error.lineno or 1}: {error.msg}"
    except (ValueError, LookupError):
        report.unread = "it is not text"
    except (RecursionError, MemoryError):
        report.unread = "it is nested too deeply"
    return report.closed()
