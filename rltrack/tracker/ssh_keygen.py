"""Signing and verifying with `ssh-keygen -Y`, so that agents and hardware keys just work."""

from __future__ import annotations

import base64
import hashlib
import os
import subprocess
import tempfile
from functools import lru_cache

from rltrack.records.refusals import BadInput, Refusal

_NAMESPACE = "rltrack"  # So that no signature made for a commit or a file can be replayed here.
_MAX_KEY_BYTES = 8192


def sign(key_file: str, message: str) -> str:
    done = _ssh_keygen("-Y", "sign", "-n", _NAMESPACE, "-f", key_file, stdin=message)
    if done.returncode:
        raise BadInput(
            "signing_failed",
            f"cannot sign with {key_file}: {done.stderr.strip().rpartition(chr(10))[2]:.200}",
            "Give a private key file, or the public key of one that ssh-agent holds.",
        )
    return done.stdout.strip()


@lru_cache(maxsize=4096)
def verifies(key: str, message: str, signature: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        allowed, signed = (os.path.join(folder, name) for name in ("allowed", "signature"))
        for path, text in ((allowed, f"approver {key}\n"), (signed, f"{signature}\n")):
            with open(path, "w", encoding="utf-8") as file:
                file.write(text)
        asked = ("-Y", "verify", "-n", _NAMESPACE, "-I", "approver", "-f", allowed, "-s", signed)
        return _ssh_keygen(*asked, stdin=message).returncode == 0


def read_public_key(path: str) -> str:
    """The type and data of the one key in a `.pub` file. No message quotes the file."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            lines = file.read(_MAX_KEY_BYTES).strip().splitlines()
    except OSError as error:
        raise BadInput(
            "file_read_failed", f"cannot read {path}: {error.strerror}", "Check the path."
        ) from None
    key = " ".join(lines[0].split()[:2]) if len(lines) == 1 else ""
    is_plain = key.isascii() and "-cert-" not in key.partition(" ")[0]
    if not is_plain or _ssh_keygen("-l", "-f", "-", stdin=key).returncode:
        raise BadInput(
            "invalid_public_key",
            f"{path} does not hold exactly one SSH public key",
            "Give a .pub file, such as ~/.ssh/id_ed25519.pub, and not a certificate.",
        )
    return key


def fingerprint(key: str) -> str:
    """As `ssh-keygen -l` prints it."""
    data = key.partition(" ")[2].rstrip("=")
    digest = hashlib.sha256(base64.b64decode(data + ("A==" if len(data) % 4 == 1 else "==")))
    return f"SHA256:{base64.b64encode(digest.digest()).decode().rstrip('=')}"


def _ssh_keygen(*arguments: str, stdin: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            ["ssh-keygen", *arguments],
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except FileNotFoundError:
        raise Refusal(
            "ssh_keygen_missing",
            "approvers' signatures cannot be made or checked, as ssh-keygen is not on PATH",
            "Install OpenSSH 8.2 or later.",
        ) from None
