"""Drawing curves with axes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import cycle
from typing import TYPE_CHECKING

from rltrack.cli.text import Painted, count, line, paint, state, table

if TYPE_CHECKING:
    from rltrack.tracker.plots import Line, Plot

# Marks differ as well as colours, so that lines can be told apart in a pipe.
_MARKS = "•x+o*#@%"
_COLOURS = ("cyan", "yellow", "magenta", "green", "red", "blue")
_PLAIN_EXPONENTS = range(-3, 7)


def draw(plot: Plot, width: int, height: int) -> Iterator[str]:
    import plotext

    from rltrack.tracker.comparable import series_name

    exponent = _exponent(plot.lines)
    styles = list(zip(plot.lines, cycle(_MARKS), cycle(_COLOURS), strict=False))
    yield paint(f"{plot.metric}{f' / 1e{exponent}' * bool(exponent)} by {plot.axis}", bold=True)
    if any(each.steps for each in plot.lines):
        plotext.terminal.limit(False, False)
        figure = plotext.figure
        figure.clear()
        figure.plot_size(width, height).theme("colorless")
        for each, mark, colour in styles:
            if each.steps:
                marker = plotext.marker(
                    "braille" if len(styles) == 1 else mark, plotext.pixel(colour)
                )
                values = [value / 10.0**exponent for value in each.values]
                figure.draw(
                    figure.signal(list(map(float, each.steps)), values, marker=marker).lines()
                )
        ticks = _ticks(plot.lines, max(width // 16, 1))
        figure.ruler("x").ticks(list(map(float, ticks)), [f"{tick:,}" for tick in ticks])
        # Users' text is kept out of the figure, so all of it is safe to print.
        yield from map(Painted, figure.build().string().splitlines())
    yield from table(
        (
            (
                paint(mark, colour),
                series_name(each.run.name, each.tags),
                each.run.env,
                state(each.run.state),
                count(each.points, "point")
                + f", {each.non_finite:,} not finite" * bool(each.non_finite),
            )
            for each, mark, colour in styles
        ),
        indent="  ",
    )
    if plot.mixes_environments:
        yield line(paint("These ran on different environments or versions.", "yellow"))


def _exponent(lines: list[Line]) -> int:
    """The power of ten that is taken out of very large or small values, to keep ticks short."""
    largest = max((abs(value) for each in lines for value in each.values), default=0)
    exponent = max(math.floor(math.log10(largest)), -300) if largest else 0
    return 0 if exponent in _PLAIN_EXPONENTS else exponent


def _ticks(lines: list[Line], gaps: int) -> list[int]:
    """Steps are whole numbers, and plotext's own ticks are not."""
    ends = [each.steps[end] for each in lines if each.steps for end in (0, -1)]
    return sorted({min(ends) + (max(ends) - min(ends)) * gap // gaps for gap in range(gaps + 1)})
