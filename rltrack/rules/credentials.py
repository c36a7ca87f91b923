"""Refusing text that holds a credential, where taking it out would change what the text means."""

from __future__ import annotations

from itertools import zip_longest

from rltrack.records.refusals import Refusal
from rltrack.records.secret_text import without_secrets_in_file


def line_of_credential(text: str, *, is_program: bool = False) -> int | None:
    """In a program only a quoted value counts, since `token = next(words)` is no secret."""
    cleaned = without_secrets_in_file(text, is_program=is_program)
    pairs = zip_longest(text.split("\n"), cleaned.split("\n"))
    return next((number for number, (was, now) in enumerate(pairs, 1) if was != now), None)


def credential_detected(where: str, hint: str) -> Refusal:
    """It never quotes the text."""
    return Refusal("credential_detected", f"{where} holds a credential", hint, {"where": where})
