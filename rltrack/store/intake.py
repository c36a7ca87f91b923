"""Notes that came from git, checked and put in the index or in quarantine."""

from __future__ import annotations

import re

from rltrack.metrics.header import Header, parse_header
from rltrack.records.notices import progress
from rltrack.records.record import ID_PATTERN, MAX_RECORD_BYTES, content_id
from rltrack.store.git import Repository
from rltrack.store.index import Index
from rltrack.store.notes import Note
from rltrack.store.objects import Objects, TooLarge

MAX_NOTE_BYTES = MAX_RECORD_BYTES
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def take_in(
    index: Index, repository: Repository, objects: Objects, notes: list[Note], task: str
) -> set[str]:
    """Return the ids of the records that the notes add or bear on. `task` labels the progress."""
    touched: set[str] = set()
    with progress(task, len(notes), shown_from=5000) as advance:
        blobs = objects.read_ahead([note.target for note in notes], MAX_NOTE_BYTES)
        for note, data in zip(notes, blobs, strict=True):
            touched |= _take_one(index, repository, objects, note, data)
            advance(1)
    return touched


def _take_one(
    index: Index, repository: Repository, objects: Objects, note: Note, data: bytes | None
) -> set[str]:
    """`data` is the blob that the note annotates, if that was read ahead."""
    try:
        # A note's path is its content's id, so an edited note still says what it should hold.
        data = data or objects.blob(note.target, MAX_NOTE_BYTES)
        if data is not None and repository.blob_id(data) != note.target:
            data = None
        if note.blob != note.target or data is None:
            forged = objects.blob(note.blob, MAX_NOTE_BYTES) if data is None else None
            cause = "its content is not the blob that it annotates"
            index.quarantine(note.target, "note_was_mutated", cause, _mentions(forged or b""))
    except TooLarge as error:
        index.quarantine(note.target, "note_too_large", str(error), ())
        return set()
    if data is None:
        return set()
    from rltrack.records.models.envelope import NotUnderstood, validate_record

    try:
        if data.startswith(_ZSTD_MAGIC):
            return _add_segment(index, note.target, data, *decode_segment(data))
        record = validate_record(data)
    except ValueError as error:
        code = "note_not_understood" if isinstance(error, NotUnderstood) else "note_unreadable"
        cause = str(error)[:300].encode(errors="replace").decode()
        index.quarantine(note.target, code, cause, _mentions(data))
        return set()
    index.add_record(record, note.target, data)
    return {record.id, *record.targets("about")}


def add_segment(index: Index, blob: str, data: bytes) -> set[str]:
    """One that was encoded here."""
    from rltrack.metrics.segment import header_line

    line = header_line(data)
    return _add_segment(index, blob, data, line, parse_header(line))


def _add_segment(index: Index, blob: str, data: bytes, line: bytes, header: Header) -> set[str]:
    index.add_segment(content_id("segment", data), header, blob, line)
    return {header.origin.run}


def decode_segment(data: bytes) -> tuple[bytes, Header]:
    """A sound header says nothing of the points behind it, so they are decoded too."""
    from rltrack.metrics.segment import check_series, split_segment

    first, *lines = split_segment(data)
    header = parse_header(first)
    if len(lines) != len(header.series):
        raise ValueError("its series are not those that its header lists")
    check_series(lines, (summary.points for summary in header.series.values()))
    return first, header


def _mentions(data: bytes) -> list[str]:
    """The records whose verdicts a note could have borne on."""
    if data.startswith(_ZSTD_MAGIC):
        from rltrack.metrics.segment import header_line

        try:
            data = header_line(data)
        except ValueError:
            return []
    return re.findall(ID_PATTERN, data.decode("latin-1"))
