"""One fixed view of the store. Every record that it returns has been hashed again."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import starmap
from typing import Any, Literal, NamedTuple

from rltrack.metrics.header import Header, parse_header
from rltrack.records.edges import Edge
from rltrack.records.order import latest
from rltrack.records.record import Record, content_id, decode_record, kind_of, short
from rltrack.records.refusals import Refusal
from rltrack.store.git import Repository
from rltrack.store.index import Index, IndexDamaged, key_of, seal_of
from rltrack.store.memo import Memo, Value
from rltrack.store.objects import Objects

Direction = Literal["downstream", "upstream"]
_EACH = "(SELECT value FROM json_each(?))"
_IN_ORDER = "ORDER BY attempt, sequence, id"
_KEEP_THEIR_NAMES = ("env", "benchmark", "checkpoint")


class Segment(NamedTuple):
    id: str
    blob: str
    header: Header


class Quarantined(NamedTuple):
    note: str
    code: str
    cause: str


class _Focus(NamedTuple):
    subject: Record
    kinds: frozenset[str]
    events: list[Record]


class Facts:
    # Only `tracker.vouching` sets these: records that upstream walks reach but do not pass, and
    # the budgets as it last read them.
    horizon: Collection[str] = ()
    budgets: dict[str, Any] | None = None

    def __init__(self, index: Index, objects: Objects, tip: str, memo: Memo | None = None) -> None:
        self.tip = tip
        self._index, self._objects, self._memo = index, objects, memo
        self._db = index.db
        self._focus: _Focus | None = None

    @property
    def has_memo(self) -> bool:
        return self._memo is not None

    def derived(self, key: Hashable, derive: Callable[[], Value]) -> Value:
        """For what depends on nothing but these facts and `key`. Do not change what it returns."""
        return derive() if self._memo is None else self._memo.recall(self.tip, key, derive)

    @property
    def repository(self) -> Repository:
        return self._objects._repository

    @contextmanager
    def focused_on(self, subject: Record, *kinds: str) -> Iterator[None]:
        """For a block that writes nothing, and asks often about one record and those events."""
        self._focus = _Focus(subject, frozenset(kinds), self.about(subject.id, *kinds))
        try:
            yield
        finally:
            self._focus = None

    def find(self, record_id: str) -> Record | None:
        if self._focus and self._focus.subject.id == record_id:
            return self._focus.subject
        found = self._records("WHERE key = ? AND id = ?", key_of(record_id), record_id)
        return found[0] if found else None

    def get(self, record_id: str) -> Record:
        """For an id that another record names."""
        if record := self.find(record_id):
            return record
        raise _missing(record_id)

    def find_many(self, ids: Collection[str]) -> dict[str, Record]:
        wanted = set(ids)
        near = self._records(f"WHERE key IN {_EACH}", _keys(wanted)) if wanted else []
        return {record.id: record for record in near if record.id in wanted}

    def get_many(self, ids: Collection[str]) -> dict[str, Record]:
        found = self.find_many(ids)
        if lost := [record_id for record_id in ids if record_id not in found]:
            raise _missing(min(lost))
        return found

    def has(self, record_id: str) -> bool:
        return record_id in self._column("SELECT id FROM records WHERE key = ?", key_of(record_id))

    def of_kind(self, *kinds: str) -> list[Record]:
        """Oldest first."""
        return self._records(f"WHERE kind IN {_EACH} ORDER BY time, key", json.dumps(kinds))

    def newest(self, kind: str) -> Iterator[Record]:
        """For a listing, which stops reading at the end of its page."""
        query = "SELECT id, data FROM records WHERE kind = ? ORDER BY time DESC, key DESC"
        return starmap(_verified, self._db.execute(query, (kind,)))

    def saying(self, kind: str, field: str, value: str) -> list[Record]:
        """The records of a kind whose body has that text there. Oldest first."""
        # However a writer spaced its JSON, the text is there as it is, or else with an escape.
        query = "WHERE kind = ? AND (instr(data, ?) OR instr(data, ?)) ORDER BY time, key"
        found = self._records(query, kind, f'"{value}"'.encode(errors="replace"), b"\\")
        return [record for record in found if record.body.get(field) == value]

    def count(self, kind: str) -> int:
        return int(self._column("SELECT count(*) FROM records WHERE kind = ?", kind)[0])

    def events(self, limit: int, offset: int) -> list[Record]:
        """Newest first."""
        newest = "SELECT key FROM records WHERE time != '' ORDER BY time DESC, key LIMIT ? OFFSET ?"
        return self._records(f"WHERE key IN ({newest}) ORDER BY time DESC, key", limit, offset)

    def about(self, subject: str, *kinds: str) -> list[Record]:
        """The events that speak of a record, oldest first."""
        focus = self._focus
        if focus and focus.subject.id == subject and kinds and focus.kinds.issuperset(kinds):
            return [event for event in focus.events if event.kind in kinds]
        wanted = f"AND +kind IN ({', '.join('?' * len(kinds))})" if kinds else ""
        query = f"JOIN edges ON via = key WHERE target = ? AND type = 'about' {wanted}"
        # A key is only part of an id, so anyone can write an edge to a lookalike.
        found = self._records(query, key_of(subject), *kinds)
        events = {event.id: event for event in found if subject in event.targets("about")}
        return sorted(events.values(), key=lambda event: (event.time, key_of(event.id)))

    def subjects(self, events: Collection[str]) -> set[str]:
        """The records that they speak of, on the index's word."""
        query = (
            "SELECT r.id FROM json_each(?) CROSS JOIN edges ON source = value"
            " CROSS JOIN records AS r ON r.key = target WHERE edges.type = 'about'"
        )
        return set(self._column(query, _keys(events))) if events else set()

    def holding_edges_from(self, source: str, *edge_types: str) -> list[Record]:
        """Such as the results `measured` on a benchmark. Oldest first."""
        edges = f"SELECT via FROM edges WHERE source = ? AND type IN {_EACH}"
        # A tombstone repeats the edges of what it erased.
        query = f"WHERE key IN ({edges}) AND +kind != 'purge' ORDER BY time, key"
        found = self._records(query, key_of(source), json.dumps(edge_types))
        return [
            r for r in found if any(e.source == source and e.type in edge_types for e in r.edges)
        ]

    def named(self, name: str) -> list[str]:
        """The ids that answer to a name. Guards look versions and checkpoints up by name, so
        those answer to every name that they ever had; for the rest, a rename frees the old one."""
        return [
            i
            for i in self._ever_named(name)
            if kind_of(i) in _KEEP_THEIR_NAMES or self._is_still_named(i, name)
        ]

    def now_named(self, name: str) -> list[str]:
        return [i for i in self._ever_named(name) if self._is_still_named(i, name)]

    def names(self, ids: Collection[str]) -> dict[str, str]:
        """The present name of each record that has one."""
        query = (
            "SELECT subject, name, kind FROM json_each(?) CROSS JOIN names ON subject = value"
            " CROSS JOIN records AS r ON r.key = via ORDER BY time, r.key"
        )
        rows = self._db.execute(query, (_keys(ids),)).fetchall() if ids else []
        by_key = {key: name for key, name, kind in rows if kind != "rename"}
        found = {i: by_key[key] for i in ids if (key := key_of(i)) in by_key} if by_key else {}
        if renamed := {key for key, _, kind in rows if kind == "rename"}:
            for record_id in (i for i in ids if key_of(i) in renamed):
                if renames := self.latest_renames(record_id):
                    found[record_id] = renames[0].body["name"]
        return found

    def latest_renames(self, subject: str) -> list[Record]:
        """Several, if clones renamed it apart: then it answers to each, and shows the first."""
        renames = self.about(subject, "rename")
        corrections = [
            c for each in renames for c in self.about(each.id, "retraction", "reinstatement")
        ]
        return latest(renames, {c.subject for c in latest(corrections) if c.kind == "retraction"})

    def _ever_named(self, name: str) -> list[str]:
        query = "SELECT DISTINCT id FROM names JOIN records ON key = subject WHERE name = ?"
        return sorted(self._column(query, name))

    def _is_still_named(self, subject: str, name: str) -> bool:
        query = "SELECT name, kind FROM names JOIN records ON key = via WHERE subject = ?"
        given = self._db.execute(query, (key_of(subject),)).fetchall()
        if any(kind == "rename" for _, kind in given) and (renames := self.latest_renames(subject)):
            return any(each.body["name"] == name for each in renames)
        return any(each == name and kind != "rename" for each, kind in given)

    def with_hash_prefix(self, digits: str) -> list[str]:
        bounds = (int(digits[:15].ljust(15, fill), 16) for fill in "0f")
        near = self._column("SELECT id FROM records WHERE key BETWEEN ? AND ?", *bounds)
        return [record_id for record_id in near if record_id[-64:].startswith(digits)]

    def reachable(
        self, roots: Collection[str], edge_types: Sequence[str], direction: Direction
    ) -> set[str]:
        """For listings: the index's word, with the roots included."""
        query = f"{_walk(direction, self.horizon)} SELECT id FROM reached JOIN records USING (key)"
        return set(self._column(query, _keys(roots), json.dumps(edge_types)))

    def between(
        self, roots: Collection[str], ends: Collection[str], edge_types: Sequence[str]
    ) -> set[str]:
        """What is both downstream of `roots` and upstream of `ends`, on the index's word."""
        # Only the edges that lead to `ends` are read, however many leave a root. DISTINCT makes
        # SQLite gather them once, as MATERIALIZED would from version 3.35 on.
        query = (
            f"{_walk('upstream')}, leading AS (SELECT DISTINCT source, target"
            f" FROM reached CROSS JOIN edges ON target = key WHERE +type IN {_EACH}),"
            " onward (key) AS (SELECT value FROM json_each(?) WHERE value IN reached UNION"
            " SELECT target FROM onward JOIN leading ON source = key)"
            " SELECT id FROM onward CROSS JOIN records USING (key)"
        )
        types = json.dumps(edge_types)
        return set(self._column(query, _keys(ends), types, types, _keys(roots)))

    def edges_reachable(
        self, roots: Collection[str], edge_types: Sequence[str], direction: Direction
    ) -> list[Edge]:
        """For verdicts: the index only says which records to read, and the edges are their own.

        It may hold edges beside the walk, which the records that were read also hold.
        """
        near = "source" if direction == "downstream" else "target"
        types = json.dumps(edge_types)
        vias = f"SELECT via FROM reached CROSS JOIN edges ON {near} = key WHERE +type IN {_EACH}"
        vias += _short_of(direction, self.horizon)
        walk = _walk(direction, self.horizon)
        query = f"SELECT id, data FROM records WHERE key IN ({walk} {vias})"
        # One at a time, as the records take many times the memory of their edges.
        records = starmap(_verified, self._db.execute(query, (_keys(roots), types, types)))
        return [edge for record in records for edge in record.edges if edge.type in edge_types]

    def sealed_dependants(self, roots: Collection[str]) -> dict[str, list[str]] | None:
        """For each record that staleness reaches from `roots`, those that it flows to next.

        It reads no record, but checks every edge against its seal. None if only the records can
        tell, since one that it reached is missing or suspect.
        """
        leaving = "CROSS JOIN edges ON source = value WHERE seal NOT NULL"
        naming = "CROSS JOIN records AS r ON r.key = value"
        ids = {key_of(root): root for root in roots}
        frontier, onward = list(ids), defaultdict[str, list[str]](list)
        while frontier:
            starts, ends, seals = self._columns(("source", "target", "seal"), frontier, leaving)
            frontier = sorted(set(ends).difference(ids))
            ids.update(zip(*self._columns(("value", "r.id"), frontier, naming), strict=True))
            sources, targets = [ids[key] for key in starts], [ids.get(key, "") for key in ends]
            if (expected := list(map(seal_of, sources, targets))) != seals:
                first = next(at for at, seal in enumerate(seals) if seal != expected[at])
                self._require_held(starts[first], ends[first])
                return None
            for source, target in zip(sources, targets, strict=True):
                onward[source].append(target)
        is_suspect = not ids.keys().isdisjoint(self._column("SELECT key FROM suspects"))
        return None if is_suspect else onward

    def _columns(self, names: Sequence[str], keys: list[int], join: str) -> list[list[Any]]:
        """Of what joins those keys. Gathered by SQLite, they arrive a fifth sooner than rows."""
        import orjson

        gathered = ", ".join(f"json_group_array({name})" for name in names)
        found = self._db.execute(f"SELECT {gathered} FROM json_each(?) {join}", (str(keys),))
        return list(map(orjson.loads, found.fetchone()))

    def _require_held(self, source: int, target: int) -> None:
        vias = "SELECT via FROM edges WHERE source = ? AND target = ? AND seal NOT NULL"
        edges = (
            e for r in self._records(f"WHERE key IN ({vias})", source, target) for e in r.edges
        )
        if not any((key_of(e.source), key_of(e.target)) == (source, target) for e in edges):
            raise IndexDamaged

    def require_readable(self, ids: Collection[str]) -> None:
        """Refuse a verdict that rests on a missing record, or that an unread note could change."""
        suspected = f"SELECT note FROM suspects WHERE key IN {_EACH}"
        query = f"SELECT * FROM quarantine WHERE note IN ({suspected})"
        keys = _keys(ids)
        if notes := [Quarantined(*row) for row in self._db.execute(query, (keys,))]:
            is_newer = notes[0].code == "note_not_understood"
            raise Refusal(
                "provenance_unreadable",
                f"note {notes[0].note} bears on this answer, but {notes[0].cause}",
                "Upgrade rltrack." if is_newer else "See it with `git notes --ref=rltrack show`.",
                {"notes": [note._asdict() for note in notes]},
            )
        lost = set(ids) - set(self._column(f"SELECT id FROM records WHERE key IN {_EACH}", keys))
        if lost := {each for each in lost if not self.about(each, "purge")}:
            raise _missing(min(lost))

    def quarantined(self) -> list[Quarantined]:
        return [Quarantined(*row) for row in self._db.execute("SELECT * FROM quarantine")]

    def summaries(self, kind: str) -> Iterator[dict[str, Any]]:
        """For listings, newest first."""
        query = "SELECT data FROM summaries WHERE kind = ? ORDER BY time DESC, key DESC"
        rows, wanted = self._db.execute(query, (kind,)), 16
        while chunk := rows.fetchmany(wanted):
            yield from parse_summaries(chunk)
            wanted = min(2 * wanted, 1024)

    def summaries_of(self, ids: Collection[str]) -> list[dict[str, Any]]:
        """In no order."""
        query = f"SELECT data FROM summaries WHERE key IN {_EACH}"
        return parse_summaries(self._db.execute(query, (_keys(ids),)))

    def segments(self, run: str) -> list[Segment]:
        """In order of arrival, as far as their writers knew it."""
        return list(self._segments_where(run, _IN_ORDER))

    def keyed_segments(self, run: str, key: str) -> list[Segment]:
        # The plus keeps SQLite from reading all of the run's segments for the sake of their order.
        keyed = "AND append_key = ? ORDER BY +attempt, sequence, id"
        return list(self._segments_where(run, keyed, ascii(key)))

    def sealed_to(self, run: str, spool: str) -> int | None:
        """The byte of a spool up to which the store has its points; None if it has none."""
        sealed = self._segments_where(run, "AND spool = ? ORDER BY spool_end DESC", ascii(spool))
        return next((span[2] for each in sealed if (span := each.header.origin.spool)), None)

    def next_sequence(self, run: str) -> int:
        """Capped, so that a forged number cannot make every later segment invalid."""
        (highest,) = self._column("SELECT max(sequence) FROM segments WHERE run = ?", key_of(run))
        return 0 if highest is None else int(min(highest + 1, 2**62))

    def since_summary(self, run: str) -> tuple[dict[str, Any], list[Segment]] | None:
        """A run's stored summary, and the segments that arrived after it was made.

        None unless they all sort after those that it covers, and repeat no key of theirs.
        """
        stored = "SELECT ifnull(arrivals, 0), data FROM summaries WHERE key = ?"
        if (row := self._db.execute(stored, (key_of(run),)).fetchone()) is None:
            return None
        added = list(self._segments_where(run, f"AND +arrival > ? {_IN_ORDER}", row[0]))
        last = "SELECT id FROM segments WHERE run = ? ORDER BY attempt DESC, sequence DESC, id DESC"
        ids = {segment.id for segment in added}
        if ids != set(self._column(f"{last} LIMIT ?", key_of(run), len(ids))):
            return None
        keys = {key for each in added if (key := each.header.origin.key) is not None}
        if any(each.id not in ids for key in keys for each in self.keyed_segments(run, key)):
            return None
        (summary,) = parse_summaries([row[1:]])
        return (summary, added) if summary["id"] == run else None

    def _segments_where(self, run: str, condition: str, *parameters: object) -> Iterator[Segment]:
        query = f"SELECT id, blob, header FROM segments WHERE run = ? {condition}"
        for segment_id, blob, line in self._db.execute(query, (key_of(run), *parameters)):
            try:
                header = parse_header(line)
            except ValueError as error:
                raise IndexDamaged from error
            if header.origin.run == run:
                yield Segment(segment_id, blob, header)

    def segment_bytes(self, segment: Segment) -> bytes:
        data = self._blob(segment.blob)
        if data is None or content_id("segment", data) != segment.id:
            raise IndexDamaged
        return data

    def _blob(self, oid: str) -> bytes | None:
        return self._objects.blob(oid)

    def _column(self, query: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self._db.execute(query, parameters)]

    def _records(self, condition: str, *parameters: object) -> list[Record]:
        rows = self._db.execute(f"SELECT id, data FROM records {condition}", parameters)
        return list(starmap(_verified, rows.fetchall()))


def parse_summaries(rows: Iterable[tuple[str]]) -> list[dict[str, Any]]:
    """As one document, in which they share their keys."""
    try:
        return list(json.loads(f"[{','.join(data for (data,) in rows)}]"))
    except ValueError as error:
        raise IndexDamaged from error


def _verified(record_id: str, data: bytes) -> Record:
    try:
        record = decode_record(data)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise IndexDamaged from error
    if record.id != record_id:
        raise IndexDamaged
    return record


def _short_of(direction: Direction, horizon: Collection[str]) -> str:
    is_bounded = horizon and direction == "upstream"
    return f" AND key NOT IN ({_keys(horizon)[1:-1]})" if is_bounded else ""


def _walk(direction: Direction, horizon: Collection[str] = ()) -> str:
    near, far = ("source", "target") if direction == "downstream" else ("target", "source")
    return (
        "WITH RECURSIVE reached (key) AS (SELECT value FROM json_each(?) UNION"
        f" SELECT {far} FROM reached CROSS JOIN edges ON {near} = key WHERE +type IN {_EACH}"
        f"{_short_of(direction, horizon)})"
    )


def _keys(ids: Iterable[str]) -> str:
    return str(list(map(key_of, ids)))


def _missing(record_id: str) -> Refusal:
    return Refusal(
        "provenance_unreadable",
        f"this answer rests on {kind_of(record_id)} {short(record_id)}, which the store lacks",
        "Fetch the store from a clone that has it; `rltrack status` lists unreadable notes.",
        {"missing": record_id},
    )
