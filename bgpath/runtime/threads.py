"""Python threads around kernels that release the GIL.

Numba's own threading layers abort or hang after a fork, or when two Python threads fit at once.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

Result = TypeVar("Result")


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="bgpath")  # threads start on demand


@cache
def _blas() -> tuple[Any, threading.Lock]:
    import scipy.linalg  # noqa: F401  (the controller sees only the libraries that are loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController(), threading.Lock()


if hasattr(os, "register_at_fork"):  # a child inherits neither threads nor the right to their locks
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_blas.cache_clear)


def submit(task: Callable[[], Result]) -> Future[Result] | None:
    """Start a task on another thread. There are none to be had once the main thread has ended."""
    gate, accepted = threading.Lock(), False

    def if_accepted() -> Any:  # the pool queues a task even when it then fails to start a thread for it
        with gate:
            wanted = accepted
        return task() if wanted else None

    with gate, suppress(RuntimeError):
        future, accepted = _pool().submit(if_accepted), True
        return future
    return None


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_chunks(task: Callable[[Iterator[slice]], Result], length: int, chunk: int, threads: int) -> list[Result]:
    """Run `task` on up to `threads` threads, the caller's included, sharing out slices of `range(length)`."""
    starts = iter(range(0, length, chunk))

    def work() -> Result:
        return task(slice(start, min(start + chunk, length)) for start in starts)

    helpers = [submit(work) for _ in range(min(threads, -(-length // chunk)) - 1)]
    try:
        results = [work()]
    finally:
        for _ in starts:  # after Ctrl-C, leave the helpers nothing to take
            pass
    return results + [helper.result() for helper in helpers if helper and not helper.cancel()]


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on its caller's thread: its own threads would spin against ours long after each call."""
    controller, lock = _blas()
    with lock, controller.limit(limits=1, user_api="blas"):
        yield
