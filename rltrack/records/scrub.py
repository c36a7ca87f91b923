"""Taking secrets out of what we capture. It happens before hashing, since history is permanent."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from blake3 import blake3

from rltrack.records.secret_keys import Secrecy, secrecy
from rltrack.records.secret_text import (
    REDACTED,
    Hide,
    is_harmless,
    redact,
    without_assignments,
    without_shapes,
)
from rltrack.system import host_name

HOST = "[host]"
_PATH_START = r"(?:(?<![\w.~/\]-])|(?<=file://)|(?<=-[A-Za-z]))"
_ANY_HOME = re.compile(
    rf"{_PATH_START}(?:/(?:home|Users)/[\w.@-]++|/root(?![\w.-])|[A-Z]:[\\/]++Users[\\/]++[\w.-]++)"
)
_LOOPBACK = ("", "localhost", "127.0.0.1", "0.0.0.0", "::1")
# Hosts are given names like these, which in a config far more often mean something else.
_COMMON_WORDS = (
    *("agent", "base", "cuda", "data", "debian", "default", "linux", "local", "localhost", "main"),
    *("master", "model", "node", "runner", "server", "test", "train", "ubuntu", "worker"),
    *("cpu", "dev", "env", "gpu", "lab", "ppo", "rl", "run", "sim", "tpu"),
)
_FREE_TEXT = ("reason", "location", "text")
_NAMES = ("name", "group", "algorithm", "tag")
_NUMBERS = (int, float, bool, type(None))


def scrub(value: Any) -> Any:
    """Plain JSON values without secrets, this host's name and home paths."""
    return _walk(value, Secrecy.NONE, _text_scrubber(), _hide_hosts_too)


def scrub_arguments(arguments: Sequence[str]) -> list[str]:
    """Of a command line: `--hub_token X` and `--hub_token=X` both lose X."""
    kept, clean = [], _text_scrubber()
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        key, equals, value = argument.partition("=")
        is_option = previous.startswith("-") and "=" not in previous and " " not in previous
        if is_option and not argument.startswith("--") and (level := secrecy(previous)):
            kept.append(_walk(argument, level, clean, _hide_hosts_too))
        elif equals and re.fullmatch(r"[\w.+-]+", key):
            kept.append(f"{clean(key)}={_walk(value, secrecy(key), clean, _hide_hosts_too)}")
        elif previous in ("-u", "--user") and re.fullmatch(r"[\w.@-]++:[^\s:]++", argument):
            kept.append(REDACTED)
        else:
            kept.append(clean(argument))
    return kept


def scrub_spec(spec: dict[str, Any]) -> dict[str, Any]:
    """The same on every machine, and where a value may be part of the task, a change still shows.

    Rotating a credential leaves the result, and so the version's id, as it was.
    """

    def scrubbed(key: str, value: Any) -> Any:
        is_task = key in ("reward_specification", "task_suite", "scoring_function")

        def hide(text: str, level: Secrecy) -> str:
            if level == Secrecy.HOST:
                return clean(text)
            may_matter = level <= (Secrecy.PASSWORD if is_task else Secrecy.POSSIBLE)
            if may_matter and REDACTED not in without_shapes(text):
                return _fingerprint(text)
            return REDACTED

        def clean(text: str) -> str:
            return _ANY_HOME.sub("~", without_assignments(without_shapes(text), hide))

        return _walk(value, secrecy(key), clean, hide)

    return {key: value if key == "sources" else scrubbed(key, value) for key, value in spec.items()}


def scrub_label(text: str) -> str:
    """For what is looked up again, such as a name or a metric's tag: only secrets go."""
    return without_assignments(without_shapes(text))


def scrub_key(key: str) -> str:
    """For a retry's key, where two must stay two: one that holds a secret becomes its digest."""
    return key if scrub_label(key) == key else blake3(key.encode(errors="replace")).hexdigest(16)


def scrub_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """A metric's tags. Those that may tell two series apart, as `token` or `host` may, still do."""

    def hide(text: str, level: Secrecy) -> str:
        return REDACTED if level > Secrecy.POSSIBLE else _fingerprint(text)

    return dict(_walk(dict(tags), Secrecy.NONE, scrub_label, hide))


def scrub_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """The free text and the names among a record's fields."""
    kept = dict(fields)
    for keys, clean in ((_FREE_TEXT, scrub), (_NAMES, without_shapes)):
        kept |= {key: clean(fields[key]) for key in keys if isinstance(fields.get(key), str)}
    return kept


def _walk(value: Any, level: Secrecy, clean: Callable[[str], str], hide: Hide) -> Any:
    """`level` is the secrecy of the keys that the value is under."""
    if isinstance(value, str):
        return hide(value, level) if level and not is_harmless(value, level) else clean(value)
    if isinstance(value, dict):
        kept: dict[str, Any] = {}
        inherited = level if level > Secrecy.HOST else Secrecy.NONE
        for key, item in value.items():
            name = key if len(key) < 20 and key.isidentifier() else clean(key)
            if name != key and (name in kept or name in value):  # Two keys must stay two.
                name = f"{name} {len(kept)}"
            kept[name] = _walk(item, max(inherited, secrecy(key)), clean, hide)
        return kept
    if isinstance(value, list | tuple):
        if not level and all(type(item) in _NUMBERS for item in value):
            return list(value)
        return [_walk(item, level, clean, hide) for item in value]
    is_pin = type(value) is int and level >= Secrecy.PASSWORD and value >= 1000
    return hide(str(value), level) if is_pin else value


def _fingerprint(text: str) -> str:
    return f"[redacted:{blake3(text.encode(errors='replace')).hexdigest(4)}]"


def _hide_hosts_too(value: str, level: Secrecy) -> str:
    if level == Secrecy.HOST:
        return value if value in _LOOPBACK else HOST
    return redact(value, level)


def _text_scrubber() -> Callable[[str], str]:
    return _text_scrubber_for(host_name(), os.environ.get("HOME", ""))


@lru_cache(maxsize=1)
def _text_scrubber_for(host: str, home: str) -> Callable[[str], str]:
    first = host.partition(".")[0]
    # A name that could be an ordinary word counts only where it is written as a host.
    is_wordlike = len(first) < 2 or first.lower() in _COMMON_WORDS
    start = r"(?:(?<=@)|(?<=//))" if is_wordlike else r"(?<![A-Za-z0-9])"
    names = f"{re.escape(host)}|{re.escape(first)}"
    own_host = re.compile(rf"{start}(?:{names})(?![A-Za-z0-9])", re.IGNORECASE)
    home = home.rstrip("/")
    own_home = re.compile(rf"{_PATH_START}{re.escape(home)}(?![\w.-])")

    def clean(text: str) -> str:
        text = scrub_label(text)
        if home.count("/") > 1 and home in text:
            text = own_home.sub("~", text)
        text = _ANY_HOME.sub("~", text)
        return text if first in (*_LOOPBACK, "host") else own_host.sub(HOST, text)

    return clean
