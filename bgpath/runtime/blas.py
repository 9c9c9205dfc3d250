"""The thread limits of the BLAS libraries that NumPy and SciPy load."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (the controller sees only the libraries that are loaded)
    from threadpoolctl import ThreadpoolController

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    return [library for library in found if library.num_threads is not None]


def _set_limit(library: Any, limit: int) -> None:
    # From threadpoolctl 3.8, OpenBLAS's public setter ignores every thread but the one that called it first.
    # Here one thread may lower the limit and another restore it.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(limit)


def _has_limit_per_thread(library: Any) -> bool:
    return library.internal_api == "mkl" or getattr(library, "threading_layer", None) == "openmp"


class _Limits:
    """Keeps BLAS at one thread while any thread asks for that. The lock guards the count, never the work."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests: list[int] = []  # the asking thread of each request that has not ended
        self._original: list[tuple[Any, int]] = []  # each library and its limit, before the first of those

    def original(self) -> list[tuple[Any, int]]:
        """Each library with its limit, as the user has set it."""
        libraries = _libraries()
        with self._lock:
            return self._original if self._requests else [(library, library.num_threads) for library in libraries]

    def lower(self) -> None:
        libraries = _libraries()
        with self._lock:
            if not self._requests:
                self._original = [(library, library.num_threads) for library in libraries]
            self._requests.append(threading.get_ident())
            for library in libraries:
                if library.num_threads != 1:
                    _set_limit(library, 1)

    def restore(self) -> None:
        with self._lock:
            self._requests.remove(threading.get_ident())
            self._restore_unless_requested()

    def _restore_unless_requested(self) -> None:
        requested_here = threading.get_ident() in self._requests
        for library, limit in self._original:
            requested = requested_here if _has_limit_per_thread(library) else bool(self._requests)
            if not requested and library.num_threads == 1:  # any other limit is a newer one of the user's
                _set_limit(library, limit)

    def after_fork(self) -> None:
        """Only the thread that forked lives on in the child, so the others' requests end."""
        self._lock = threading.Lock()
        if self._requests:
            self._requests = [thread for thread in self._requests if thread == threading.get_ident()]
            self._restore_unless_requested()


_limits = _Limits()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limits.after_fork)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on its caller's thread. Any number of threads can be inside at once.

    BLAS's own threads would spin against ours long after each call, and their number decides the order of its sums.
    """
    _limits.lower()
    try:
        yield
    finally:
        _limits.restore()


def threadpoolctl_limit(below: float = math.inf) -> int | None:
    """The fewest threads that a BLAS library may use, which is where `threadpoolctl.threadpool_limits` shows.

    A limit from a library's own variable, such as OPENBLAS_NUM_THREADS, is meant for that library and is left out.
    So is one that is not `below` some number.
    """
    limits = [
        limit
        for library, limit in _limits.original()
        if 0 < limit < below and os.environ.get(f"{library.internal_api.upper()}_NUM_THREADS") != str(limit)
    ]
    return min(limits, default=None)
