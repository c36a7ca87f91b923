import re
from pathlib import Path

import rltrack

POSIX_ONLY = re.compile(
    r"import (fcntl|grp|pty|pwd|resource|termios|tty)\b|/proc/|\bos\.(fork|register_at_fork|killpg"
    r"|setsid|[gs]etpgid|uname|gete?uid|mkfifo|pread|pwrite|sysconf|statvfs|sched_\w+|wait\w*)\b"
)


def test_posix_only_functions_are_called_in_one_module():
    package = Path(rltrack.__file__).parent
    users = [path for path in package.rglob("*.py") if POSIX_ONLY.search(path.read_text())]
    assert users == [package / "system.py"]
