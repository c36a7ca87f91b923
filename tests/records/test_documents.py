from functools import partial

import pytest
from project import refused

from rltrack.records.documents import parse_document, plain_object


def test_numbers_and_text_keep_their_kind():
    parsed = parse_document(
        b'a: 1e-4\nb: 1.0e-4\nc: 0.0001\nd: "4096"\ne: no\nf: 2027-01-02', "c.YML"
    )
    assert parsed == {"a": 1e-4, "b": 1e-4, "c": 1e-4, "d": "4096", "e": "no", "f": "2027-01-02"}


def test_python_tags_are_read_and_never_run(tmp_path):
    witness = tmp_path / "ran"
    parsed = parse_document(f"a: !!python/object/apply:os.mkdir ['{witness}']".encode(), "c.yaml")
    assert parsed == {"a": [str(witness)]}
    assert not witness.exists()


@pytest.mark.parametrize(
    ("name", "text", "code", "said"),
    [
        ("c.json", b'{"a": 1,\n "b": {"a": 1},\n "a": 2}', "invalid_json", "line 3: duplicate key"),
        ("c.json", b'{\n"a": }', "invalid_json", "line 2"),
        ("c.json", b'{"a": [1,\n]}', "invalid_json", "comma before"),
        ("c.json", b'{\n// why\n"a": 1}', "invalid_json", "line 2: JSON allows no comments"),
        ("c.json", b"{'a': 1}", "invalid_json", 'quotes at "\'" in column 2'),
        ("c.json", b"\n", "invalid_json", "it is empty"),
        ("c.yaml", b"a: 1\na: 2", "invalid_yaml", "line 2: found duplicate key"),
        ("c.toml", b"a = 1\na = 2\n", "invalid_toml", "line 2"),
        ("c.json", b"[]", "invalid_json_object", "top level"),
        ("c.json", "{}".encode("utf-16"), "file_read_failed", "UTF-8"),
        ("c.ini", b"", "invalid_format", "extension"),
    ],
)
def test_bad_files_are_named_with_line_and_cause(name, text, code, said):
    with refused(code) as caught:
        parse_document(text, name)
    assert name in caught.value.message and said in caught.value.message


def test_a_config_object_is_counted_to_its_last_number(monkeypatch):
    monkeypatch.setattr("rltrack.records.documents.MAX_VALUES", 100)
    with refused("input_too_large"):
        plain_object({"steps": range(200)}, "the config")


def test_schedules_differ_by_their_numbers_and_not_by_their_seed():
    def linear(start, seed=0):
        def rate(left):
            return start * left + 0 * seed

        return rate

    def told(schedule):
        return plain_object({"lr": schedule}, "the config")["lr"]

    assert told(linear(1e-3)).endswith("linear.<locals>.rate(start=0.001)")
    assert told(linear(1e-3, seed=1)) == told(linear(1e-3, seed=2)) != told(linear(3e-4))
    assert told(lambda left: 1e-3 * left) != told(lambda left: 3e-4 * left)
    assert told(partial(round, 0.5, ndigits=2)) == "builtins.round(0.5, ndigits=2)"


def test_limits():
    deep = b'{"a":' + b"[" * 100 + b"]" * 100 + b"}"
    aliases = "a0: &a0 [1]\n" + "".join(
        f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)
    )
    for name, text in [
        ("c.json", deep),
        ("c.json", b" " * (17 << 20)),
        ("c.yaml", aliases.encode()),
    ]:
        with refused("input_too_large"):
            parse_document(text, name)
