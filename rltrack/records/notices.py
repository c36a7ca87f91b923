"""Things that the user should hear of, though nothing was refused."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], object]
ProgressBar = Callable[[str, int], AbstractContextManager[Advance]]

# The library never draws; a front end that wants a progress bar sets this.
progress_bar: ContextVar[ProgressBar | None] = ContextVar("progress_bar", default=None)
_said: ContextVar[set[str] | None] = ContextVar("said", default=None)


def progress(task: str, total: int, *, shown_from: int = 0) -> AbstractContextManager[Advance]:
    bar = progress_bar.get()
    return bar(task, total) if bar and total >= shown_from else nullcontext(lambda amount: None)


def notify(message: str) -> None:
    """Log a warning on the `rltrack` logger, which reaches stderr unless it is configured."""
    import logging

    if (said := _said.get()) is not None:
        if message in said:
            return
        said.add(message)
    logging.getLogger("rltrack").warning("rltrack: %s", printable(message))


@contextmanager
def not_repeating(said: set[str]) -> Iterator[None]:
    """For a write that was rehearsed: notices are added to `said`, and those in it are dropped."""
    token = _said.set(said)
    try:
        yield
    finally:
        _said.reset(token)


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
