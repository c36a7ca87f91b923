"""Every fault at every write step of every kind of transaction, and kills at random moments.

It uses the git on PATH. Set TMPDIR to a tmpfs to spare the disk.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from faults.trials import FAULTS, preloading
from faults.workloads import WORKLOADS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--share", default="1", help="of the steps, from 0 to 1")
parser.add_argument("--moments", default="1000")
parser.add_argument("--faults", nargs="+", choices=FAULTS, default=FAULTS)
parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
asked = parser.parse_args()
with tempfile.TemporaryDirectory() as folder:
    plan = (folder, asked.share, asked.moments, " ".join(asked.faults), " ".join(asked.workloads))
    command = [sys.executable, "-m", "faults.trials", *plan]
    sys.exit(subprocess.run(command, env=preloading(Path(folder))).returncode)
