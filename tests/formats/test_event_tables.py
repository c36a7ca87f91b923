"""The bulk reader may decline a file, but must never read it otherwise than the general ones."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rltrack.formats.event_tables import read_event_table
from rltrack.formats.logs import read_logs
from rltrack.formats.source import Source
from rltrack.records.refusals import BadInput

EXPORTED = (
    "run,attempt,from_step,metric,axis,tags,step,value,wall_clock_ms\r\n"
    'r,1,,loss,step,"{""w"": ""1""}",0,0.5,17\r\n'
    'r,1,,loss,step,"{""w"": ""1""}",1,NaN,\r\n'
    "r,2,1,'=x,epochs,,1,9223372036854775808,19\r\n"
    "s,1,,loss,step,,3,-0.0,20\r\n"
)
EVENTS = [
    {"step": 0, "metric": "a", "value": 1},
    {"step": 0, "metric": "b", "tags": {"w": "1"}, "value": "-Infinity"},
    {"metric": "a", "step": 5, "value": 2.5, "wall_clock_ms": 7},
    {"step": 2, "metric": "a", "value": 3},
]
SAMPLES = {
    "export.csv": EXPORTED,
    "long.csv": "step,metric,value\n0,a,1\n0,b,2\n4,a,3\n2,a,4\n5, a ,6\n",
    "events.jsonl": "".join(f"{json.dumps(event)}\n" for event in EVENTS),
}
DAMAGE = ["", ",", '"', "\n", "\0" * 4, "\r", " ", "# ", "-", ".", "7", "null", "true", "9" * 400]


def outcome(path, **options):
    try:
        return repr([replace(run, files=()) for run in read_logs(path, **options)])
    except BadInput as refusal:
        return refusal.code


@pytest.mark.parametrize("name", SAMPLES)
def test_a_clean_table_of_events_is_read_in_bulk(write, name):
    path = write(name, SAMPLES[name])

    assert read_event_table(Source(path), path.suffix[1:]).folded
    assert outcome(path) == outcome(path, step_column="step")  # An option takes the general path.


@settings(max_examples=300)
@given(st.sampled_from(list(SAMPLES)), st.integers(0, 4), st.sampled_from(DAMAGE), st.data())
def test_both_readers_agree_on_a_damaged_table(write, name, length, damage, data):
    text = SAMPLES[name]
    start = data.draw(st.integers(0, len(text)))
    path = write(name, text[:start] + damage + text[start + length :])

    if read_event_table(Source(path), path.suffix[1:]):
        assert outcome(path) == outcome(path, step_column="step")
