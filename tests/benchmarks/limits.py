"""How long, and in how much memory, each kind of oversized input is refused."""

import io
import json
import os
import resource
import sys
import time

import zstandard

from rltrack.metrics.events import read_events
from rltrack.records.documents import parse_document
from rltrack.records.models.envelope import validate_record
from rltrack.records.refusals import Refusal
from rltrack.store.intake import decode_segment
from rltrack.tracker.where import parse_where

MEMORY_CAP = 1 << 30


def aliases(first, form, levels=30):
    lines = (f"a{n}: &a{n} {form.format(f'*a{n - 1}')}" for n in range(1, levels))
    return "\n".join([f"a0: &a0 {first}", *lines])


def segment(series, points, line):
    listed = [{"metric": f"m{n}", "summary": [points, 0, 0, 0, 0, 0, 0]} for n in range(series)]
    origin = {"run": f"run-{0:064}", "attempt": 1, "writer": "", "sequence": 0, "nonce": ""}
    header = json.dumps({"format": 1, **origin, "series": listed})
    return zstandard.compress("\n".join([header, *[line] * series]).encode())


def document(name):
    return lambda text: parse_document(text.encode(), name)


STRIDES = '{"steps":{"start":0,"stride":1},"values":{"start":0,"stride":1}}'
YAML, JSON, TOML = map(document, ("a.yaml", "a.json", "a.toml"))
CASES = {
    "YAML aliases": (YAML, lambda: aliases("[x]", "[{0}, {0}, {0}]")),
    "YAML merges": (YAML, lambda: aliases("{k: v}", "{{<<: [{0}, {0}, {0}]}}")),
    "YAML aliases of text": (YAML, lambda: aliases("x" * 10_000, "[{0}, {0}, {0}]", 12)),
    "YAML aliases under tags": (YAML, lambda: aliases("[x]", "!t [{0}, {0}, {0}]")),
    "YAML that holds itself": (YAML, lambda: "a: &a [*a, *a]"),
    "YAML nesting": (YAML, lambda: "a: " + "[" * 1_000_000),
    "YAML size": (YAML, lambda: "a: [" + "1," * 8_000_000 + "1]"),
    "JSON nesting": (JSON, lambda: "[" * 1_000_000),
    "JSON values": (JSON, lambda: '{"a":[' + "{}," * 5_000_000 + "1]}"),
    "TOML nesting": (TOML, lambda: "a." * 100_000 + "a = 1"),
    "TOML values": (TOML, lambda: "a = [" + "1," * 8_000_000 + "1]"),
    "record values": (validate_record, lambda: b'{"body":{"a":[' + b"{}," * 10_000_000 + b"1]}}"),
    "segment points": (decode_segment, lambda: segment(1024, 1 << 17, STRIDES)),
    "segment line": (decode_segment, lambda: segment(1, 1, "[" + "[]," * 40_000_000 + "1]")),
    "segment header": (decode_segment, lambda: zstandard.compress(b"[" + b"[]," * 40_000_000)),
    "metric line": (lambda data: list(read_events(io.BytesIO(data), "")), lambda: b"[" * 10**8),
    "--where": (parse_where, lambda: " " * 9999),
}


def measure(read, given):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (5, 5))
    began = time.process_time()
    try:
        read(given)
    except (Refusal, ValueError) as refusal:
        return time.process_time() - began, getattr(refusal, "message", refusal)
    return float("inf"), "accepted"


failed = False
for name, (read, make) in CASES.items():
    print(f"{name:24}", end="", flush=True)
    if (child := os.fork()) == 0:
        seconds, said = measure(read, make())
        print(f"{seconds:5.2f} s  {said!s:.70}", end="", flush=True)
        os._exit(seconds > 1)
    failed |= (status := os.waitpid(child, 0)[1]) != 0
    print("  FAILED" * bool(status))
sys.exit(failed)
