"""A budget's one home, and publishing to a remote one before this clone counts anything."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping

from rltrack.records.refusals import BadInput
from rltrack.store.git import NO_HOOKS, Repository
from rltrack.store.store import Store
from rltrack.store.transport import push_store
from rltrack.system import machine_token

_SCRATCH_REF = "refs/rltrack/spend"
_URL = re.compile(r"[a-z][a-z0-9+.-]*://(?:[^/]*@)?([^/]*)(.*)", re.IGNORECASE | re.DOTALL)
_SCP = re.compile(r"(?:[^/:]*@)?([^/:]+):(.*)", re.DOTALL)


def directory_home(repository: Repository) -> dict[str, str]:
    """A copy has another path or another inode, even if it is put in the original's place."""
    folder = os.path.realpath(repository.common_dir)
    address = f"{machine_token()} {os.stat(folder).st_ino} {folder}"
    return _home("directory", address, folder.removesuffix("/.git"))


def remote_home(repository: Repository, remote: str) -> dict[str, str]:
    addresses = {
        normal_address(os.fsdecode(url), repository.root)
        for asked in (("get-url",), ("get-url", "--push", "--all"))
        for url in repository.git("remote", *asked, "--", remote, check=False).stdout.splitlines()
    }
    if not addresses:
        raise BadInput(
            "invalid_remote", f"there is no remote named {remote!r}", "See `git remote`."
        )
    if len(addresses) > 1:
        raise BadInput(
            "invalid_remote",
            f"{remote} fetches from one address and pushes to another, so it cannot hold a budget",
            "Keep the store on a remote with one address: `git config rltrack.remote NAME`.",
        )
    address = addresses.pop()
    return _home("remote", address, address)


def normal_address(url: str, root: str) -> str:
    """One spelling for a repository, whatever protocol, user or password reaches it."""
    if url.startswith("file://") or not (match := _URL.fullmatch(url) or _SCP.fullmatch(url)):
        path = os.path.join(root, os.path.expanduser(url.removeprefix("file://")))
        # Given `a`, git tries `a.git` too; but if both exist they are two repositories.
        found = path if os.path.exists(path) else f"{path.rstrip('/').removesuffix('.git')}.git"
        return os.path.realpath(found).removesuffix("/.git")
    host = re.sub(r":(22|80|443|9418)$", "", match[1].lower())
    return f"{host}/{match[2].partition('?')[0].strip('/').removesuffix('.git')}"


def _home(type_: str, address: str, shown: str) -> dict[str, str]:
    label = os.fsencode(os.path.basename(shown)).decode(errors="replace").strip()[:64].strip()
    digest = hashlib.sha256(os.fsencode(address)).hexdigest()
    return {"type": type_, "digest": digest, "label": label or type_}


def offer(store: Store, remote: str, tip: str, blobs: Mapping[str, bytes]) -> str | None:
    """Push `tip` plus the blobs, leaving the store as it is. None if the remote has moved on.

    Callers take turns, since they share one scratch ref.
    """
    try:
        with store.lock():
            _drop_scratch(store)  # What a killed process left may never have reached the remote.
            commit = store.writer.commit(_SCRATCH_REF, [tip], blobs)
        return commit if push_store(store.repository, remote, commit) else None
    finally:
        _drop_scratch(store)


def _drop_scratch(store: Store) -> None:
    if store.objects.resolve(_SCRATCH_REF):
        store.repository.git(*NO_HOOKS, "update-ref", "-d", _SCRATCH_REF, check=False)
