"""Pins of code from outside the checkout: a package's version, or the digest of one module."""

from __future__ import annotations

import io
import json
import os
import sys

from rltrack.tracker.digests import file_digest, pin_digest

# An editable install keeps its version through every edit, so its modules are pinned one by one.
MODULE = "module:"
_DIGEST_DIGITS = 16
_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")


def package_pin(name: str) -> str | None:
    """None if it is not installed here."""
    if name.startswith(MODULE):
        path = module_file(name.removeprefix(MODULE))
        try:
            return path and file_digest(None, path, pin_digest)[:_DIGEST_DIGITS]
        except OSError:
            return None
    from importlib import metadata

    try:
        found = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return None
    # Simulators that are installed from git often change their rewards under one version.
    commit = json.loads(found.read_text("direct_url.json") or "{}").get("vcs_info", {})
    return f"{found.version} at {commit['commit_id'][:12]}" if commit else found.version


def is_imported(package: str) -> bool:
    from importlib import metadata

    try:
        files = metadata.files(package) or ()
    except metadata.PackageNotFoundError:
        return False
    return any(file.parts[0].partition(".")[0] in sys.modules for file in files)


def module_pin(text: bytes) -> str:
    return pin_digest(io.BytesIO(text))[:_DIGEST_DIGITS]


def is_installed(path: str) -> bool:
    is_standard = path.startswith((_STANDARD_LIBRARY, "<frozen "))
    return is_standard or "/site-packages/" in path or "/dist-packages/" in path


def module_file(name: str) -> str | None:
    """Without importing it, or any package around it."""
    from importlib.machinery import PathFinder
    from importlib.util import find_spec

    if name in sys.modules:
        path = getattr(sys.modules[name], "__file__", None)
        return path if isinstance(path, str) else None
    top, *parts = name.split(".")
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return None
    folders = list(spec.submodule_search_locations or ()) if spec else []
    for part in parts:
        spec = PathFinder.find_spec(part, folders)
        within = (os.path.join(folder, part) for folder in folders)
        folders = [folder for folder in within if os.path.isdir(folder)]
    return spec.origin if spec and spec.has_location else None
