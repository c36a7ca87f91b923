"""Telling a rush of writes from a lone one, and acting once the rush is over."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

PAUSE_SECONDS = 0.05


class Pace:
    def __init__(self, *, delays_exit: bool) -> None:
        self._delays_exit = delays_exit
        self._streak = 0
        self._last = -PAUSE_SECONDS
        self._mutex = threading.Lock()
        self._is_watched = False

    @property
    def streak(self) -> int:
        """The writes since the last pause."""
        return self._streak if time.monotonic() - self._last < PAUSE_SECONDS else 0

    def count(self) -> None:
        self._streak, self._last = self.streak + 1, time.monotonic()

    def after_rush(self, action: Callable[[], object]) -> None:
        """Call it once, in another thread, at the next pause."""
        with self._mutex:
            was_watched, self._is_watched = self._is_watched, True
        if not was_watched:
            # Multiprocessing waits for a thread that is no daemon, but runs no `atexit` function.
            is_daemon = not self._delays_exit
            threading.Thread(target=self._watch, args=(action,), daemon=is_daemon).start()

    def _watch(self, action: Callable[[], object]) -> None:
        while (left := self._last + PAUSE_SECONDS - time.monotonic()) > 0:
            time.sleep(left)
        with self._mutex:
            self._is_watched = False
        action()


def can_act_later() -> bool:
    """Once the interpreter is shutting down, it neither starts new threads nor waits for them."""
    return threading.main_thread().is_alive()
