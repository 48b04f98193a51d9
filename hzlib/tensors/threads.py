"""Sectors side by side. Their matrices are too small for BLAS's own threads to share."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_POOL: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)
# Handing a task to a thread takes as long as this many multiply-adds.
_WORTH_A_THREAD = 4e6


@contextmanager
def sector_threads(count: int) -> Iterator[None]:
    """Within this, `each` has `count` threads."""
    with ThreadPoolExecutor(count) as pool:
        token = _POOL.set(pool if count > 1 else None)
        try:
            yield
        finally:
            _POOL.reset(token)


def each(
    function: Callable[[Item], Result], items: Sequence[Item], cost: Callable[[Item], float]
) -> list[Result]:
    """The results in order. `cost` is in multiply-adds, and the dearest tasks start first."""
    pool = _POOL.get()
    if pool is None or len(items) < 2 or sum(costs := list(map(cost, items))) < _WORTH_A_THREAD:
        return [function(item) for item in items]
    order = sorted(range(len(items)), key=costs.__getitem__, reverse=True)
    futures = {k: pool.submit(function, items[k]) for k in order}
    return [futures[k].result() for k in range(len(items))]
