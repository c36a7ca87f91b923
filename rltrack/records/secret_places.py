"""Where files keep secrets, other than straight after `key=`. The time is linear."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from rltrack.records.secret_keys import Secrecy, secrecy


class Place(NamedTuple):
    start: int
    end: int
    level: Secrecy


_GAP = r"(?:\s|\\[nt])++"  # A script that writes a netrc file spells its line ends.
_WORD = r"[^\s\\\"']{1,256}+"
_VALUE = r"(?P<quote>[\"'])?+(?P<value>(?(quote)[^\n\"']{1,256}+|[^\s\\\"']++))"
_LOGIN = rf"{_GAP}(?:login|user) ++(?!and\b|or\b){_WORD}"
_NETRC = (
    rf"machine{_GAP}{_WORD}{_LOGIN}|default{_LOGIN}|machine{_GAP}[\w-]++\.{_WORD}"
    rf"|machine{_GAP}{_WORD}(?={_GAP}password ++{_WORD}{_LOGIN})"
)
_PASSWORDS = [
    re.compile(pattern)
    for pattern in (
        rf"(?:{_NETRC})(?:{_GAP}(?:account|port) ++{_WORD})?{_GAP}password[ \t]++{_VALUE}",
        rf"curl\b[^\n|;]{{0,200}}? (?:-u|--user)[ =]?[\"']?[\w.@-]*+:{_VALUE}",
        rf"(?:sshpass|(?:docker|podman) login\b[^\n|;]{{0,200}}?) -p ?{_VALUE}",
        rf"mysql(?:dump)?\b[^\n|;]{{0,200}}? -p{_VALUE}",
        rf"echo {_VALUE}[\"']? ?\|[^\n|;]{{0,200}}? --(?:password-stdin|with-token)",
        rf"(?:auth ?= ?|BasicAuth)\([\"'][^\n\"']{{0,64}}+[\"'], ?(?=[\"']){_VALUE}",
    )
]
_KEY = r"(?<![\w.-])(?P<key>[\w.-]++)"
_AFTER_KEYS = [
    re.compile(pattern)
    for pattern in (
        r"<(?P<key>[\w.-]++)>(?P<value>[^<>]++)</",
        # A variable of Kubernetes, ECS or a .NET config.
        r"(?:name|key)[\"']?[:=] ?[\"']?(?P<key>[\w.-]++)[\"']?,?"
        rf"\s++[\"']?value[\"']?[:=] ?{_VALUE}",
        rf"{_KEY} ?= ?(?P<quote>\"\"\"|''')(?P<value>[^\"']++)(?P=quote)",
    )
]
_LIST = re.compile(rf"{_KEY}[\"']? ?[:=] ?\[(?P<items>[^\[\]{{}}()]++)\]")
_QUOTED_ITEM = re.compile(r"[\"'](?P<value>[^\s\"']++)[\"']")
_ITEM = re.compile(r"(?P<value>[^\s,\"']++)")

_LINE = re.compile(
    r"^(?P<indent>[ \t]*+(?:- ++)?)"
    r"(?:[\"']?(?P<key>[\w.-]++)[\"']?(?::(?!\S)| =(?!\S))[ \t]*+(?:(?:&|!!)\w++ *+){0,2})?"
    r"(?P<value>[^\r\n]*+)",
    re.MULTILINE,
)
_BLOCK_SCALAR = re.compile(r"[|>][-+\d]{0,2}")
_SECTION = re.compile(r"\[([\w.-]++)\]")

_LONG_WORD = re.compile(r"(?<![\w+/.-])[\w+/-]{16,}+=*+(?![(.]\w|\()", re.ASCII)
_LETTER_BY_DIGIT = re.compile(r"(?=[A-Za-z]\d|\d[A-Za-z])")
_NAME = re.compile(r"[A-Za-z_][\w.-]*+")
_FILLERS = frozenset(("value", "default", "is", "or", "str", "string", "b", "f", "n", "r"))
_NOT_SECRET = re.compile(r"cache|pub|idempotency|hash|sort|partition|primary", re.IGNORECASE)
_LOOK_BACK = 120


def secret_places(text: str, *, is_program: bool) -> list[Place]:
    """In order. They may overlap, and may hold a mere reference such as `$TOKEN`."""
    found = [*_by_layout(text, is_program), *_in_lists(text, is_program)]
    found += _random_words(text, is_program)
    for pattern in _PASSWORDS:
        found += (Place(*m.span("value"), Secrecy.PASSWORD) for m in pattern.finditer(text))
    for pattern in _AFTER_KEYS:
        found += (Place(*m.span("value"), secrecy(m["key"])) for m in pattern.finditer(text))
    return sorted(place for place in found if place.level >= Secrecy.POSSIBLE)


def _by_layout(text: str, is_program: bool) -> Iterator[Place]:
    """Values that YAML, INI or TOML set apart from their keys, by line ends and indentation."""
    parents: list[tuple[int, str]] = []  # The indent and key of each open mapping or section.
    block: tuple[int, Secrecy] | None = None
    for line in _LINE.finditer(text):
        key, (indent, start) = line["key"], (len(line["indent"]), line.start("value"))
        if not key and not line["value"].strip():
            continue
        if block and len(line[0]) - len(line[0].lstrip()) > block[0]:
            yield Place(line.end("indent"), line.end(), block[1])
            continue
        value = line["value"].partition(" #")[0].rstrip()
        while parents and parents[-1][0] >= indent:
            parents.pop()
        parent, block = parents[-1][1] if parents else "", None
        is_nested = bool(parents) and parents[-1][0] >= 0
        # Alone, `key` says nothing; under `wandb` it does.
        level = secrecy(
            f"{parent[-_LOOK_BACK:]}.{key}" if key in ("key", "keys") else key or parent
        )
        if key and _BLOCK_SCALAR.fullmatch(value):
            block = (indent, level) if level >= Secrecy.POSSIBLE else None
        elif is_program or value.startswith("#"):
            continue
        elif section := _SECTION.fullmatch(line[0].rstrip()):
            parents = [(-1, section[1])]
        elif key and not value:
            parents.append((indent, key))
        elif value.startswith(("'", '"')):
            if (end := value.find(value[0], 1)) > 0 and (not key or level > secrecy(key)):
                yield Place(start + 1, start + end, level)
        elif key and _looks_random(value) and level < secrecy(parent):
            yield Place(start, start + len(value), secrecy(parent))
        elif value[:1] not in "[{" and (key or (is_nested and " " not in value)):
            yield Place(start, start + len(value.removesuffix(",")), level)


def _in_lists(text: str, is_program: bool) -> Iterator[Place]:
    """A program also lists the names of its secrets, which have no digits."""
    for found in _LIST.finditer(text):
        if (level := secrecy(found["key"])) >= Secrecy.POSSIBLE:
            for item in (_QUOTED_ITEM if is_program else _ITEM).finditer(
                text, *found.span("items")
            ):
                if not is_program or any(map(str.isdigit, item["value"])):
                    yield Place(*item.span("value"), level)


def _random_words(text: str, is_program: bool) -> Iterator[Place]:
    """Whatever the syntax: `#define API_KEY "X"`, `set -x HF_TOKEN X`, `# the api_key is X`."""
    last_end = None
    for word in _LONG_WORD.finditer(text):
        if _looks_random(word[0]):
            start = max(word.start() - _LOOK_BACK, last_end or 0)
            before = text[start : word.start()]
            goes_on = start == last_end and not _NAME.search(before)  # As in a string of two parts.
            if goes_on or _leads_to_a_secret(before, is_program):
                last_end = word.end()
                yield Place(*word.span(), Secrecy.CREDENTIAL)


def _looks_random(word: str) -> bool:
    """Unlike `ppo_v2_lr3e4_seed1` or `getS3Credentials`."""
    is_one_word = len(word) >= 16 and word.count("_") < 3 and " " not in word
    return is_one_word and len(_LETTER_BY_DIGIT.findall(word)) >= 4


def _leads_to_a_secret(before: str, is_program: bool) -> bool:
    names = [name for name in _NAME.finditer(before) if name[0].lower() not in _FILLERS]
    if not names:
        return False
    key, between = names[-1][0], before[names[-1].end() :]
    if between.startswith((",", ")", "]", ";", "\n", "\r")):  # It is a value itself, and no key.
        return False
    if key.lower().rpartition("_")[2] == "key" and (key.isupper() or not is_program):
        return secrecy(key) >= Secrecy.POSSIBLE or not _NOT_SECRET.search(key)
    is_login = key.endswith("login") and between.startswith("(")
    return is_login or secrecy(key) >= Secrecy.POSSIBLE
