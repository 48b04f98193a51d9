"""SIGTERM as a request to save and stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

EXIT_STATUS = 128 + signal.SIGTERM


class Abandoned(BaseException):
    """The step under way was given up, so that the state before it can be saved at once."""


class Termination:
    """While it is entered, SIGTERM only sets `requested`, however often it comes."""

    def __init__(self) -> None:
        self.requested = self._abandon = False
        self._listening = threading.current_thread() is threading.main_thread()

    def __enter__(self) -> Self:
        if self._listening:
            self._previous = signal.signal(signal.SIGTERM, self._handle)
        return self

    def __exit__(self, *exception: object) -> None:
        # A second signal must not cut short the exit that the first one began.
        if self._listening:
            signal.signal(signal.SIGTERM, signal.SIG_IGN if self.requested else self._previous)

    @contextmanager
    def abandoning(self, allowed: bool) -> Iterator[None]:
        """For pure work: a step that compiles can outlast the scheduler's seconds of grace."""
        self._abandon = allowed
        try:
            if allowed and self.requested:
                raise Abandoned
            yield
        finally:
            self._abandon = False

    def _handle(self, *_: object) -> None:
        self.requested = True
        if self._abandon:
            self._abandon = False
            raise Abandoned
