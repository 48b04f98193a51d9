"""What a person sees of a long loop: a bar on a terminal, and plain lines anywhere else.

Both appear only where logging was started at INFO, so a library user gets neither unasked.
"""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
log = logging.getLogger(__name__)

_SECONDS_BEFORE_A_BAR = 1.0
_SECONDS_BETWEEN_LINES = 10.0
_SECONDS_BETWEEN_BEATS = 20.0
_ERASE = "\r\x1b[K"


class ErrorStreamHandler(logging.StreamHandler):
    """Writes to standard error, over a bar that any process has drawn there."""

    def filter(self, record: logging.LogRecord) -> bool:
        return not (record.name == log.name and _on_a_terminal())

    def format(self, record: logging.LogRecord) -> str:
        # Messages hold users' tags, whose control characters a terminal would obey.
        text = "".join(
            letter if letter.isprintable() or letter == "\n" else ascii(letter)[1:-1]
            for letter in super().format(record)
        )
        return _ERASE + text if _on_a_terminal() else text


def start_logging(*paths: Path | None) -> None:
    """Send progress and warnings to standard error, and with the time to the end of files."""
    logger = logging.getLogger("hzlib")
    logger.setLevel(logging.INFO if os.environ.get("SLURM_PROCID", "0") == "0" else logging.WARNING)
    logger.propagate = False
    logger.addHandler(ErrorStreamHandler())
    logging.raiseExceptions = (
        False  # a line that a full disk cannot take is no cause for a traceback
    )
    for path in filter(None, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        to_file = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
        to_file.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        logger.addHandler(to_file)


def counted(items: Iterable[Item], name: str, total: int) -> Iterator[Item]:
    """`with_bar`, and a line for the log every few seconds."""
    began = last = time.monotonic()
    for count, item in enumerate(with_bar(items, name, total), 1):
        if (now := time.monotonic()) - last >= _SECONDS_BETWEEN_LINES and count < total:
            left = (now - began) * (total - count) / count
            log.info("%s: %d of %d, about %.0f s left", name, count, total, left)
            last = now
        yield item


def with_bar(items: Iterable[Item], name: str, total: int, done: int = 0) -> Iterator[Item]:
    """The items, with a bar while each is being made. The caller may print when it has one."""
    if not (_on_a_terminal() and log.isEnabledFor(logging.INFO)):
        yield from items
        return
    from tqdm import tqdm

    began = time.monotonic()
    try:
        for count, item in enumerate(items, done + 1):
            _write(_ERASE)
            yield item
            if (elapsed := time.monotonic() - began) >= _SECONDS_BEFORE_A_BAR:
                width = min(os.get_terminal_size(sys.stderr.fileno()).columns or 80, 100) - 1
                _write(tqdm.format_meter(count, total, elapsed, width, name, initial=done) + "\r")
    finally:
        _write(_ERASE)


@contextmanager
def heartbeat(name: str) -> Iterator[None]:
    """A line now and then, on a terminal too, during work that has nothing to count."""
    began, ended = time.monotonic(), threading.Event()

    def beat() -> None:
        while not ended.wait(_SECONDS_BETWEEN_BEATS):
            log.getChild("heartbeat").info("%s: at work for %.0f s", name, time.monotonic() - began)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _on_a_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def _write(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)
