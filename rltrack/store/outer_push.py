"""What git does not tell a `pre-push` hook: whether the push is only a rehearsal."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterator

_TAKE_A_VALUE = ("--push-option", "--repo", "--receive-pack", "--exec", "--recurse-submodules")


def is_dry_run() -> bool:
    """Git runs even an alias as a `git push` process, which is among our ancestors."""
    for command in _ancestors():
        program = os.path.basename(command[0])
        if program == "git-push":
            return asks_for_dry_run(command[1:])
        if program == "git" and "push" in command:
            return asks_for_dry_run(command[command.index("push") + 1 :])
    return False


def asks_for_dry_run(arguments: list[str]) -> bool:
    """As git reads them: the last one wins, letters cluster and long options may be cut short."""
    is_dry, words = False, iter(arguments)
    for word in words:
        if word == "--":
            break
        if word in _TAKE_A_VALUE:
            next(words, None)
        elif word.startswith("--dr"):
            is_dry = True
        elif word.startswith("--no-dr"):
            is_dry = False
        elif word.startswith("-") and not word.startswith("--"):
            letters, push_option, value = word.partition("o")
            is_dry = is_dry or "n" in letters
            if push_option and not value:
                next(words, None)
    return is_dry


def _ancestors() -> Iterator[list[str]]:
    pid = os.getppid()
    while pid:
        pid, command = _process(pid)
        yield command or [""]


def _process(pid: int) -> tuple[int, list[str]]:
    """Its parent and its command line. Slim Linux images lack `ps`, and macOS lacks /proc."""
    if not os.path.isdir("/proc/self"):
        asked = ["ps", "-ww", "-o", "ppid=", "-o", "args=", "-p", str(pid)]
        parent, *command = os.fsdecode(subprocess.check_output(asked)).split()
        return int(parent), command
    with open(f"/proc/{pid}/stat", "rb") as stat, open(f"/proc/{pid}/cmdline", "rb") as line:
        return int(stat.read().rpartition(b")")[2].split()[1]), os.fsdecode(line.read()).split("\0")
