"""Writes the files that are generated from the code. Run it after changing a model or a command."""

import json
import shutil
from pathlib import Path

import click

from rltrack.cli import SECTIONS
from rltrack.cli.schemas import leaves, schema, schema_names

ROOT = Path(__file__).parent.parent
INTRODUCTION = """\
# Commands

Generated from `--help` by `python tests/generate.py`.

`rltrack [-C DIR] NOUN VERB ...` works from any folder of a checkout.

- `--json`, on any command, prints one object and nothing else: `{"ok": true, "data": {...}}` or
  `{"ok": false, "error": {"code", "message", "hint", "retryable", "details"}}`. A write returns
  `data.id` and `data.created`; a listing returns `data.rows` and `data.next`. Non-finite numbers
  are the strings `"NaN"`, `"Infinity"` and `"-Infinity"`.
- The exit status is 0 when done, 1 for a fault of rltrack's, 2 for bad usage or input, 3 for not
  found and 4 for refused. `retryable` marks contention and an unreachable remote.
- `rltrack schema COMMAND` prints the JSON Schema of its reply.
- `--dry-run` gives a write's verdict and writes nothing.
- A record is named by its id, a prefix of it, its name or `name@version`. Among several versions,
  the one that is current in this checkout wins.
- For shell completion, add `eval "$(_RLTRACK_COMPLETE=bash_source rltrack)"` to your shell's
  start-up file (or `zsh_source`, `fish_source`).
"""


def command_reference():
    parts = [INTRODUCTION]
    for title, section in SECTIONS.items():
        parts.append(f"## {title}\n")
        for path, command in leaves():
            if path[0] not in section:
                continue
            context = click.Context(command, info_name=" ".join(["rltrack", *path]))
            usage = " ".join(w for w in command.collect_usage_pieces(context) if w != "[OPTIONS]")
            example = command.epilog.partition("Example: ")[2]
            described = command.get_short_help_str(400)
            parts.append(f"### {' '.join([*path, usage]).strip()}\n\n{described}\n")
            parts.append(f"```sh\n{example}\n```\n")
            records = (option.get_help_record(context) for option in command.params)
            options = [each for each in records if each and each[0].startswith("-")]
            listed = [f"- `{name}` {text}".strip() for name, text in options if name != "--json"]
            parts += ["\n".join(listed) + "\n"] if listed else []
    return "\n".join(parts)


def generated_files():
    schemas = ((name, schema(name)) for name in schema_names())
    files = {f"schemas/{name}.json": json.dumps(each, indent=2) + "\n" for name, each in schemas}
    return files | {"docs/commands.md": command_reference()}


if __name__ == "__main__":
    shutil.rmtree(ROOT / "schemas", ignore_errors=True)
    for name, text in generated_files().items():
        (ROOT / name).parent.mkdir(parents=True, exist_ok=True)
        (ROOT / name).write_text(text, encoding="utf-8")
