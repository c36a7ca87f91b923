"""Small or large inputs that are past a limit: for each, its reader and a way to make it."""

import io
import json

import zstandard

from rltrack.metrics.events import read_events
from rltrack.records.documents import parse_document
from rltrack.records.models.envelope import validate_record
from rltrack.store.intake import decode_segment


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
}
