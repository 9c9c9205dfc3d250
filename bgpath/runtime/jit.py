"""The kinds of compiled function.

Kernels never allocate: Python owns every buffer. That frees them of reference counting, which would cost
more than the arithmetic on a small problem.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, wraps
from typing import Annotated, Any, NoReturn, TypeVar, cast, get_args, get_origin, get_type_hints

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from bgpath.errors import InputError
from bgpath.runtime import numba_compat as compat
from bgpath.runtime.cache import KernelCache
from bgpath.runtime.structs import MutableRecord, tuple_type

# An unsigned index skips Numba's test for a negative one, which is much of the cost of a scattered loop.
unsigned: Callable[[Any], int] = np.uint64  # type: ignore[assignment]

Function = TypeVar("Function", bound=Callable[..., Any])

# Callees inherit whichever of these is unset, so every function states all of them.
_OPTIONS = {"error_model": "numpy", "fastmath": False, "forceinline": False}
_OPTIONS |= compat.NO_REFERENCE_COUNTS | compat.NO_C_ENTRY_POINT


def _refuse_without_jit(*_: Any) -> NoReturn:
    raise InputError(
        "bgpath cannot fit while NUMBA_DISABLE_JIT is set: its kernels use vector instructions that have no "
        "Python form. Unset it, or set it to 0"
    )


def kernel(function: Function, *, cached: bool = True) -> Function:
    """Compile on first use, to be called from Python (without the GIL) or through a `virtual` call."""
    if numba.config.DISABLE_JIT:  # refused on use, so that saved models can still be loaded and applied
        return cast(Function, _refuse_without_jit)
    dispatcher = numba.njit(nogil=True, pipeline_class=compat.KernelCompiler, **_OPTIONS)(function)
    if cached:
        KernelCache(function).attach(dispatcher)
    return dispatcher


def routine(function: Function) -> Function:
    """Compile into the kernels that call it."""
    compat.register_routine(function, _OPTIONS)
    return function


def reduction(function: Function) -> Function:
    """A `routine` whose sums may be reordered, so that they vectorise."""
    compat.register_routine(function, _OPTIONS | {"fastmath": {"reassoc", "contract", "nsz"}})
    return function


def inlined(function: Function) -> Function:
    """A `routine` that is always inlined, so that loops around it vectorise. It may fuse multiplies and adds."""
    compat.register_routine(function, _OPTIONS | {"fastmath": {"contract"}, "forceinline": True})
    return function


@intrinsic
def each(_: Any, indices: Any) -> Any:
    """The same list of indices, `unsigned`."""
    return indices.copy(dtype=types.uint64)(indices), lambda context, builder, signature, values: values[0]


def numba_type(annotation: Any) -> Any:
    """The Numba type that a Python annotation stands for."""
    if get_origin(annotation) is Annotated:
        return get_args(annotation)[1]
    if get_origin(annotation) is tuple:
        return types.Tuple([numba_type(item) for item in get_args(annotation)])
    if issubclass(annotation, MutableRecord):
        return annotation.pointer_type
    if issubclass(annotation, tuple):
        fields = get_type_hints(annotation, include_extras=True).values()
        return tuple_type(annotation, [numba_type(field) for field in fields])
    return {float: types.float64, int: types.int64, bool: types.boolean, type(None): types.none}[annotation]


@cache
def signature_of(declaration: Callable[..., Any]) -> Any:
    """The signature of the kernels that answer a `virtual` call. It lacks the first argument, their address."""
    _, *arguments, result = get_type_hints(declaration, include_extras=True).values()
    return numba_type(result)(*map(numba_type, arguments))


def virtual(declaration: Function) -> Function:
    """Declare a call that kernels make through an address, which is its first argument.

    The solver is compiled once and meets each penalty and family only at run time. A new one, a user's own
    included, compiles just its few small kernels, and no user type ever enters the shared cache.
    """

    def type_call(context: Any) -> Any:
        @wraps(declaration)  # Numba matches arguments to the typer's signature
        def typer(*arguments: Any) -> Any:
            target = signature_of(declaration)
            return target.return_type(types.int64, *target.args)

        return typer

    def emit_call(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return compat.call_address(context, builder, values[0], signature_of(declaration), values[1:])

    type_callable(declaration)(type_call)
    lower_builtin(declaration, types.VarArg(types.Any))(emit_call)
    return declaration


def address(declaration: Callable[..., Any], implementation: Any) -> int:
    """Where a `kernel` lives, compiled to answer a `virtual` call. Valid while the kernel is."""
    try:
        return implementation.addresses[declaration]
    except (AttributeError, KeyError):
        pass
    if implementation is _refuse_without_jit:
        _refuse_without_jit()
    known = vars(implementation).setdefault("addresses", {})
    return known.setdefault(declaration, compat.compiled_address(implementation, signature_of(declaration)))
