"""Drawing for a terminal. Anything that is not `Painted` is escaped, so users' text stays text."""

from __future__ import annotations

import json
import math
import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import click

from rltrack.records.notices import Advance, printable
from rltrack.records.record import short

_STATE_COLOURS = {
    **dict.fromkeys(("current", "finished", "pass"), "green"),
    **dict.fromkeys(("stale", "retracted", "failed", "crashed", "conflicted", "fail"), "red"),
    **dict.fromkeys(("elsewhere", "unverifiable", "lost", "stopped"), "yellow"),
}
_BARS = "▁▂▃▄▅▆▇█"
_NARROWEST_COLUMN = 8
_LONGEST_PATH = 7


class Painted(str):
    """Text that is safe to print as it is."""


def paint(text: str, colour: str | None = None, *, bold: bool = False) -> Painted:
    return Painted(click.style(printable(text), fg=colour, bold=bold or None))


def state(word: str) -> Painted:
    return paint(word, _STATE_COLOURS.get(word))


def verdict(passed: bool | None) -> str:
    return "-" if passed is None else state("pass" if passed else "fail")


def line(*parts: str) -> Painted:
    return Painted("".join(p if isinstance(p, Painted) else printable(p) for p in parts))


def emit(lines: Iterable[str], *, to_stderr: bool = False) -> None:
    if text := "".join(f"{line(each)}\n" for each in lines):
        stream = sys.stderr if to_stderr else sys.stdout
        text = text.encode(stream.encoding, "replace").decode(stream.encoding)
        click.echo(
            text, nl=False, err=to_stderr, color=False if os.environ.get("NO_COLOR") else None
        )


def table(
    rows: Iterable[Sequence[Any]], headers: Sequence[str] = (), *, indent: str = ""
) -> Iterator[Painted]:
    """In a terminal that is too narrow, the widest columns are cut. A pipe gets everything."""
    cells = [[line(cell(value)) for value in row] for row in rows]
    if headers:
        cells.insert(0, [paint(header, bold=True) for header in headers])
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    if sys.stdout.isatty():
        room = shutil.get_terminal_size().columns - len(indent) - 2 * (len(widths) - 1)
        while sum(widths) > room and max(widths) > _NARROWEST_COLUMN:
            widths[widths.index(max(widths))] -= 1
    for row in cells:
        yield Painted(indent + "  ".join(map(_fitted, row, widths)).rstrip())


def fields(pairs: Mapping[str, Any]) -> Iterator[Painted]:
    """A name and a value on each line, leaving out what is not set."""
    shown = {name: value for name, value in pairs.items() if value not in (None, "", [], {})}
    width = max(map(len, shown), default=0)
    return (line("  ", name.ljust(width), "  ", cell(value)) for name, value in shown.items())


def cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return "-"
    if isinstance(value, float):
        return f"{value:.6g}"
    return json.dumps(value, ensure_ascii=False)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def when(time: str | None) -> str | None:
    return time and f"{time[:10]} {time[11:16]} UTC"


def arrows(path: Sequence[str], labels: Mapping[str, str]) -> str:
    steps = [labels[record_id] for record_id in path]
    if len(steps) > _LONGEST_PATH:
        steps[3:-3] = [f"({len(steps) - 6} more)"]
    return " → ".join(steps)


def next_page(offset: int | None) -> list[str]:
    return [] if offset is None else [f"More with --offset {offset}."]


def sparkline(values: Sequence[float], width: int = 24) -> str:
    """Each bar is the mean of its stretch; `!` marks one that holds NaN or infinity."""
    bars = min(width, len(values))
    ends = [len(values) * bar // bars for bar in range(bars + 1)]
    means = [sum(values[a:b], 0.0) / (b - a) for a, b in pairwise(ends)]
    finite = [mean / 2 for mean in means if math.isfinite(mean)]  # Halved, so no span overflows.
    low, span = min(finite, default=0), max(finite, default=0) - min(finite, default=0)
    return "".join(
        _BARS[round((mean / 2 - low) / span * 7) if span else 3] if math.isfinite(mean) else "!"
        for mean in means
    )


@contextmanager
def draw_progress(task: str, total: int) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), redirect_stdout=False) as bar:
        task_id = bar.add_task(task, total=total)
        yield lambda amount: bar.advance(task_id, amount)


def _width(text: str) -> int:
    plain = click.unstyle(text) if "\x1b" in text else text
    if plain.isascii() or max(plain) < "\u2e80":  # Wide characters start there.
        return len(plain)
    from rich.cells import cell_len

    return cell_len(plain)


def _fitted(text: str, width: int) -> str:
    if _width(text) > width:
        text = click.unstyle(text)[:width]
        while _width(text) >= width:
            text = text[:-1]
        text += "…"
    return text + " " * (width - _width(text))


def told_apart(names: Mapping[str, str]) -> dict[str, str]:
    """By id. A name that several have, as a file that was saved over does, gets the id too."""
    uses = Counter(names.values())
    return {i: f"{name} ({short(i)})" if uses[name] > 1 else name for i, name in names.items()}
