"""Temporary folders that go even if this process is killed."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator

from rltrack.execution.child import GRACE_SECONDS
from rltrack.records.refusals import Refusal
from rltrack.system import is_disk_fault

# The second removal is for what a command wrote there while it was being stopped.
_JANITOR = """read -r farewell && exit
remove() { chmod -R u+rwX -- "$1"; rm -rf -- "$1"; }
remove "$1"; sleep "$2"; remove "$1"
"""


@contextlib.contextmanager
def scratch_folder(prefix: str) -> Iterator[str]:
    """Such a folder may hold a whole checkout with its data, which must not pile up."""
    try:
        with _tended_folder(prefix) as folder:
            yield folder
    except OSError as error:
        if not is_disk_fault(error):
            raise
        hint = "Check the free space there. TMPDIR chooses where temporary files go."
        raise Refusal("disk_full", f"cannot write: {error}", hint) from None


@contextlib.contextmanager
def _tended_folder(prefix: str) -> Iterator[str]:
    made = tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True)
    folder, quiet = os.path.realpath(made.name), subprocess.DEVNULL
    arguments = ["/bin/sh", "-c", _JANITOR, "rltrack-janitor", folder, f"{GRACE_SECONDS + 1:.0f}"]
    with subprocess.Popen(
        arguments, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as janitor:
        try:
            with made:
                yield folder
        finally:
            janitor.communicate(b"\n")
