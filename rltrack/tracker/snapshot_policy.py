"""Which uncommitted files a snapshot may hold, and in what form."""

from __future__ import annotations

import re
from itertools import compress, count

from rltrack.records.secret_keys import Secrecy, secrecy
from rltrack.records.secret_text import without_secrets_in_file

LARGEST_FILE_BYTES = 4 << 20
LARGEST_SNAPSHOT_BYTES = 64 << 20  # Of uncommitted content.

_LINES_OF_CONTEXT = 64  # What gives a value away may stand above it, on a committed line.
_WIDE_TEXT_BYTES = b"\0\xfe\xff"  # They would hide a secret that PowerShell wrote in UTF-16.
_SCRIPTS = (".sh", ".bash", ".sbatch", ".slurm")
_PROGRAMS = (
    *(".py", ".pyi", ".pyx", ".pxd", ".c", ".cc", ".cpp", ".h", ".hpp", ".cu", ".cuh", ".rs"),
    *(".go", ".jl", ".lua", ".js", ".ts", ".cs", ".java", ".R"),
)
_NOT_OURS = ("__pycache__", "node_modules", "site-packages", "wandb", "mlruns")
_SECRET_FILES = re.compile(
    r"(^|/)(\.(ssh|aws|gnupg|kube|docker)/.*|\.env(?!\.(example|sample|template)$)([._-][^/]*)?"
    r"|\.(envrc|npmrc|pypirc|pgpass|htpasswd|s3cfg|boto)|[._]?netrc|kubeconfig|rclone\.conf"
    r"|id_(rsa|dsa|ecdsa|ed25519)[^/]*)$"
    r"|\.(env|pem|key|p12|pfx|jks|keystore|ppk)$"
)


def is_code(name: str) -> bool:
    """Only such files are taken without having been added to git or pinned by a spec."""
    return name.endswith(_PROGRAMS + _SCRIPTS) and not name.startswith(".")


def may_hold_code(folder_name: str) -> bool:
    return not folder_name.startswith(".") and folder_name not in _NOT_OURS


def is_foreign(names: list[str]) -> bool:
    """Whether a folder with these entries is an installation, or another repository."""
    return not {"pyvenv.cfg", "conda-meta", ".git"}.isdisjoint(names)


def is_secret_file(path: str, *, is_committed: bool) -> bool:
    """A committed `auth.py` is code like any other; a new `secrets.py` is not."""
    name = path.rpartition("/")[2]
    sounds_secret = secrecy(name.lstrip(".").partition(".")[0]) >= Secrecy.POSSIBLE
    return bool(_SECRET_FILES.search(path)) or (
        sounds_secret and not (is_committed and is_code(name))
    )


def masked(path: str, data: bytes, committed: bytes) -> bytes | None:
    """Without the secrets on lines that are not committed already.

    None if it has some and is not plain text, which masking would only corrupt.
    """
    cleaned = _masked_text(path, data, committed)
    if b"\0" not in data:
        return cleaned
    narrow, was = (each.translate(None, _WIDE_TEXT_BYTES) for each in (data, committed))
    return data if cleaned == data and _masked_text(path, narrow, was) == narrow else None


def _masked_text(path: str, data: bytes, committed: bytes) -> bytes:
    lines = data.decode("latin-1").split("\n")
    known = {"", *(line.rstrip("\r") for line in committed.decode("latin-1").split("\n"))}
    is_new = [line.rstrip("\r") not in known for line in lines]
    kept = list(lines)
    for start, end in _stretches(is_new):
        text = "\n".join(lines[start:end])
        cleaned = without_secrets_in_file(text, is_program=path.endswith(_PROGRAMS))
        for number, line in zip(range(start, end), cleaned.split("\n"), strict=True):
            if is_new[number]:
                kept[number] = line
    return "\n".join(kept).encode("latin-1")


def _stretches(is_new: list[bool]) -> list[tuple[int, int]]:
    """The new lines with their context, and no line twice."""
    found: list[tuple[int, int]] = []
    for number in compress(count(), is_new):
        start = max(number - _LINES_OF_CONTEXT, 0)
        if found and start <= found[-1][1]:
            start = found.pop()[0]
        found.append((start, min(number + 3, len(is_new))))  # A closing quote may follow.
    return found
