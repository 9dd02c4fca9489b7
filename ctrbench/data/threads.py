"""Threads for Arrow's and numba's routines, which release the interpreter's lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat, takewhile
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")
U = TypeVar("U")


def threaded_map(
    work: Callable[[T], U], items: Iterable[T], threads: int | None = None, ahead: int = 1
) -> Iterator[U]:
    """`map`, in order, holding only a few results that have not been asked for yet."""
    threads = threads or min(pa.cpu_count(), 8)  # Arrow's count follows OMP_NUM_THREADS
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[U]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads + ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def prefetched(items: Iterator[T], ahead: int) -> Iterator[T]:
    """The same items, made in another thread while the caller works on earlier ones."""
    results = threaded_map(lambda _: next(items, None), repeat(None), threads=1, ahead=ahead)
    return takewhile(lambda item: item is not None, results)  # type: ignore[arg-type]
