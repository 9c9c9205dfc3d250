"""Python threads around kernels that release the GIL.

Numba's own threading layers abort or hang after a fork, or when two Python threads fit at once.
Nothing here relies on the GIL, so it holds on free-threaded Python too.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

Result = TypeVar("Result")


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="bgpath")  # threads start on demand


if hasattr(os, "register_at_fork"):  # a child inherits no threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def submit(task: Callable[[], Result]) -> Future[Result] | None:
    """Start a task on another thread. There are none to be had once the main thread has ended."""
    gate = threading.Lock()
    accepted = False

    def if_accepted() -> Any:  # the pool queues a task even when it then fails to start a thread for it
        with gate:
            wanted = accepted
        return task() if wanted else None

    with gate, suppress(RuntimeError):
        future = _pool().submit(if_accepted)
        accepted = True
        return future
    return None


class _Chunks:
    """The slices of `range(length)`, for several threads to share until one of them fails."""

    def __init__(self, length: int, size: int) -> None:
        self.count = -(-length // size)
        self._length = length
        self._size = size
        self._claimed = 0
        self._lock = threading.Lock()
        self._cancelled = False

    def _slice(self, number: int) -> slice:
        start = number * self._size
        return slice(start, min(start + self._size, self._length))

    def unclaimed(self) -> Iterator[slice]:
        """Each slice goes to exactly one of the threads that call this: the first to ask."""
        while not self._cancelled:
            with self._lock:
                number = self._claimed
                self._claimed += 1
            if number >= self.count:
                return
            yield self._slice(number)

    def every(self, step: int, first: int) -> Iterator[slice]:
        """Every `step`-th slice, from the `first` on."""
        for number in range(first, self.count, step):
            if self._cancelled:
                return
            yield self._slice(number)

    def run(self, work: Callable[[], object], threads: int) -> None:
        """Call `work` on this thread, and on those of `threads - 1` others that start before it is done."""

        def work_or_cancel() -> None:
            try:
                work()
            except BaseException:  # Ctrl-C included: the other threads stop after their present slice
                self._cancelled = True
                raise

        workers = [submit(work_or_cancel) for _ in range(threads - 1)]
        work_or_cancel()
        try:
            for worker in workers:
                if worker is not None and not worker.cancel():
                    worker.result()
        finally:
            self._cancelled = True


def in_chunks(task: Callable[[Iterator[slice]], object], length: int, chunk: int, threads: int) -> None:
    """Run `task` on up to `threads` threads, the caller's included, sharing out slices of `range(length)`.

    Which thread gets which slice varies from run to run, so a sum over slices needs `sum_over_chunks`.
    """
    if 0 < length <= chunk:
        task(iter((slice(0, length),)))
        return
    chunks = _Chunks(length, chunk)
    chunks.run(lambda: task(chunks.unclaimed()), min(threads, chunks.count))


def sum_over_chunks(task: Callable[[Iterator[slice]], Any], length: int, chunk: int, threads: int) -> Any:
    """The sum of what `task` returns for fixed subsets of the slices of `range(length)`, one subset for each thread.

    The subsets and the order of the additions do not depend on timing, so a repeat gives the same bits.
    """
    chunks = _Chunks(length, chunk)
    subsets = _Chunks(min(threads, chunks.count), 1)
    partial_sums: list[Any] = [None] * subsets.count

    def work() -> None:
        for subset in subsets.unclaimed():
            partial_sums[subset.start] = task(chunks.every(subsets.count, subset.start))

    chunks.run(work, subsets.count)
    total = partial_sums[0]
    for partial_sum in partial_sums[1:]:
        total += partial_sum
    return total
