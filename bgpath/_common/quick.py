"""Stand-ins for library calls whose fixed cost a small fit would notice. Each gives what the call that it names does.

A NumPy reduction takes two microseconds however short the array is, and a fit of one lambda has dozens of them.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Instance = TypeVar("Instance")
Value = TypeVar("Value")

_EMPTY_CSR = vars(sp.csr_array((1, 1)))


def greatest(array: NDArray[Any]) -> float:
    """`array.max()`."""
    return array.item(array.argmax())


def least(array: NDArray[Any]) -> float:
    """`array.min()`."""
    return array.item(array.argmin())


def all_true(flags: NDArray[np.bool_]) -> bool:
    """`flags.all()`."""
    return not flags.size or flags.item(flags.argmin())


def any_true(flags: NDArray[np.bool_]) -> bool:
    """`flags.any()`."""
    return flags.size > 0 and flags.item(flags.argmax())


def filled(size: int, value: float, dtype: type = np.float64) -> NDArray[Any]:
    """`np.full(size, value, dtype)`."""
    array: NDArray[Any] = np.empty(size, dtype)
    array.fill(value)
    return array


def constant(value: float, *shape: int) -> NDArray[np.float64]:
    """`np.broadcast_to(value, shape)`: a read-only array that stores its one value once."""
    return np.ndarray(shape, np.float64, struct.pack("d", value), 0, (0,) * len(shape))


def replaced(instance: Instance, **changes: Any) -> Instance:
    """`dataclasses.replace`, where neither the constructor nor a cached property looks at the fields that change."""
    other = object.__new__(type(instance))
    vars(other).update(vars(instance), **changes)
    return other


class lazy(Generic[Value]):
    """`functools.cached_property`, which on Python 3.11 holds one lock for all instances while it computes.

    Besides the time, that would leave fits in lock step waiting for each other.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


def csr_array(values: NDArray[Any], columns: NDArray[np.int64], starts: NDArray[np.int64], width: int) -> sp.csr_array:
    """`sp.csr_array((values, columns, starts), shape)`, for arrays that are known to be valid."""
    matrix = object.__new__(sp.csr_array)
    vars(matrix).update(_EMPTY_CSR, data=values, indices=columns, indptr=starts, _shape=(len(starts) - 1, width))
    return matrix
