"""JSON, YAML and TOML text as plain JSON values, read strictly."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from typing import Any

from rltrack.records.config_objects import config_fields, described, omegaconf_values
from rltrack.records.refusals import BadInput

MAX_DOCUMENT_BYTES = 16 << 20
MAX_YAML_OR_TOML_BYTES = 2 << 20  # Their parsers are a hundred times slower.
MAX_DEPTH = 64
MAX_VALUES = 2_000_000
FORMATS = {".json": "json", ".yaml": "yaml", ".yml": "yaml", ".toml": "toml"}


class DuplicateKey(ValueError):
    def __init__(self, key: str) -> None:
        super().__init__(f"duplicate key {key!r}")
        self.key = key


class TooManyValues(ValueError):
    def __init__(self, cause: str = f"holds more than {MAX_VALUES:,} values") -> None:
        super().__init__(cause)


def require_few_values(text: str) -> None:
    """Count JSON's values before parsing them, which takes thirty times their size in memory."""

    def exceeds(rest: str) -> bool:
        return max(rest.count(","), rest.count("[") + rest.count("{")) > MAX_VALUES

    if exceeds(text) and exceeds(re.sub(r'"(?:[^"\\]++|\\.)*+"?', "", text, flags=re.DOTALL)):
        raise TooManyValues


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` that refuses a repeated key, where JSON parsers keep the last."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise DuplicateKey(key)
        found[key] = value
    return found


def json_fault(error: ValueError) -> str:
    """The cause in words for one who typed the JSON: the parser says only what it expected."""
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not before and not rest:
        return "it is empty"
    if rest.startswith(("//", "/*", "#")):
        return "JSON allows no comments"
    if rest.startswith(("]", "}")) and before.endswith(","):
        return f"JSON allows no comma before {rest[0]!r}"
    found = f"{rest[0]!r} in column {error.colno}" if rest else "the end of the text"
    return f"{error.msg.removesuffix(' at')} at {found}"


def parse_document(data: bytes, source: str) -> dict[str, Any]:
    """Parse a spec or config. The extension of `source` picks the format; `-` is JSON or YAML."""
    format_name = "yaml" if source == "-" else FORMATS.get(os.path.splitext(source)[1].lower())
    source = "standard input" if source == "-" else source
    if format_name is None:
        raise BadInput(
            "invalid_format",
            f"{source}: the extension does not say which format this is",
            "Name the file .json, .yaml, .yml or .toml.",
        )
    if len(data) > MAX_DOCUMENT_BYTES:
        raise _too_large(source, f"is larger than {MAX_DOCUMENT_BYTES >> 20} MiB")
    if format_name != "json" and len(data) > MAX_YAML_OR_TOML_BYTES:
        if source != "standard input" or data.removeprefix(b"\xef\xbb\xbf").lstrip()[:1] != b"{":
            raise _too_large(
                source, f"is larger than {MAX_YAML_OR_TOML_BYTES >> 20} MiB, as only JSON may be"
            )
        format_name = "json"
    try:
        parsed = _PARSERS[format_name](data.decode("utf-8-sig"))
    except RecursionError:
        raise _too_large(source, f"is nested deeper than {MAX_DEPTH} levels") from None
    except TooManyValues as error:
        raise _too_large(source, str(error)) from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(
            "file_read_failed", f"{source}, line {line}: not UTF-8 text", "Save the file as UTF-8."
        ) from None
    except _Syntax as error:
        raise BadInput(
            f"invalid_{format_name}",
            f"{source}{f', line {error.line}' if error.line else ''}: {error.cause}",
            f"Mend the {format_name.upper()} and run the command again.",
            {"file": source, "line": error.line},
        ) from None
    if not isinstance(parsed, dict):
        raise BadInput(
            "invalid_json_object",
            f"{source}: expected keys and values at the top level",
            'Write an object, such as {"name": "grid"}.',
        )
    return plain_object(parsed, source)


def plain_object(value: Any, source: str) -> dict[str, Any]:
    """Copy a mapping into JSON's own types, within the limits on depth and size."""
    left = MAX_VALUES

    def plain(item: Any, depth: int) -> Any:
        nonlocal left
        if (left := left - 1) < 0:
            raise _too_large(source, str(TooManyValues()))
        if item is None or type(item) in (str, int, float, bool):
            return item
        if depth > MAX_DEPTH:
            raise _too_large(source, f"is nested deeper than {MAX_DEPTH} levels")
        if type(item) not in (dict, list) and (fields := config_fields(item)) is not None:
            item = fields
        if hasattr(item, "items") and not isinstance(item, type):
            try:
                return unique_keys([(str(k), plain(v, depth + 1)) for k, v in item.items()])
            except DuplicateKey as error:
                raise BadInput("duplicate_key", f"{source}: {error}", "Keep one of them.") from None
        if type(item).__module__.startswith("omegaconf.") and isinstance(item, Sequence):
            item = omegaconf_values(item)
        if isinstance(item, list | tuple | range):
            return [plain(element, depth + 1) for element in item]
        if isinstance(item, set | frozenset):
            return sorted((plain(element, depth + 1) for element in item), key=repr)
        if hasattr(item, "tolist") and not isinstance(item, type):
            return plain(item.tolist(), depth + 1)
        return described(item)

    result: dict[str, Any] = plain(value, 0)
    return result


def _too_large(source: str, cause: str) -> BadInput:
    return BadInput(
        "input_too_large",
        f"{source} {cause}",
        'Keep bulk data in a file of its own, such as {"file": "tasks.jsonl"} for a task suite.',
    )


class _Syntax(Exception):
    def __init__(self, cause: str, line: int | None) -> None:
        self.cause, self.line = cause, line


def _parse_json(text: str) -> Any:
    require_few_values(text)
    try:
        return json.loads(text, object_pairs_hook=unique_keys)
    except json.JSONDecodeError as error:
        raise _Syntax(json_fault(error), error.lineno) from None
    except DuplicateKey as error:
        raise _Syntax(str(error), _line_of_duplicate(text)) from None
    except ValueError as error:
        raise _Syntax(str(error), None) from None


def _line_of_duplicate(text: str) -> int | None:
    """The `json` module gives its hooks no position, so find the repeated key again."""
    scopes: list[set[str]] = []
    for token in re.finditer(r'("(?:[^"\\]|\\.)*")(\s*:)?|[{}]', text):
        if token[0] == "{":
            scopes.append(set())
        elif token[0] == "}":
            scopes.pop()
        elif token[2]:
            key = json.loads(token[1])
            if key in scopes[-1]:
                return text.count("\n", 0, token.start()) + 1
            scopes[-1].add(key)
    return None


def _parse_yaml(text: str) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.constructor import SafeConstructor
    from ruamel.yaml.error import YAMLError
    from ruamel.yaml.nodes import MappingNode, SequenceNode
    from ruamel.yaml.scanner import Scanner

    class Shallow(Scanner):
        """Each open bracket makes every later token slower."""

        def fetch_flow_collection_start(self, *arguments: Any, **options: Any) -> None:
            if self.flow_level > MAX_DEPTH:
                raise RecursionError
            super().fetch_flow_collection_start(*arguments, **options)

    class Inert(SafeConstructor):
        """Reads the data under a tag such as `!!python/object`, and never acts on the tag."""

        def construct_document(self, node: Any) -> Any:
            _expanded_size(node, {})
            return super().construct_document(node)

    def untagged(constructor: Any, tag: str, node: Any) -> Any:
        if isinstance(node, MappingNode):
            return constructor.construct_mapping(node, deep=True)
        if not isinstance(node, SequenceNode):
            return node.value or tag.rpartition(":")[2]
        items = constructor.construct_sequence(node, deep=True)
        return unique_keys(items[0]) if tag.endswith("collections.OrderedDict") and items else items

    Inert.add_multi_constructor("", untagged)
    reader = YAML(typ="safe", pure=True)  # YAML 1.2: `1e-4` is a number and `no` is text.
    reader.Scanner, reader.Constructor = Shallow, Inert
    try:
        return reader.load(text)
    except TooManyValues:
        raise
    # The library lets the rest through for `!!bool maybe`, `%YAML 1.3` and `"\UFFFFFFFF"`.
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error)
        raise _Syntax(cause, mark.line + 1 if mark else None) from None


def _expanded_size(node: Any, known: dict[int, tuple[int, int]]) -> tuple[int, int]:
    """A YAML node's values and characters once its aliases are expanded, without expanding them."""
    if isinstance(node.value, str):
        return 1, len(node.value)
    if id(node) not in known:
        parts = (part for item in node.value for part in (item if type(item) is tuple else [item]))
        sizes = [_expanded_size(part, known) for part in parts]
        values, characters = map(sum, zip((1, 0), *sizes, strict=True))
        if values > MAX_VALUES:
            raise TooManyValues
        if characters > MAX_DOCUMENT_BYTES:
            raise TooManyValues(f"expands to more than {MAX_DOCUMENT_BYTES >> 20} MiB")
        known[id(node)] = values, characters
    return known[id(node)]


def _parse_toml(text: str) -> Any:
    import tomllib

    # The parser's time and memory grow with the square of a dotted key's parts.
    part = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\."""
    if re.search(rf"(?:^|[\[{{,])(?:{part}){{{2 * MAX_DEPTH}}}", text, re.MULTILINE):
        raise RecursionError
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise _Syntax(str(error), None) from None  # Its message already names the line.


_PARSERS = {"json": _parse_json, "yaml": _parse_yaml, "toml": _parse_toml}
