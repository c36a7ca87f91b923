"""Finding secrets in text. No pattern can scan a stretch twice, so the time is linear."""

from __future__ import annotations

import re
from collections.abc import Callable

from rltrack.records.secret_keys import Secrecy, secrecy
from rltrack.records.secret_places import secret_places

REDACTED = "[redacted]"
Hide = Callable[[str, Secrecy], str]  # What stands for a value that its key gave away.

_TOKENS = (
    r"gh[pousr]_[A-Za-z0-9]{16,}+",
    r"github_pat_\w{20,}+",
    r"glpat-[\w-]{16,}+",
    r"(?:hf|npm|gsk)_[A-Za-z0-9]{20,}+",
    r"wandb_v1_[\w-]{20,}+",
    r"sk-(?:ant-|proj-|or-|svcacct-)[\w-]{16,}+",
    r"(?:sk-|xai-|[sr]k_live_|[sr]k_test_)[A-Za-z0-9]{20,}+",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"AIza[\w-]{30,}+",
    r"ya29\.[\w-]{20,}+",
    r"xox[abeprs]-[\w-]{10,}+",
    r"pypi-AgE[\w-]{20,}+",
    r"dapi[0-9a-f]{32}\b",
)
_SHAPES = re.compile(
    rf"(?<![A-Za-z0-9])(?:{'|'.join(_TOKENS)})"
    r"|(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+"
    r"|-----BEGIN [A-Z ]{0,24}PRIVATE KEY[A-Z ]{0,8}-----"
    r"(?![\"'](?![\s\"'+,]*+[A-Za-z0-9+/]{16}))"  # Code that looks for a key holds only this.
    r"(?:(?s:.)*?-----END [A-Z ]{1,48}-----|(?s:.)*+)",
    re.ASCII,
)
_AFTER_A_MARKER = re.compile(
    r"(\b(?:[Bb]earer|[Aa]uthorization[\"']?: ?[\"']?(?:Basic|[Tt]oken)) (?=[\w.~+/=-]{12})"
    r"(?![a-z]{12,15}\b)|\bwandb login (?:--relogin )?(?=\w{20})"
    r"|hooks\.slack\.com/services/|discord\.com/api/webhooks/|/t/(?=[a-z]{2}-[0-9a-f]{8}-)"
    r"|[?&](?i:sig|signature|x-amz-signature|x-goog-signature|key)=)"
    r"(?:(?<=/t/)[\w-]++|[\w.~+/=%-]++)",
    re.ASCII,
)
_USER_INFO = re.compile(r"(?<=://)[^\s/?#\"'<>]++")
# A password with a `/`, `?` or `#` in it is no valid URL, but people write it.
_LOOSE_USER_INFO = re.compile(r"(?<=://)([\w.-]++:(?!\d++[/?#])(?:(?!://)[^\s@\"'<>])++)@")
_KEY = re.compile(
    r"(?<![\w.-])(?:(--[\w.-]++)[ \t]++(?![-=])"
    r"|([\w.-]++)\\?[\"']?\]?(?:: ?str)?[ \t]*+[:=](?![=:]|//)[ \t]*+)"
)
_VALUE = re.compile(
    r"""[bru]?(?:\\?"((?:[^"\\\n]|\\[^"\n])*+)|'([^'\n]*+))"""
    r"|((?:(?:Bearer|Basic|[Tt]oken) )?[^\s,;&\"')}]++)"
)
_HARMLESS = re.compile(
    r"|(?i:true|false|none|null)|\[redacted(:\w+)?\]|(Bearer|Basic|[Tt]oken) \[redacted\]"
    r"|<[^<>]{1,40}>|\[[A-Z]{1,12}\]"  # A tokenizer's special token, or a placeholder.
    r"|\$[A-Z_][A-Z_0-9]*|\$?\{[\w.:]*\}?"  # The name of a variable.
)
_WORD = re.compile(r"[a-z]{1,11}\.?")
_NUMBER = re.compile(r"-?\d{1,9}(\.\d+)?")
_SHORTEST_TOKEN_IN_A_FILE = 12
# What a shell, a template or YAML fills in, and the signs that open a value on later lines.
_NO_VALUE_YET = re.compile(
    r"(?:\$\(|`|\$?\{\{|\$\{\w++:\?|\$\{oc\.env:\w++(?:,null)?\}?$|\[++redacted\]).*"
    r"|\$(?:[a-z_]++|\d|\{\w++:?-\}?)|%s|\?++[a-z]*+|-"
    r"|\*[a-z_]++|!!\w++|[|>][-+\d]{0,2}|[\[\](){}\\~]++"
)
_PIECE = re.compile(r"[^\s\"'][^\r\n\"']*+")
_FILLED_LINE = re.compile(r"\S[^\r\n]*+")
# `getenv("KEY", "X")`, `add_argument("--key", default="X")`, `key: str | None = "X"`, `ENV KEY X`.
# Lists of names have the first form too, so X must look like a token.
_TOKEN_AFTER_A_KEY = re.compile(
    r"(?:(?<![\w.-])(?P<key>[\w.-]++)"
    r"(?:[\"']\s*+,\s*+(?:type=\w++,\s*+)?(?:default ?= ?)?"
    r"|(?: ?:[\w\[\]|., ]{1,40}+)? *+=[\s(]*+)[bruf]?[\"']{1,3}+"
    r"|^(?:ENV|setenv) (?P<variable>\w++) [\"']?)"
    r"(?P<token>(?=[A-Za-z_+/=.-]*+\d)[\w+/=.-]{16,}+)",
    re.MULTILINE | re.ASCII,
)


def redact(value: str, level: Secrecy) -> str:
    return REDACTED


def is_harmless(value: str, level: Secrecy) -> bool:
    """Whether a value under a secret's key is plainly not the secret."""
    return bool(
        _HARMLESS.fullmatch(value) or (level == Secrecy.POSSIBLE and _NUMBER.fullmatch(value))
    )


def without_shapes(text: str) -> str:
    """Tokens and private keys that their form gives away, and the credentials in URLs."""
    if "@" in text and "://" in text:
        text = _USER_INFO.sub(lambda found: _without_user(found[0]), text)
        text = _LOOSE_USER_INFO.sub(lambda found: _without_user(found[0]), text)
    return _AFTER_A_MARKER.sub(rf"\1{REDACTED}", _SHAPES.sub(REDACTED, text))


def _without_user(authority: str) -> str:
    user, at, host = authority.rpartition("@")
    is_public = user == "git" or user.rpartition(":")[2].startswith(("$", "{"))
    return f"{REDACTED}@{host}" if at and not is_public else authority


def without_assignments(text: str, hide: Hide = redact, *, quoted_only: bool = False) -> str:
    """The values in `api_key=X`, `"api_key": "X"` and `--api-key X`."""
    if "=" not in text and ":" not in text and "--" not in text:
        return text
    parts, done, at = list[str](), 0, 0
    while key := _KEY.search(text, at):
        at, level = key.end(), secrecy(key[1] or key[2])
        if level >= Secrecy.POSSIBLE and (value := _VALUE.match(text, at)):
            group = value.lastindex or 0
            if quoted_only and group == 3 and not _is_inside_a_word_of_text(text, key):
                at = value.end()
                continue
            start, at = value.span(group)
            is_prose = key[0] in ("token: ", "secret: ") and _WORD.fullmatch(value[0])
            if not is_prose and not is_harmless(value[group], level):
                parts += text[done:start], hide(value[group], level)
                done = at
    return "".join(parts) + text[done:]


def _is_inside_a_word_of_text(text: str, key: re.Match[str]) -> bool:
    """As in a URL's query or a command line that a program holds as a string."""
    return key[0].startswith("--") or text[key.start() - 1 : key.start()] in ("?", "&")


def without_secrets_in_file(text: str, *, is_program: bool) -> str:
    """More sparing than elsewhere, since the file should still run: `token = next(words)` stays.

    Every line stays in its place.
    """
    text = _without_places(without_shapes(_SHAPES.sub(_by_pieces, text)), is_program)
    text = without_assignments(text, _hide_in_file, quoted_only=is_program)
    return _TOKEN_AFTER_A_KEY.sub(_without_token, text)


def _by_pieces(shape: re.Match[str]) -> str:
    """A private key loses its text, and keeps the quotes and line ends around it."""
    return _PIECE.sub(lambda piece: REDACTED if piece[0].strip("+, ") else piece[0], shape[0])


def _without_places(text: str, is_program: bool) -> str:
    parts, done = list[str](), 0
    for start, end, level in secret_places(text, is_program=is_program):
        for line in _FILLED_LINE.finditer(text, max(start, done), end):
            value = line[0].rstrip()
            if not is_harmless(value, level) and _hide_in_file(value, level) != value:
                parts += text[done : line.start()], REDACTED
                done = line.start() + len(value)
    return "".join(parts) + text[done:]


def _hide_in_file(value: str, level: Secrecy) -> str:
    is_wordlike = len(value) < _SHORTEST_TOKEN_IN_A_FILE or " " in value
    is_kept = (level == Secrecy.POSSIBLE and is_wordlike) or _NO_VALUE_YET.fullmatch(value)
    return value if is_kept else REDACTED


def _without_token(found: re.Match[str]) -> str:
    key = found["key"] or found["variable"]
    before = found.string[max(found.start() - 80, 0) : found.start()]
    is_login = key == "key" and "login(" in before.rpartition(")")[2]  # `wandb.login(key="X")`
    if is_login or secrecy(key) >= Secrecy.POSSIBLE:
        return found[0].removesuffix(found["token"]) + REDACTED
    return found[0]
