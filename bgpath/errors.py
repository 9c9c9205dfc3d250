"""What bgpath raises and warns about."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_collected: ContextVar[list[Warning] | None] = ContextVar("collected", default=None)


class InputError(ValueError):
    """An argument or a file cannot be used. The message names the cause."""


class _AboutColumns(Exception):
    """`columns` holds the numbers of the columns that the message names."""

    def __init__(self, message: str, columns: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.columns = tuple(map(int, columns))


class UnpenalisedColumnsError(_AboutColumns, InputError):
    """Some unpenalised columns leave the problem without a usable solution."""


class CollinearityWarning(_AboutColumns, UserWarning):
    """Some unpenalised columns are combinations of others but for rounding, and were held at zero."""


class ConvergenceWarning(UserWarning):
    """Some lambdas did not reach the tolerance. Their gaps say how near they came."""


class MemoryLimitWarning(UserWarning):
    """A path has ended at the user's `memory_limit`, or needs more than the default one."""


class NullModelWarning(UserWarning):
    """No column can improve on the null model, so every penalised coefficient is zero."""


class RoundingWarning(UserWarning):
    """The sums given to `fit_path_gram` are rounded, and that matters. `sums()` returns the xtx, xty and yty fitted."""

    def __init__(self, message: str, sums: Callable[[], tuple[Any, Any, Any]] | None = None) -> None:
        super().__init__(message)
        self.sums = sums


class SelectionWarning(UserWarning):
    """A model was chosen, but not quite as asked: no model has k features, say, or a fold had to be left out."""


@contextmanager
def collecting_warnings(into: list[Warning]) -> Iterator[None]:
    """Hold back this thread's calls of `warn`, for the thread that the user called bgpath on to repeat."""
    token = _collected.set(into)
    try:
        yield
    finally:
        _collected.reset(token)


def warn(warning: Warning) -> None:
    """Warn at the line of the user's program that called bgpath."""
    if (collected := _collected.get()) is not None:
        collected.append(warning)
        return
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(os.path.dirname(__file__)):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)
