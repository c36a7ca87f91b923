"""Which uncommitted files a snapshot may hold, and in what form."""

from __future__ import annotations

import re
from itertools import groupby

from rltrack.records.secret_keys import Secrecy, secrecy
from rltrack.records.secret_text import without_secrets_in_file

LARGEST_FILE_BYTES = 4 << 20
LARGEST_SNAPSHOT_BYTES = 64 << 20  # Of uncommitted content.

_SCRIPTS = (".sh", ".bash", ".sbatch", ".slurm")
_PROGRAMS = (
    *(".py", ".pyi", ".pyx", ".pxd", ".c", ".cc", ".cpp", ".h", ".hpp", ".cu", ".cuh", ".rs"),
    *(".go", ".jl", ".lua", ".js", ".ts", ".cs", ".java", ".R"),
)
_NOT_OURS = ("__pycache__", "node_modules", "site-packages", "wandb", "mlruns")
_SECRET_FILES = re.compile(
    r"(^|/)(\.(ssh|aws|gnupg|kube|docker)/.*|\.env(?!\.(example|sample|template)$)([._-][^/]*)?"
    r"|\.(envrc|netrc|npmrc|pypirc|pgpass)|id_(rsa|dsa|ecdsa|ed25519)[^/]*)$"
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


def masked(path: str, data: bytes, committed: bytes) -> bytes:
    """Without the secrets on lines that are not committed already."""
    known, parts = set(committed.splitlines()), []
    lines = data.splitlines(keepends=True)
    for is_known, stretch in groupby(lines, lambda line: line.rstrip(b"\r\n") in known):
        text = b"".join(stretch).decode("latin-1")
        if not is_known:
            text = without_secrets_in_file(text, is_program=path.endswith(_PROGRAMS))
        parts.append(text.encode("latin-1"))
    return b"".join(parts)
