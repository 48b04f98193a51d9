"""One function over many items in worker processes, so that none can take the others down."""

import dataclasses
import logging
import multiprocessing
import signal
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from queue import SimpleQueue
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
    cores: int,
    prepare: Callable[[], Any],
    after: Mapping[int, int] | None = None,
) -> Iterator[tuple[int, Any]]:
    """Yield (index, function(item)) as each ends, or (index, Failure) if it raised or crashed.

    The workers share `cores`, and each calls `prepare` first. Everything must be picklable.
    Item k waits for the end of item after[k].
    """
    from pebble import ProcessPool

    followers = defaultdict(list)
    for index in range(len(items)):
        followers[(after or {}).get(index)].append(index)
    workers = max(1, min(devices.worker_count(cores), len(followers[None])))
    # A fork would copy JAX's and OpenBLAS's threads in an unknown state.
    context: Any = multiprocessing.get_context("spawn")
    pool = ProcessPool(workers, 0, _start, [cores // workers, prepare], context)
    ended: SimpleQueue[tuple[int, Future]] = SimpleQueue()

    def schedule(index: int) -> None:
        future = pool.schedule(attempt, [function, items[index]])
        future.add_done_callback(lambda _: ended.put((index, future)))

    try:
        for index in followers[None]:
            schedule(index)
        for _ in items:
            index, future = ended.get()
            outcome = _outcome(future)
            for follower in followers[index]:
                schedule(follower)
            yield index, outcome
    finally:
        pool.stop()
        pool.join()


def attempt(function: Callable[[Any], Any], item: Any) -> Any:
    """function(item), or the Failure that says why there is none."""
    try:
        return function(item)
    except HzlibError as error:
        return Failure(str(error))
    except Exception as error:
        log.exception("Unexpected error")
        return Failure(f"{type(error).__name__}: {error}")


def _start(cores: int, prepare: Callable[[], Any]) -> None:
    devices.configure(cores=cores)
    prepare()


def _outcome(future: Future) -> Any:
    from pebble import ProcessExpired

    try:
        return future.result()
    except ProcessExpired as death:
        code = death.exitcode or 0
    if -code == signal.SIGTERM:
        raise SystemExit(128 - code)  # the whole job is being stopped; the item is not at fault
    if -code == signal.SIGKILL:
        return Failure("Its process was killed, most likely for want of memory.")
    cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
    return Failure(f"Its process crashed ({cause}).")
