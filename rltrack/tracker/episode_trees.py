"""What an episode judges: a git tree, a patch, or both."""

from __future__ import annotations

import hashlib
import io
import os
import re
import sys
import tempfile
from collections.abc import Collection
from typing import NamedTuple

from rltrack.records.documents import MAX_DOCUMENT_BYTES
from rltrack.records.refusals import BadInput, Refusal
from rltrack.rules.credentials import credential_detected, line_of_credential
from rltrack.store.git import NO_HOOKS, Repository, complaint
from rltrack.tracker.digests import pin_digest
from rltrack.tracker.files import read_document_bytes
from rltrack.tracker.references import Reference
from rltrack.tracker.workspace import Workspace

_TAKE_IT_OUT = "Take it out, and rotate it. If it is no secret, give --allow-secrets."
_ADDED_LINE = re.compile(r"^\+(.*)", re.MULTILINE)


class Change(NamedTuple):
    """Its fields are an episode's."""

    candidate_tree: str | None
    candidate_commit: str | None
    base_commit: str | None
    patch_hash: str | None


def read_patch(workspace: Workspace, path: Reference, *, allow_secrets: bool) -> bytes:
    if path == "-":
        patch = sys.stdin.buffer.read(MAX_DOCUMENT_BYTES + 1)
    else:
        patch = read_document_bytes(workspace.locate(path))
    if len(patch) > MAX_DOCUMENT_BYTES:
        raise BadInput(
            "input_too_large",
            f"the patch is larger than {MAX_DOCUMENT_BYTES >> 20} MiB",
            "Commit it, and give --tree.",
        )
    if not patch.strip():
        raise BadInput("empty_patch", "the patch is empty", "Write it with `git diff --binary`.")
    text = "" if allow_secrets else patch.decode(errors="replace")
    if line := line_of_credential(text, is_program=True):
        raise credential_detected(f"line {line} of the patch", _TAKE_IT_OUT)
    return patch


def patch_hash(patch: bytes) -> str:
    return hashlib.sha256(patch).hexdigest()


def find_object(repository: Repository, name: str | None, kind: str) -> str | None:
    """The commit or tree that a name leads to, if this clone has it."""
    if not name or "\0" in name:
        return None
    asked = ("rev-parse", "--verify", "--quiet", "--end-of-options")
    # In two steps, as `:/text` and `HEAD:folder` would take a suffix for part of the name.
    found = repository.git(*asked, name, check=False).stdout.decode().strip()
    if not re.fullmatch("[0-9a-f]+", found):
        return None
    return (
        repository.git(*asked, f"{found}^{{{kind}}}", check=False).stdout.decode().strip() or None
    )


def require_object(repository: Repository, name: str, kind: str) -> str:
    if found := find_object(repository, name, kind):
        return found
    raise Refusal(
        "candidate_tree_unresolved",
        f"{name!r:.80} names no {kind} in this clone",
        "Check the name, or fetch the branch or pull request that holds it.",
        {"reference": name},
    )


def find_change(
    repository: Repository,
    tree: str | None,
    patch: bytes | None,
    *,
    base: str | None,
    allow_secrets: bool,
) -> Change:
    """Without a base, a commit is set against its first parent, and a patch against HEAD."""
    if tree is None and patch is None:
        raise BadInput(
            "missing_candidate",
            "there is no candidate to judge",
            "Give --tree REF or --patch FILE.",
        )
    base_commit = None if base is None else require_object(repository, base, "commit")
    digest = None if patch is None else patch_hash(patch)
    if tree is None:
        return Change(None, None, base_commit or find_object(repository, "HEAD", "commit"), digest)
    commit = find_object(repository, tree, "commit")
    tree_id = require_object(repository, commit or tree, "tree")
    base_commit = base_commit or find_object(repository, commit and f"{commit}^", "commit")
    if not allow_secrets and (before := base_commit or (None if commit else "HEAD")):
        _require_no_new_credential(repository, find_object(repository, before, "tree"), tree_id)
    return Change(tree_id, commit, base_commit, digest)


def _require_no_new_credential(repository: Repository, before: str | None, tree: str) -> None:
    """Only added lines count: a change that removes a secret is welcome."""
    if before is None:
        return
    options = ("-r", "-p", "-U0", "--find-renames", "--no-prefix")
    diff = repository.git("diff-tree", *options, before, tree).stdout.decode(errors="replace")
    for part in f"\n{diff}".split("\ndiff --git ")[1:]:
        header, _, hunks = part.partition("\n@@")
        if line_of_credential("\n".join(_ADDED_LINE.findall(hunks)), is_program=True):
            path = header.rpartition("\n+++ ")[2].strip()
            raise credential_detected(f"the candidate's change to {path}", _TAKE_IT_OUT)


def patched_tree(repository: Repository, base: str | None, patch: bytes) -> str:
    """Through an index of its own, so that the user's is left alone."""
    start = require_object(repository, base or "HEAD", "commit")
    with tempfile.TemporaryDirectory() as scratch:
        env = {"GIT_INDEX_FILE": os.path.join(scratch, "index")}
        # These settings would write beside the index, or make the tree differ between clones.
        plain = (*NO_HOOKS, "-c", "core.splitIndex=false", "-c", "apply.ignoreWhitespace=no")
        repository.git(*plain, "read-tree", start, env=env)
        asked = ("apply", "--cached", "--whitespace=nowarn")
        whole = patch.removesuffix(b"\n") + b"\n"  # Text that was pasted often lacks its last.
        applied = repository.git(*plain, *asked, stdin=whole, env=env, check=False)
        if applied.returncode:
            raise Refusal(
                "patch_does_not_apply",
                f"the patch does not apply to {start[:12]} ({complaint(applied.stderr):.200})",
                "Name the commit that it was made against with --base. If an editor or a shell has"
                " changed its line ends or encoding, write it with `git diff --binary --output=F`.",
            )
        return repository.git(*plain, "write-tree", env=env).stdout.decode().strip()


def digests_in(workspace: Workspace, tree: str, paths: Collection[str]) -> dict[str, str]:
    """As a spec would pin them, for those of the files that the tree holds."""
    found = {}
    for entry in os.fsdecode(workspace.repository.git("ls-tree", "-rz", tree).stdout).split("\0"):
        about, _, path = entry.partition("\t")
        if path in paths and (data := workspace.store.objects.blob(about.split()[2])) is not None:
            found[path] = pin_digest(io.BytesIO(data))
    return found


def same_change(
    repository: Repository, recorded: Change, tree: str | None, patch: bytes | None
) -> Change:
    """The change that an episode judged, with its tree; what is given must be that very one."""
    wanted = recorded.candidate_tree
    if patch is not None and (digest := patch_hash(patch)) != recorded.patch_hash:
        raise _mismatch("patch", recorded.patch_hash, digest)
    if tree is None and (patch is None or find_object(repository, wanted, "tree")):
        if not find_object(repository, wanted, "tree"):
            cause = f"tree {wanted[:12]} no longer resolves" if wanted else "patch is not stored"
            raise Refusal(
                "candidate_tree_unresolved",
                f"the episode's {cause}",
                "Give the same patch with --patch."
                if recorded.patch_hash
                else "Fetch the branch or pull request that held it.",
                recorded._asdict(),
            )
        return recorded
    if patch is not None and (tree is None or wanted is None):
        found = patched_tree(repository, recorded.base_commit, patch)
        wanted = wanted or found
    if tree is not None:
        found = require_object(repository, tree, "tree")
    if wanted is None:
        raise Refusal(
            "candidate_tree_unrecorded",
            "the episode recorded a patch, and no tree to compare this one with",
            "Give the same patch with --patch.",
        )
    if found != wanted:
        raise _mismatch("tree", wanted, found)
    return recorded._replace(candidate_tree=found)


def _mismatch(what: str, recorded: str | None, given: str) -> Refusal:
    judged = f"the {what} {recorded[:12]}" if recorded else f"no {what}"
    return Refusal(
        f"candidate_{what}_mismatch",
        f"the episode judged {judged}, and this one is {given[:12]}",
        "Give the very same one, or judge this one with `rltrack episode run`.",
        {"recorded": recorded, "given": given},
    )
