"""Fuzz our parsers with atheris (`pip install atheris`), and print each distinct fault.

Usage: fuzz.py SECONDS_EACH [PARSER ...]
"""

import contextlib
import io
import logging
import re
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1]))

with atheris.instrument_imports(include=["rltrack"]), contextlib.redirect_stderr(io.StringIO()):
    from faults.parsers import PARSERS

TOKENS = (
    *("null", "true", "NaN", "-1", "1e999", "9223372036854775807", "18446744073709551616", "[]"),
    *("{}", "\\x22\\x22", "\\\\ud800", "\\\\u0000", "\\xef\\xbb\\xbf", "\\x0d\\x0a", "9" * 60),
)


def fuzz(name, seconds, folder):
    (parse, seeds), seen = PARSERS[name], set()
    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(seeds(folder)):
        (corpus / str(number)).write_bytes(seed)
    (folder / "tokens").write_text("".join(f'"{token}"\n' for token in TOKENS))

    def attempt(data):
        try:
            parse(data, folder)
        except Exception as error:  # noqa: BLE001  It is the finding, and the search goes on.
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (place := f"{type(error).__name__} at {frame.name}:{frame.lineno}") not in seen:
                seen.add(place)
                print(f"{name}: {place}: {error!s:.100}\n  {data!r}", flush=True)

    logging.disable()
    options = (f"-max_total_time={seconds}", f"-dict={folder}/tokens", "-timeout=10", "-seed=1")
    atheris.Setup([sys.argv[0], str(corpus), *options, f"-artifact_prefix={folder}/"], attempt)
    atheris.Fuzz()


if sys.argv[1] == "--one":  # libFuzzer ends the process.
    fuzz(sys.argv[2], sys.argv[3], Path(sys.argv[4]))
failed = False
for parser in sys.argv[2:] or PARSERS:
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, __file__, "--one", parser, sys.argv[1], scratch]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    ending = re.findall(r"Done \d+ runs", done.stderr) or [done.stderr[-1500:]]
    print(f"{done.stdout}{parser}: {ending[0]}", flush=True)
    failed |= bool(done.stdout or done.returncode)
sys.exit(failed)
