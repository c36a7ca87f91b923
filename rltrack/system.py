"""Every POSIX-only call, in one place."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import hashlib
import os
import subprocess
from collections.abc import Callable

_LOCAL_FILESYSTEMS = {"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    """Take a lock that the kernel drops when its holder dies, without waiting."""
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def unlock(descriptor: int) -> None:
    fcntl.flock(descriptor, fcntl.LOCK_UN)


def before_fork(action: Callable[[], None]) -> None:
    os.register_at_fork(before=action)


def in_forked_child(action: Callable[[], None]) -> None:
    os.register_at_fork(after_in_child=action)


def signal_group(leader: int, number: int) -> bool:
    """Say whether the process group still has a member. Signal 0 only asks."""
    try:
        os.killpg(leader, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def describe_process(pid: int) -> tuple[int, list[str]]:
    """Its parent and its command line. Slim Linux images lack `ps`, and macOS lacks /proc."""
    if not os.path.isdir("/proc/self"):
        asked = ["ps", "-ww", "-o", "ppid=", "-o", "args=", "-p", str(pid)]
        parent, *command = os.fsdecode(subprocess.check_output(asked)).split()
        return int(parent), command
    with open(f"/proc/{pid}/stat", "rb") as stat, open(f"/proc/{pid}/cmdline", "rb") as line:
        return int(stat.read().rpartition(b")")[2].split()[1]), os.fsdecode(line.read()).split("\0")


def processor() -> str:
    system = os.uname()
    return f"{system.sysname} {system.machine}"


def is_disk_fault(error: OSError) -> bool:
    """Full, over its quota or read-only."""
    return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


def sync_folder(path: str) -> None:
    """Make a rename inside `path` survive a power cut; given a file, its bytes."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace_file(path: str, data: bytes, *, durable: bool = True) -> None:
    """Write a whole file or none of it. Unless `durable`, a power cut may leave it empty."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    draft = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(draft, "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise


def host_name() -> str:
    return os.uname().nodename


def machine_token() -> str:
    """Tells this host from others without naming it."""
    return hashlib.sha256(host_name().encode()).hexdigest()[:12]


def is_on_local_disk(path: str) -> bool:
    """False on a network file system, and wherever we cannot tell."""
    try:
        with open("/proc/self/mounts", encoding="utf-8", errors="replace") as file:
            mounts = [line.split() for line in file]
    except OSError:
        return False
    inside = os.path.realpath(path) + "/"
    types = {m[1].replace("\\040", " ").rstrip("/") + "/": m[2] for m in mounts}
    nearest = max((point for point in types if inside.startswith(point)), key=len, default="")
    return types.get(nearest) in _LOCAL_FILESYSTEMS
