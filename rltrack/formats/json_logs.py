"""Logs in JSON: a record per line, an array of records, `trainer_state.json`, or Sacred's."""

from __future__ import annotations

from typing import Any

from rltrack.formats.event_tables import read_event_table
from rltrack.formats.json_text import is_json_lines, json_lines, parse_json, table_of_objects
from rltrack.formats.parsed import Log
from rltrack.formats.sacred import is_sacred, sacred_log
from rltrack.formats.source import Source
from rltrack.formats.table_logs import logs_of_table

_TRAINER_SETTINGS = ("max_steps", "num_train_epochs", "train_batch_size", "trial_params")


def read_json_log(source: Source) -> list[Log]:
    if table := read_event_table(source, "jsonl"):
        return logs_of_table(table)
    text = source.text()
    one_per_line = source.path.suffix.lower() != ".json" and text.lstrip()[:2] != "{\n"
    if not text.lstrip().startswith("[") and (one_per_line or is_json_lines(text)):
        return logs_of_table(table_of_objects(source, json_lines(source, text)))
    document, cut = parse_json(source, text)
    if cut:
        source.torn()
    open_objects = text.count("{") - text.count("}") if cut else 0
    if not isinstance(document, dict):
        entries = document if isinstance(document, list) else [document]
        return _logs_of_entries(source, entries, last_is_cut=open_objects > 0)
    if isinstance(document.get("log_history"), list):
        last_is_cut = open_objects > 1 and list(document)[-1] == "log_history"
        return _trainer_state_logs(source, document, last_is_cut)
    if is_sacred(document):
        return [sacred_log(source, document, cut)]
    if isinstance(document.get("results"), dict):
        raise source.refusal(
            "invalid_format", "holds evaluation results", "Use `rltrack eval import`."
        )
    return _logs_of_entries(source, [document], cut)


def _logs_of_entries(source: Source, entries: list[Any], last_is_cut: bool) -> list[Log]:
    source.unit = "entry"
    whole = entries[:-1] if last_is_cut else entries
    return logs_of_table(table_of_objects(source, enumerate(whole, 1)))


def _trainer_state_logs(source: Source, state: dict[str, Any], last_is_cut: bool) -> list[Log]:
    logs = _logs_of_entries(source, state["log_history"], last_is_cut)
    for log in logs:
        log.format, log.owns_home = "trainer-state", True
        log.config = {key: state[key] for key in _TRAINER_SETTINGS if state.get(key) is not None}
        if log.home.name.startswith("checkpoint-"):
            log.home = log.home.parent
    return logs
