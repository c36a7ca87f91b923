"""What it costs to find one's place in a long study: python tests/benchmarks/studies.py [N]"""

import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from study_lab import Lab


def main(candidates):
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab.start(Path(folder, "lab"), budget__patience=10**6)
        lab.evidence("baseline")
        for number in range(candidates):
            lab.decided(f"c{number}", (0.1, 0.2, 0.3))
        for call in (lab.tracker.study_next, lab.tracker.study_status, lab.tracker.report_study):
            began = time.process_time()
            call()
            spent = (time.process_time() - began) * 1000
            print(f"{call.__name__}, {candidates} candidates: {spent:.0f} ms of CPU")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
