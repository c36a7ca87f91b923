import json
import random
import struct
from array import array

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from rltrack.metrics.header import Origin, parse_header
from rltrack.metrics.points import Points, SeriesKey, as_column, checked_key
from rltrack.metrics.segment import build_segments, check_series, parse_series, split_segment

ORIGIN = Origin("run-" + "a" * 64, 1, "writer", 0, "nonce")
integers = st.one_of(
    st.integers(-9, 9), st.integers(-(2**70), 2**70), st.sampled_from([2**63, 2**53 + 1])
)
decimals = st.integers(-(10**6), 10**6).map(lambda n: n / 100)
whole_or_not = decimals.map(lambda x: int(x) if x.is_integer() else x)
numbers = [
    st.floats(),
    st.floats(width=32),
    integers,
    decimals,
    whole_or_not,
    st.floats() | integers,
]
columns = st.one_of(
    *(st.lists(each, min_size=size, max_size=40) for each in numbers for size in (1, 20))
)
names = st.text(min_size=1).filter(str.strip)
keys = st.builds(checked_key, names, st.dictionaries(st.text(), st.text(), max_size=2), names)


def bits(values):
    return [struct.pack("d", value) if type(value) is float else value for value in values]


def read(segments):
    found = {}
    for data in segments:
        header, *lines = split_segment(data)
        for (key, summary), line in zip(parse_header(header).series.items(), lines, strict=True):
            found.setdefault(key, []).append(parse_series(line, summary.points))
    return found


@given(st.dictionaries(keys, columns, min_size=1, max_size=3), st.data())
def test_segments_round_trip_bit_for_bit(series, data):
    written = {}
    for key, values in series.items():
        size = {"min_size": len(values), "max_size": len(values)}
        steps = sorted(data.draw(st.lists(st.integers(0, 2**63 - 1), **size)))
        times = data.draw(st.none() | st.lists(st.none() | st.integers(0, 2**50), **size))
        written[key] = Points(as_column(steps), as_column(values), times and as_column(times))

    found = read(build_segments(ORIGIN, written.items()))

    assert found.keys() == written.keys()
    for key, (points,) in found.items():
        assert bits(points.values) == bits(written[key].values)
        assert list(points.steps) == list(written[key].steps)
        assert list(points.times or ()) == list(written[key].times or ())


def long_column(kind):
    rng = random.Random(0)
    noise = [rng.gauss(0, 1) for _ in range(2000)]
    return {
        "f64": noise,
        "f32": array("f", noise).tolist(),
        "i64": [rng.getrandbits(62) for _ in noise],
        "scaled": [step / 100 for step in range(2000)],
    }[kind]


@pytest.mark.parametrize("kind", ["f64", "f32", "i64", "scaled"])
@pytest.mark.parametrize("outlier", [None, -0.0, float("nan"), 1e300, 0.1234567890123, 2**70])
def test_a_form_chosen_on_a_sample_never_alters_the_rest(kind, outlier):
    values = long_column(kind) + ([] if outlier is None else [outlier])
    points = Points(as_column(range(len(values))), as_column(values))

    (segment,) = build_segments(ORIGIN, [(SeriesKey("m"), points)])

    assert bits(read([segment])[SeriesKey("m")][0].values) == bits(values)
    if outlier is None:
        assert kind in json.loads(zstandard.decompress(segment).splitlines()[1])["values"]


def test_long_series_do_not_share_a_segment():
    points = Points(as_column(range(20_000)), as_column([0.5] * 20_000))
    segments = list(build_segments(ORIGIN, [(SeriesKey(name), points) for name in "abc"]))
    assert [list(read([each])) for each in segments] == [[SeriesKey(name)] for name in "abc"]


def test_damaged_frames_are_refused():
    points = Points(as_column([0, 1]), as_column([1.0, 2.0]))
    (segment,) = build_segments(ORIGIN, [(SeriesKey("m"), points)])
    bomb = zstandard.compress(bytes(129 << 20))
    for damaged in (segment[:-3], segment + b"more", bomb):
        with pytest.raises(ValueError):
            split_segment(damaged)
    with pytest.raises(ValueError, match="instead of 3"):
        parse_series(b'{"steps":[0,1,2],"values":[1,2]}', 3)


@pytest.mark.parametrize(
    ("second", "count"),
    [
        (b'{"steps":[0,1.0],"values":[1,2]}', 2),
        (b'{"steps":[0,null],"values":[1,2]}', 2),
        (b'{"steps":[0,1],"values":[1,2,3]}', 3),
        (b'{"steps":[0,1],"values":[1,2],"times":[0,true]}', 2),
    ],
)
def test_a_sound_series_does_not_vouch_for_one_that_resembles_it(second, count):
    first = b'{"steps":[0,1],"values":[1,2],"times":[0,null]}'
    check_series([first, first], [2, 2])

    with pytest.raises(ValueError, match="bad series"):
        check_series([first, second], [2, count])


def test_equal_times_of_another_type_are_kept_as_given():
    steps = as_column([0, 1, 2])
    given = {"a": [1, 2, 3], "b": [1.0, 2.0, 3.0], "c": [1, 2, 3], "d": [1, 2, 4]}
    batches = [(SeriesKey(name), Points(steps, steps, as_column(t))) for name, t in given.items()]
    stored = read(build_segments(ORIGIN, batches))

    assert repr({key.metric: list(parts[0].times) for key, parts in stored.items()}) == repr(given)


@pytest.mark.parametrize("bounds", [("-Infinity", 2.0), (1.0, "NaN"), (1.0, float("inf"))])
def test_a_header_whose_bounds_are_not_finite_is_refused(bounds):
    def header(*bounds):
        series = [{"metric": "return", "summary": [2, 0, 1, 1.0, 2.0, *bounds]}]
        origin = {"run": f"run-{0:064}", "attempt": 1, "writer": "w", "sequence": 0, "nonce": ""}
        return json.dumps({"format": 1, **origin, "series": series}).encode()

    assert parse_header(header(1.0, 2.0)).series
    with pytest.raises(ValueError, match="not finite"):
        parse_header(header(*bounds))
