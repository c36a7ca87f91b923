"""How often each rule promotes an agent that is no better than its parent."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from simulation import false_promotions

PAIRS = 10_000

for seeds in (3, 5, 10):
    for rule in ("gain", "paired-t", "hoeffding", "sequential"):
        rate = false_promotions(rule, pairs=PAIRS, seeds=seeds) / PAIRS
        print(f"{seeds:2} seeds  {rule:10}  {rate:.2%}")
