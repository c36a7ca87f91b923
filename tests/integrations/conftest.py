import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

GUIDE = Path(__file__).resolve().parents[2] / "docs" / "trainers.md"
QUIET = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Makes Ray use the loopback address.
    "CUDA_VISIBLE_DEVICES": "",
    "OMP_NUM_THREADS": "1",
}


@pytest.fixture
def example():
    """The first block in a language, under a heading of the guide."""

    def block(heading, language="python"):
        section = GUIDE.read_text().partition(f"\n## {heading}\n")[2]
        return re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1]

    return block


@pytest.fixture
def script(project, tmp_path):
    """Run code as the project's `train.py`, and return its stderr."""

    def run(*parts):
        project.write("train.py", "\n".join(parts))
        # Without this file, Ray asks the clouds' metadata services even with usage statistics off.
        (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
        variables = os.environ | QUIET | {"HOME": str(tmp_path), "HF_HOME": str(tmp_path / "hub")}
        done = subprocess.run(
            [sys.executable, "train.py"],
            cwd=project.root,
            env=variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
        assert "rltrack: could not" not in done.stderr, done.stderr
        return done.stderr

    return run
