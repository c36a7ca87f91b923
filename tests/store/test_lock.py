import subprocess
import sys
import time

import pytest

from rltrack.store.lock import locked

SLOW_WRITER = """
import sys, time
from rltrack.store.lock import locked
while True:
    with locked(sys.argv[1]):
        print(flush=True)
        time.sleep(0.3)
"""


@pytest.mark.heavy
def test_a_slow_writer_that_never_pauses_lets_others_in(tmp_path, monkeypatch):
    monkeypatch.setenv("RLTRACK_LOCK_SECONDS", "3")
    path, waited = str(tmp_path / "lock"), []
    command = [sys.executable, "-c", SLOW_WRITER, path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            for _ in range(6):
                with locked(path) as taken:
                    waited.append(taken.was_busy)
                time.sleep(0.1)
        finally:
            writer.kill()
    assert any(waited)
