"""An event file's framing: length, its checksum, data, its checksum."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator

from google_crc32c import value as crc32c

from rltrack.formats.source import Source

MAX_RECORD_BYTES = 256 << 20
_HEADER = struct.Struct("<Q4s")


def _checksum(data: bytes) -> bytes:
    crc: int = crc32c(data)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


def framed(data: bytes) -> bytes:
    length = len(data).to_bytes(8, "little")
    return length + _checksum(length) + data + _checksum(data)


def records(source: Source) -> Iterator[bytes]:
    """Each record whose checksum holds. The file is streamed, as images can make it huge."""
    lengths: dict[bytes, int] = {}  # Scalars have a few lengths, so check each header once.
    damaged = 0
    with source.open(limit=None) as stream:
        read = stream.read
        while header := read(_HEADER.size):
            if (length := lengths.get(header)) is None:
                if len(header) < _HEADER.size or not any(header[8:]):
                    source.torn()
                    break
                length, checksum = _HEADER.unpack(header)
                if checksum != _checksum(header[:8]):
                    _lose_framing(source, stream.tell() - _HEADER.size, stream.seek(0, os.SEEK_END))
                    break
                if length > MAX_RECORD_BYTES:
                    raise source.too_large(f"a record is larger than {MAX_RECORD_BYTES >> 20} MiB")
                lengths[header] = length
            data, checksum = read(length), read(4)
            if checksum == _checksum(data):
                yield data
            elif len(checksum) < 4:
                source.torn()
            else:
                damaged += 1
    if damaged:
        source.notice("damaged_record", f"{damaged} record(s) fail their checksum; left out")


def _lose_framing(source: Source, offset: int, size: int) -> None:
    if offset == 0:
        cause = "not a TensorBoard event file: its first checksum fails"
        raise source.refusal("invalid_format", cause, "Check that the file was copied whole.")
    cause = f"damaged at byte {offset} of {size}; only the records before it were kept"
    source.notice("damaged_record", cause)
