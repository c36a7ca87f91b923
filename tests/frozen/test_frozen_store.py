"""Stores outlive releases. If one of these fails, mend the code: the fixture never changes."""

import json
import re
from pathlib import Path

import pytest
from frozen_store import answer, contents, narrowed, thaw

FIXTURES = Path(__file__).parents[2] / "fixtures"
RECORDED = [json.loads(row) for row in (FIXTURES / "store-v1.ndjson").read_text().splitlines()]


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    return thaw(FIXTURES / "store-v1.bundle", tmp_path_factory.mktemp("frozen") / "project")


@pytest.fixture(scope="module")
def held(frozen):
    return contents(frozen)


def test_it_opens_whole(frozen, held):
    verified = frozen.tracker.verify()
    assert verified.problems == []
    assert (verified.records, verified.segments) == (held.kinds.total(), held.segments)


def test_it_holds_every_kind_and_column_form_of_the_first_release(held):
    assert len(held.kinds) == 59
    packed = {"f64", "f32", "i64", "stride", "deltas", "scaled", "whole"}
    assert held.forms == packed | {"list", "NaN", "NaN:", "Infinity", "-Infinity", "long integer"}


def test_it_holds_no_path_or_private_key(held):
    assert re.findall(r"/(?:tmp|home|root|Users)/\S*|PRIVATE KEY|private-host", held.text) == []


@pytest.mark.parametrize("row", RECORDED, ids=lambda row: " ".join(row["asked"]))
def test_it_gives_the_answers_that_it_gave(frozen, row):
    assert narrowed(answer(frozen, row["asked"]), row["answer"]) == row["answer"]


def test_only_added_keys_are_overlooked():
    recorded = {"rows": [{"score": 1}]}
    assert narrowed({"rows": [{"score": 1, "new": 2}], "more": 3}, recorded) == recorded
    for changed in ([{"score": 2}], [{}], [{"score": 1}] * 2):
        assert narrowed({"rows": changed}, recorded) != recorded
