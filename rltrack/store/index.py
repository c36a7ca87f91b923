"""The SQLite index: a cache of one commit of the store, which can be deleted at any time."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import zlib
from collections.abc import Iterable

from rltrack.metrics.header import Header
from rltrack.records.edges import FLOWS, Edge
from rltrack.records.record import Record, canonical
from rltrack.records.refusals import BadInput
from rltrack.store.lock import locked
from rltrack.system import is_on_local_disk

# Raise it when the tables, the summaries or the set of known records change.
_VERSION = 5
_OLDEST_SQLITE = (3, 26)
_BUSY_MILLISECONDS = 30_000
MOST_SHORTLISTED = 16
_CELLS = ", ".join(f"c{place}" for place in range(MOST_SHORTLISTED))
# Large rows lie in order of arrival and are found through a narrow index, since keys are random.
_TABLES = {
    "records": "(key INTEGER, id, kind, time, blob, data, UNIQUE (key, id))",
    "edges": "(source, type, target, via, seal, PRIMARY KEY (source, type, target, via))"
    " WITHOUT ROWID",
    "names": "(subject, via, name, PRIMARY KEY (subject, via)) WITHOUT ROWID",
    "segments": "(arrival INTEGER PRIMARY KEY, run, attempt, sequence, id, append_key, spool,"
    " spool_end, blob, header, UNIQUE (run, attempt, sequence, id))",
    "summaries": "(revision INTEGER PRIMARY KEY, key UNIQUE, kind, time, arrivals, data)",
    "shortlist": "(fields, through)",
    "cells": f"(time, key, revision, is_exact, {_CELLS}, PRIMARY KEY (time, key)) WITHOUT ROWID",
    "quarantine": "(note PRIMARY KEY, code, cause) WITHOUT ROWID",
    "suspects": "(key, note, PRIMARY KEY (key, note)) WITHOUT ROWID",
    # So that the merge audit need look only where two writers met.
    "writers": "(run, attempt, writer, PRIMARY KEY (run, attempt, writer)) WITHOUT ROWID",
    "contested": "(key INTEGER PRIMARY KEY)",
}
_INDEXES = {
    "records_by_kind": "records (kind, time)",
    "edges_by_target": "edges (target, type)",
    "names_by_name": "names (name)",
    "summaries_by_kind": "summaries (kind, time, key)",
    "records_by_time": "records (time) WHERE time != ''",
    "segments_by_key": "segments (run, append_key) WHERE append_key NOT NULL",
    "segments_by_spool": "segments (run, spool, spool_end) WHERE spool NOT NULL",
    "inexact_cells": "cells (revision) WHERE NOT is_exact",
}


class IndexDamaged(Exception):
    """The index disagrees with the facts, and must be built again."""


def key_of(record_id: str) -> int:
    """The first 60 bits of the hash: a small key that even a missing record has."""
    return int(record_id[-64:-49], 16)


def seal_of(source: str, target: str) -> int:
    """A checksum of an edge's whole ids, by which a walk sees damage without reading records."""
    return zlib.crc32((source + target).encode())


def _edge_row(edge: Edge, via: int) -> tuple[int, str, int, int, int | None]:
    seal = seal_of(edge.source, edge.target) if "staleness" in FLOWS.get(edge.type, ()) else None
    return key_of(edge.source), edge.type, key_of(edge.target), via, seal


def require_capable_sqlite() -> None:
    """For when a query has failed, which an old SQLite reports as if the index were at fault."""
    with contextlib.closing(_connect(":memory:")) as probe, contextlib.suppress(sqlite3.Error):
        if sqlite3.sqlite_version_info >= _OLDEST_SQLITE and probe.execute("SELECT json('1')"):
            return
    raise BadInput(
        "sqlite_too_old",
        f"this Python has SQLite {sqlite3.sqlite_version}; rltrack needs 3.26 or later, with JSON",
        "Use a Python that brings its own, as conda's and uv's do.",
    )


def _connect(path: str) -> sqlite3.Connection:
    timeout = _BUSY_MILLISECONDS / 1000
    return sqlite3.connect(path, timeout=timeout, isolation_level=None, check_same_thread=False)


class Index:
    def __init__(self, folder: str, *, in_memory: bool = False) -> None:
        self._folder = folder
        self._path = os.path.join(folder, f"v{_VERSION}.sqlite")
        self._inode: int | None = None
        self.db: sqlite3.Connection
        if not in_memory:
            # A read-only or full disk still gets its answers, from memory.
            with contextlib.suppress(OSError, sqlite3.OperationalError):
                if not self._open_existing():
                    self._create()
                self._inode = os.stat(self._path).st_ino
                return
        self.db = _connect(":memory:")
        self.clear()

    def _open_existing(self) -> bool:
        if os.path.exists(self._path):
            self.db = _connect(self._path)
            with contextlib.suppress(sqlite3.DatabaseError):
                self._tune()
                if self.db.execute("PRAGMA user_version").fetchone()[0]:
                    return True
            self.db.close()
        return False

    def _create(self) -> None:
        with locked(os.path.join(self._folder, "lock")):
            if self._open_existing():
                return
            self.discard()
            self.db = _connect(self._path)
            self._tune()
            # WAL keeps readers and writers apart, but is unsafe on a network file system.
            if is_on_local_disk(self._folder):
                self.db.execute("PRAGMA journal_mode = WAL")
            self.db.execute("BEGIN IMMEDIATE")
            self.clear()
            self.db.execute("COMMIT")

    def _tune(self) -> None:
        self.db.execute("PRAGMA synchronous = NORMAL")
        self.db.execute("PRAGMA cache_size = -65536")

    def discard(self) -> None:
        for suffix in ("", "-wal", "-shm", "-journal"):
            with contextlib.suppress(OSError):
                os.unlink(self._path + suffix)

    def was_replaced(self) -> bool:
        try:
            return self._inode not in (None, os.stat(self._path).st_ino)
        except OSError:
            return self._inode is not None

    def clear(self) -> None:
        for name, columns in {**_TABLES, "state": "(tip, edited, schema)"}.items():
            self.db.execute(f"DROP TABLE IF EXISTS {name}")
            self.db.execute(f"CREATE TABLE {name} {columns}")
        for name, columns in _INDEXES.items():
            self.db.execute(f"CREATE INDEX {name} ON {columns}")
        self.db.execute("INSERT INTO state VALUES (NULL, 0, NULL)")
        self.db.execute(f"PRAGMA user_version = {_VERSION}")

    def tip(self) -> str | None:
        """The commit that the index holds; None if it is empty, or anything else has edited it."""
        try:
            state = self.db.execute(
                "SELECT tip FROM state, pragma_schema_version"
                " WHERE NOT edited AND schema = schema_version"
            ).fetchone()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
                raise
            return None
        return state[0] if state else None

    def set_tip(self, tip: str, *, is_new: bool = False) -> None:
        # Hashing exposes a changed row, but not a deleted one. So every edit raises a flag,
        # which only we lower, and only if it was down when we began.
        for table in _TABLES if is_new else ():
            for edit in ("INSERT", "UPDATE", "DELETE"):
                self.db.execute(
                    f"CREATE TRIGGER {table}_{edit} AFTER {edit} ON {table}"
                    " BEGIN UPDATE state SET edited = 1 WHERE NOT edited; END"
                )
        if is_new:
            self.db.execute("UPDATE state SET schema = (SELECT * FROM pragma_schema_version)")
        self.db.execute("UPDATE state SET tip = ?, edited = 0", (tip,))

    def try_begin_writing(self) -> bool:
        self.db.execute("PRAGMA busy_timeout = 20")
        try:
            self.db.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
            return False
        finally:
            self.db.execute(f"PRAGMA busy_timeout = {_BUSY_MILLISECONDS}")
        return True

    def add_record(self, record: Record, blob: str, data: bytes) -> None:
        key = key_of(record.id)
        row = (key, record.id, record.kind, record.time, blob, data)
        self.db.execute("INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?, ?, ?)", row)
        edges = [_edge_row(edge, key) for edge in record.edges]
        self.db.executemany("INSERT OR IGNORE INTO edges VALUES (?, ?, ?, ?, ?)", edges)
        for earlier in record.sources("follows"):
            followers = "SELECT count(*) FROM edges WHERE source = ? AND type = 'follows'"
            self._mark_contested(key, followers, key_of(earlier))
        if name := record.body.get("name"):
            named = (key_of(record.subject), key, name)
            self.db.execute("INSERT OR IGNORE INTO names VALUES (?, ?, ?)", named)

    def add_segment(self, segment_id: str, header: Header, blob: str, line: bytes) -> None:
        origin, run = header.origin, key_of(header.origin.run)
        # `ascii`, since a header's text may be anything, and SQLite takes only Unicode.
        key = None if origin.key is None else ascii(origin.key)
        spool = (ascii(origin.spool[0]), origin.spool[2]) if origin.spool else (None, None)
        row = (run, origin.attempt, origin.sequence, segment_id, key, *spool)
        insert = "INSERT OR IGNORE INTO segments VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        self.db.execute(insert, (*row, blob, line))
        writer = (run, origin.attempt, ascii(origin.writer))
        if self.db.execute("INSERT OR IGNORE INTO writers VALUES (?, ?, ?)", writer).rowcount:
            writers = "SELECT count(*) FROM writers WHERE run = ? AND attempt = ?"
            self._mark_contested(run, writers, *writer[:2])

    def _mark_contested(self, key: int, rivals: str, *parameters: int) -> None:
        query = f"INSERT OR IGNORE INTO contested SELECT ? WHERE ({rivals}) > 1"
        self.db.execute(query, (key, *parameters))

    def contested(self) -> list[str]:
        """Events that follow the same one as another, and runs with two writers in one attempt."""
        query = "SELECT id FROM contested CROSS JOIN records USING (key)"
        return [record_id for (record_id,) in self.db.execute(query)]

    def blobs_of(self, ids: Iterable[str]) -> set[str]:
        """Git's ids for those records, and for the segments of the runs among them."""
        query = (
            "SELECT blob FROM records WHERE key = :key AND id = :id"
            " UNION SELECT blob FROM segments WHERE run = :key"
        )
        rows = (self.db.execute(query, {"key": key_of(each), "id": each}) for each in ids)
        return {blob for found in rows for (blob,) in found}

    def add_summary(self, record: Record, summary: object) -> None:
        """It takes a revision above all others, even that of the summary it replaces."""
        row = (key_of(record.id), record.kind, record.time, canonical(summary).decode())
        arrivals = "(SELECT max(arrival) FROM segments)"
        self.db.execute(f"REPLACE INTO summaries VALUES (NULL, ?, ?, ?, {arrivals}, ?)", row)

    def quarantine(self, note: str, code: str, cause: str, mentions: Iterable[str]) -> None:
        self.db.execute("INSERT OR REPLACE INTO quarantine VALUES (?, ?, ?)", (note, code, cause))
        rows = [(key_of(record_id), note) for record_id in mentions]
        self.db.executemany("INSERT OR IGNORE INTO suspects VALUES (?, ?)", rows)
