"""Put forged but valid records in a store, and print each distinct way in which an answer fails.

Usage: forgeries.py [COUNT [SEED]]
"""

import logging
import os
import random
import sys
import tempfile
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from faults.forgeries import failures_with, forge, records_by_kind, rich_store

count, seed = map(int, [*sys.argv[1:], *["2000", "0"][len(sys.argv) - 1 :]])
logging.disable()
os.environ["RLTRACK_DEBUG"] = "1"
with tempfile.TemporaryDirectory() as folder:
    project, rng, seen = rich_store(Path(folder)), random.Random(seed), set()
    by_kind = records_by_kind(project)
    for _ in range(count):
        while (data := forge(rng, by_kind)) is None:
            pass
        for question, error in failures_with(project, data):
            frames = traceback.extract_tb(error.__traceback__)[-3:]
            where = " > ".join(f"{Path(f.filename).name}:{f.lineno}" for f in frames)
            if where not in seen:
                seen.add(where)
                print(f"{question}: {error!r:.140} in {where}\n  {data!r}", flush=True)
    print(f"{count} forgeries of {len(by_kind)} kinds, {len(seen)} distinct failures")
sys.exit(bool(seen))
