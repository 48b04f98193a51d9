"""Sectors side by side. Their matrices are too small for BLAS's own threads to share."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_POOL: ContextVar[tuple[ThreadPoolExecutor | None, int]] = ContextVar("pool", default=(None, 1))
# Handing a task to a thread takes as long as this many multiply-adds.
_WORTH_A_THREAD = 4e6


@contextmanager
def sector_threads(count: int) -> Iterator[None]:
    """Within this, `each` has `count` threads."""
    with ThreadPoolExecutor(count) as pool:
        token = _POOL.set((pool if count > 1 else None, count))
        try:
            yield
        finally:
            _POOL.reset(token)


def each(
    function: Callable[[Item], Result], items: Sequence[Item], cost: Callable[[Item], float]
) -> list[Result]:
    """The results in order. `cost` is in multiply-adds, and the dearest tasks start first."""
    pool, count = _POOL.get()
    if pool is None or len(items) < 2 or sum(costs := list(map(cost, items))) < _WORTH_A_THREAD:
        return [function(item) for item in items]
    waiting = iter(sorted(range(len(items)), key=costs.__getitem__, reverse=True))
    results: dict[int, Result] = {}

    def work() -> None:
        for k in waiting:
            results[k] = function(items[k])

    # The calling thread works too, so that no task waits for a thread to wake.
    helpers = [pool.submit(work) for _ in range(min(count, len(items)) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[k] for k in range(len(items))]
