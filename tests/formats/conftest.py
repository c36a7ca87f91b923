import pytest

from rltrack.formats.logs import read_logs
from rltrack.records.refusals import BadInput


@pytest.fixture
def write(tmp_path):
    """Write text or bytes under the test's folder, and return the path."""

    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def points():
    """An attempt's points, as `{metric: [(step, value), ...]}`."""

    def points_of(run, attempt=0):
        return {
            series.metric: list(zip(series.steps, series.values, strict=True))
            for series in run.attempts[attempt].series
        }

    return points_of


@pytest.fixture
def refusal():
    def refusal_of(path, **options):
        with pytest.raises(BadInput) as refused:
            read_logs(path, **options)
        return refused.value

    return refusal_of


@pytest.fixture
def events():
    """The bytes of an event file, from `(step, tag, value)`; a dict gives the value's fields."""
    from rltrack.formats.event_messages import Event
    from rltrack.formats.event_records import framed

    def record(step, tag, value):
        fields = value if isinstance(value, dict) else {"simple_value": value}
        summary = {"value": [{"tag": tag.encode(), **fields}]}
        return framed(Event(step=step, wall_time=1.7e9, summary=summary).SerializeToString())

    return lambda *scalars: b"".join(record(*scalar) for scalar in scalars)
