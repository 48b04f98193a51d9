"""Run one function over many items in worker processes, so that none can take the others down."""

import contextlib
import dataclasses
import logging
import multiprocessing
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from hzlib import devices
from hzlib.errors import HzlibError

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Failure:
    """Why an item has no result."""

    reason: str


def in_workers(
    function: Callable[[Any], Any],
    items: Sequence[Any],
    *,
    workers: int,
    cores: int,
    prepare: Callable[[], None],
    after: Mapping[int, int] | None = None,
) -> Iterator[tuple[int, Any]]:
    """Yield (index, function(item)) as each ends, or (index, Failure) if it raised or crashed.

    The workers share `cores`, and each calls `prepare` first. Everything must be picklable.
    Item k waits for the end of item after[k].
    """
    followers: dict[int | None, list[tuple[int, Any]]] = {}
    for index, item in enumerate(items):
        followers.setdefault((after or {}).get(index), []).append((index, item))
    waiting = followers.pop(None, [])[::-1]
    workers = max(1, min(workers, len(waiting)))
    busy: dict[Any, tuple[BaseProcess, int]] = {}
    started: list[BaseProcess] = []

    def start() -> tuple[Connection, BaseProcess]:
        # A fork would copy JAX's and OpenBLAS's threads in an unknown state.
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        arguments = theirs, function, max(1, cores // workers), prepare
        started.append(context.Process(target=_serve, args=arguments))
        started[-1].start()
        theirs.close()
        return ours, started[-1]

    def assign(connection: Connection, process: BaseProcess) -> None:
        index, item = waiting.pop()
        busy[connection] = process, index
        with contextlib.suppress(ConnectionError):  # its death is seen when we wait for it
            connection.send(item)

    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                assign(*start())
            connection: Any = wait(list(busy))[0]
            process, index = busy.pop(connection)
            try:
                outcome = connection.recv()
            except (EOFError, ConnectionError):
                outcome = _death(process)
            waiting += followers.pop(index, [])
            if waiting and process.is_alive():
                assign(connection, process)
            else:
                connection.close()
            yield index, outcome
    finally:
        for process in started:
            process.kill()
            process.join()


def _serve(
    connection: Connection, function: Callable[[Any], Any], cores: int, prepare: Callable[[], None]
) -> None:
    devices.configure(cores=cores)
    prepare()
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            connection.send(_attempt(function, connection.recv()))


def _attempt(function: Callable[[Any], Any], item: Any) -> Any:
    try:
        return function(item)
    except HzlibError as error:
        return Failure(str(error))
    except Exception as error:
        log.exception("Unexpected error")
        return Failure(f"{type(error).__name__}: {error}")


def _death(process: BaseProcess) -> Failure:
    process.join()
    code = process.exitcode or 0
    if -code in (signal.SIGTERM, signal.SIGINT):
        raise SystemExit(128 - code)  # the whole job is being stopped; the item is not at fault
    if -code == signal.SIGKILL:
        return Failure("Its process was killed, most likely for want of memory.")
    cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
    return Failure(f"Its process crashed ({cause}).")
