"""Time `rltrack audit` on 5,000 files: python tests/benchmarks/audit.py [FILES]

The files are those of Gymnasium and Stable-Baselines3, copied until there are enough. Nearly all
are RL code, so few can be passed over unparsed.
"""

import importlib.util
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def main(count):
    packages = [importlib.util.find_spec(name) for name in ("gymnasium", "stable_baselines3")]
    sources = [file for each in packages for file in sorted(Path(each.origin).parent.rglob("*.py"))]
    with tempfile.TemporaryDirectory() as folder:
        size = 0
        for number, source in zip(range(count), itertools.cycle(sources)):
            (home := Path(folder, f"part{number // 100}", str(number))).mkdir(parents=True)
            size += os.path.getsize(shutil.copy(source, home))
        started, before = time.perf_counter(), os.times()
        command = [sys.executable, "-m", "rltrack", "audit", "--json"]
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True)
        seconds, after = time.perf_counter() - started, os.times()
    processor = sum(after[2:4]) - sum(before[2:4])
    findings = len(json.loads(done.stdout)["data"]["findings"])
    print(f"{count:,} files, {size / 1e6:.0f} MB, {findings:,} findings")
    print(f"{seconds:.2f} s, with {processor:.2f} s of processor time on {os.cpu_count()} cores")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5000)
