"""From a task to its fingerprint. Stored fingerprints depend on every detail of this module."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterable
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, Literal

from rltrack.formats.task_files import NotComparable, TaskReader

if TYPE_CHECKING:
    import numpy
    from numpy.typing import NDArray

    Prints = NDArray[numpy.uint64]

Form = Literal["ids", "text", "data"]
METHOD = 1
MAX_TASKS = 20_000_000
_TYPOGRAPHY = str.maketrans("‘’“”‐–—−", "''\"\"----", "\u00ad\u200b\u200c\u200d\u2060\ufeff")
_ID_FIELD = re.compile(r"(?i:(.*[_. -])?(u{0,2}id|seed))|.*[a-z]I[dD]")
_ROW_FIELD = re.compile(r"(.*[_. -])?(idx|index|row|line)([_ ]?(id|no|num|number|level_0__))?")


def normalised(text: str) -> str:
    """Blind to case, spacing and typography. Punctuation stays, since 2+2 is not 2-2."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    return " ".join(text.casefold().replace("\0", " ").split())


def task_text(value: Any) -> tuple[str, bool]:
    """The normalised task, and whether it is structured data and no text."""
    if isinstance(value, str):
        return normalised(value), False
    if isinstance(value, list) and all(isinstance(m, dict) and "role" in m for m in value):
        # A chat's task is what the user said: system prompts and answers vary between copies.
        said = [message.get("content") for message in value if message["role"] == "user"]
        if said and all(isinstance(content, str) for content in said):
            return normalised(" ".join(said)), False
    if value is None or value != value:
        return "", False
    if isinstance(value, int | float):
        return str(value).removesuffix(".0"), False
    return json.dumps(value, sort_keys=True, default=str), True


def fingerprint(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=8).digest()


def as_prints(data: bytes | bytearray) -> Prints:
    """In the order given."""
    import numpy

    return numpy.frombuffer(data, ">u8").astype(numpy.uint64)


def distinct(prints: Iterable[Prints]) -> Prints:
    """Sorted. On millions of values this is many times quicker than `numpy.unique`."""
    import numpy

    joined = numpy.concatenate([as_prints(b""), *prints])
    joined.sort()
    return numpy.concatenate([joined[:1], joined[1:][joined[1:] != joined[:-1]]])


def fingerprint_file(reader: TaskReader) -> tuple[Form, bytes]:
    """What the file's tasks are, and their distinct fingerprints in order."""
    data, has_structure = bytearray(), False
    numbers: list[int] | None = []  # For as long as every task is a whole number.
    for line, value in reader:
        text, is_structured = task_text(value)
        if not text:
            continue
        data += fingerprint(text)
        has_structure |= is_structured
        if numbers is not None and text.isdecimal() and len(text) < 20:
            numbers.append(int(text))
        else:
            numbers = None
        if len(data) > 8 * MAX_TASKS:
            cause = f"more than {MAX_TASKS:,} tasks"
            raise reader.source.refusal("input_too_large", cause, "Split the file.", line)
    field = reader.field or ""
    if not data:
        raise NotComparable("it holds no tasks")
    if numbers and _are_row_numbers(field.lower(), numbers):
        raise NotComparable("its field holds row numbers; name the one with the tasks' text")
    form: Form = "data" if has_structure or numbers else "text"
    if _ID_FIELD.fullmatch(field) and not has_structure:
        form = "ids"
    return form, distinct([as_prints(data)]).astype(">u8").tobytes()


def _are_row_numbers(field: str, numbers: list[int]) -> bool:
    """Every split has a row 0, so these would match where no task does."""
    counts_up = min(numbers) <= 1 and max(numbers) - min(numbers) + 1 == len(set(numbers))
    return bool(_ROW_FIELD.fullmatch(field)) or (counts_up and not field.endswith("seed"))
