"""Finding a repository, and running git in it."""

from __future__ import annotations

import hashlib
import os
import re
import subprocess
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from rltrack.records.refusals import BadInput, Refusal
from rltrack.store.git_locks import taking_git_locks

# Inside a hook these point at whichever repository ran it.
_INHERITED = (
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
    # Editors set these for the git that they run, and they change what our patterns match.
    *(f"GIT_{style}_PATHSPECS" for style in ("GLOB", "ICASE", "LITERAL", "NOGLOB")),
)
_OLDEST_GIT = (2, 39)
_GET_GIT = "Install git 2.39 or later. Without root, `conda install -c conda-forge git` does."
NO_HOOKS = ("-c", "core.hooksPath=/dev/null")
_TAKE_LOCKS = {
    *("update-ref", "fast-import", "fetch", "push", "reflog"),
    *("--add", "--replace-all", "--unset-all"),  # Of `git config`.
}


class GitError(Refusal):
    """A git command failed."""


def complaint(stderr: bytes) -> str:
    """What git said, as one line for a message. A URL in it may hold a password."""
    from rltrack.records.scrub import scrub

    words = stderr.decode(errors="replace").split()
    return str(scrub(" ".join(word for word in words if word not in ("error:", "fatal:"))))[:500]


def git_failed(command: str, stderr: bytes) -> GitError:
    return GitError(
        "git_failed",
        f"git {command} failed: {complaint(stderr) or 'it gave no reason'}",
        "Check the repository's permissions and free space, then try again.",
    )


def spawn_git(
    folder: str, *arguments: str, env: Mapping[str, str] | None = None, **options: Any
) -> subprocess.Popen[bytes]:
    environment = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    # Else glibc hands zlib's buffers back after each object, which triples a large commit's time.
    environment.setdefault("MALLOC_TOP_PAD_", str(4 << 20))
    environment |= {"GIT_NO_REPLACE_OBJECTS": "1", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    try:
        return subprocess.Popen(
            ["git", "-C", folder, *arguments], env={**environment, **(env or {})}, **pipes | options
        )
    except FileNotFoundError:
        raise BadInput("git_missing", "git is not on PATH", _GET_GIT) from None


def run_git(
    folder: str,
    *arguments: str,
    stdin: bytes = b"",
    check: bool = True,
    env: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[bytes]:
    with spawn_git(folder, *arguments, env=env) as process:
        stdout, stderr = process.communicate(stdin)
    done = subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)
    return _checked(done) if check else done


def _checked(done: subprocess.CompletedProcess[bytes]) -> subprocess.CompletedProcess[bytes]:
    if done.returncode:
        require_recent_git()
        command = next(word for word in done.args if word[0] != "-" and "=" not in word)
        raise git_failed(command, done.stderr)
    return done


def require_recent_git() -> None:
    """Asking costs a process, so only `init` does, and whatever an old git makes fail."""
    said = run_git(os.sep, "version", check=False).stdout.decode(errors="replace").strip()
    if () < tuple(map(int, re.findall(r"\d+", said)[:2])) < _OLDEST_GIT:
        raise BadInput("git_missing", f"{said} is too old for rltrack", _GET_GIT)


def absolute(path: str | os.PathLike[str]) -> str:
    try:
        return os.path.abspath(path)
    except FileNotFoundError:
        raise BadInput(
            "not_a_repository",
            "the working directory has been deleted, as a change of branch can do",
            "Change to your project's folder again.",
        ) from None


class Repository:
    """One checkout. Its worktrees share `common_dir`, and so the store."""

    def __init__(self, start: str | os.PathLike[str]) -> None:
        folder = absolute(start)
        asked = ("--show-toplevel", "--git-dir", "--git-common-dir", "--show-object-format")
        found = run_git(folder, "rev-parse", "--path-format=absolute", *asked, check=False)
        if found.returncode:
            said = complaint(found.stderr)
            cause = "" if "not a git repository (or any" in said else f" ({said})"
            raise BadInput(
                "not_a_repository",
                f"{folder} is not in a git checkout{cause}",
                "Change to your project's folder, or run `git init` and then `rltrack init`.",
            )
        if found.stdout.startswith(b"--"):  # It prints an option that it does not know.
            require_recent_git()
        lines = os.fsdecode(found.stdout).split("\n")
        if len(lines) != len(asked) + 1:
            raise BadInput(
                "not_a_repository",
                f"the path of {folder!r}, or of its git directory, holds a line break",
                "Rename that folder.",
            )
        self.root, self.git_dir, self.common_dir, self.hash_name = lines[:4]
        self.home = os.path.join(self.common_dir, "rltrack")  # All that is local to this clone.

    def git(
        self,
        *arguments: str,
        stdin: bytes = b"",
        check: bool = True,
        env: Mapping[str, str] | None = None,
    ) -> subprocess.CompletedProcess[bytes]:
        if _TAKE_LOCKS.isdisjoint(arguments):
            return run_git(self.root, *arguments, stdin=stdin, check=check, env=env)
        with taking_git_locks(self.common_dir) as mark:
            done = run_git(self.root, *arguments, stdin=stdin, check=False, env=env)
            mark.ended_well = done.returncode == 0
        return _checked(done) if check else done

    def blob_id(self, data: bytes) -> str:
        digest = hashlib.new(self.hash_name, b"blob %d\0" % len(data))
        digest.update(data)
        return digest.hexdigest()

    @cached_property
    def config(self) -> dict[str, str]:
        """Git's settings as they were when first asked for, keyed as `git config` lists them."""
        listed = self.git("config", "--list", "-z").stdout.decode(errors="replace")
        return {k: v for k, _, v in (entry.partition("\n") for entry in listed.split("\0"))}

    def forget_config(self) -> None:
        vars(self).pop("config", None)

    @cached_property
    def author(self) -> str:
        """Never git's own guess, which would publish the host's name."""
        name = os.environ.get("GIT_AUTHOR_NAME") or self.config.get("user.name") or "unknown"
        email = os.environ.get("GIT_AUTHOR_EMAIL") or self.config.get("user.email") or ""
        name, email = (
            "".join(c for c in text if c.isprintable() and c not in "<>").strip()
            for text in (name, email)
        )
        return f"{name or 'unknown'} <{email}>"


def contains(repository: Repository, tip: str, commit: str) -> bool:
    asked = ("merge-base", "--is-ancestor", commit, tip)
    return tip == commit or repository.git(*asked, check=False).returncode == 0
