import struct
import subprocess
import sys

import pytest

from rltrack.formats.event_messages import Hyperparameters
from rltrack.formats.logs import read_logs

NAME = "events.out.tfevents.1.host"


def plugin(name, content=b""):
    return {"plugin_data": {"plugin_name": name, "content": content}}


@pytest.mark.parametrize(
    ("tensor", "value"),
    [
        ({"dtype": 1, "tensor_content": struct.pack("<f", 1.5)}, 1.5),
        ({"dtype": 1, "float_val": [0.0], "tensor_shape": {"dim": [{"size": 1}]}}, 0.0),
        ({"dtype": 2, "double_val": [0.1]}, 0.1),
        ({"dtype": 9, "int64_val": [2**62 + 1]}, 2**62 + 1),
        ({"dtype": 19, "half_val": [0x3E00]}, 1.5),
        ({"dtype": 14, "tensor_content": b"\xc0\x3f"}, 1.5),
    ],
)
def test_tensor_scalars_are_read(write, events, points, tensor, value):
    (run,) = read_logs(write(NAME, events((3, "a b", {"tensor": tensor}))))

    assert points(run) == {"a b": [(3, value)]}


def test_hyperparameters_are_config_and_other_plugins_are_no_metric(write, events, points):
    settings = {"hparams": [{"key": b"lr", "value": {"number_value": 0.1}}]}
    content = Hyperparameters(session_start_info=settings).SerializeToString()
    table = {"dtype": 7, "string_val": [b"|param|value|\n|-|-|\n|env_id|Pong-v5|\n|seed|1|"]}
    number = {"dtype": 1, "float_val": [1]}
    data = events(
        (0, "_hparams_/start", {"tensor": number, "metadata": plugin(b"hparams", content)}),
        (0, "hyperparameters/text_summary", {"tensor": table, "metadata": plugin(b"text")}),
        (0, "mesh", {"tensor": number, "metadata": plugin(b"mesh")}),
        (1, "mesh", {"tensor": number}),
        (1, "loss", 0.0),
    )
    (run,) = read_logs(write(NAME, data))

    assert points(run) == {"loss": [(1, 0.0)]}
    assert run.config == {"lr": 0.1, "env_id": "Pong-v5", "seed": 1}
    assert run.environment_id == "Pong-v5"


@pytest.mark.parametrize("padding", [b"", b"\0" * 100])
def test_a_cut_anywhere_in_a_record_keeps_those_before_it(write, events, points, padding):
    first, second = events((1, "a", 1.0)), events((2, "a", 2.0))
    for length in range(1, len(second)):
        (run,) = read_logs(write(NAME, first + second[:length] + padding))

        assert points(run) == {"a": [(1, 1.0)]}
        assert NAME in run.notices[0].message


def test_a_record_that_fails_its_checksum_is_left_out(write, events, points):
    data = events((1, "a", 1.0), (2, "a", 2.7), (3, "a", 3.0))
    (run,) = read_logs(write(NAME, data.replace(struct.pack("<f", 2.7), struct.pack("<f", 9))))

    assert points(run) == {"a": [(1, 1.0), (3, 3.0)]}
    assert run.notices[0].code == "damaged_record"


def test_other_bytes_under_the_name_are_refused(write, refusal):
    assert refusal(write(NAME, "version https://git-lfs\n")).code == "invalid_format"


def test_a_restarts_file_is_a_new_attempt_and_a_copy_is_skipped(tmp_path, write, events, points):
    for name in (NAME, f"{NAME}.copy"):
        write(name, events((1, "a", 1.0), (2, "a", 2.0), (3, "a", 3.0)))
    write("events.out.tfevents.2.host", events((2, "a", 5.0)))
    (run,) = read_logs(tmp_path)

    assert [attempt.from_step for attempt in run.attempts] == [None, 2]
    assert points(run, 1) == {"a": [(2, 5.0)]}
    assert [notice.code for notice in run.notices] == ["duplicates_skipped", "rewind"]


@pytest.mark.heavy
def test_reading_loads_no_trainer(write, events):
    script = f"""
import sys, rltrack.formats
assert "numpy" not in sys.modules
from rltrack.formats.logs import read_logs
read_logs({str(write(NAME, events((1, "a", 1.0))))!r})
assert not {{"torch", "tensorflow", "tensorboard", "pyarrow"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
