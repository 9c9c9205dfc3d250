"""What the solver needs of a loss L(eta), where eta is the linear predictor of every row.

L is convex, smooth, and half the mean deviance, so its infimum is 0. With several outputs, eta holds the rows of one
output after those of another.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bgpath._common.arrays import Flags, IndexMatrix, Indices, Matrix, Vector
from bgpath.runtime.jit import address, kernel, virtual
from bgpath.runtime.simd import aligned, padded
from bgpath.runtime.structs import by_reference

MAX_OUTPUTS = 1000  # classes or responses; more are nearly always measurements taken for labels, or a transposed y


@by_reference
class LossKernels(NamedTuple):
    """A family's kernels and their data. Rows are padded to whole cache lines, with weight 0."""

    data: Matrix  # this and the next are the family's own, which the solver never reads
    places: Indices
    quadratic: bool  # whether the Hessian is the same everywhere
    diagonal: bool  # whether it is diagonal
    by_row: bool  # whether L is a sum over rows. If not, its Hessian's products may suffer from cancellation.
    # Whether L may hold exponentials of eta, which round as if eta had a term of size 1. If not, eta has y's units.
    exponential: bool
    resolution: float  # differences in the loss below this are rounding, however small the loss is
    evaluate: int
    hessian: int
    gap: int
    line_minimum: int  # 0 if backtracking serves


class DualPoint(NamedTuple):
    """The dual point `scale * projected`, where projected = residual - H v for a change v in eta."""

    residual: Vector  # -L'(eta)
    projected: Vector  # orthogonal to the unpenalised columns
    scale: float  # s, from 0 to 1
    loss: float  # L(eta)
    # v'Hv, which is Newton's decrement squared. Unless L is quadratic, it is infinite if some |v_i| may be above 1/2.
    decrement: float


@virtual
def evaluate_loss(at: int, loss: LossKernels, eta: Vector, residual: Vector, curvature: Matrix) -> float:
    """L(eta). Writes -L' to `residual`, and what `apply_hessian` needs to `curvature`.

    Row 0 of `curvature` is the Hessian's diagonal, or an upper bound on it. Where that may be zero, a family can
    use a small positive number instead, here and in `apply_hessian`, if its gap allows for that.
    """
    raise NotImplementedError


@virtual
def apply_hessian(at: int, loss: LossKernels, curvature: Matrix, vector: Vector) -> None:
    """Multiply `vector`, in place, by the Hessian at the point where `curvature` was written."""
    raise NotImplementedError


@virtual
def loss_gap(at: int, loss: LossKernels, curvature: Matrix, dual: DualPoint, sharp: bool) -> float:
    """An upper bound on the loss's share of the duality gap, L(eta) + L*(-u) + u . eta, at the dual point u.

    It is infinite if -u may lie outside the domain of the conjugate L*. `sharp` asks for any tighter bound that
    would cost too much to compute in every round. A family may shrink u further, if it adds what that can cost the
    penalty's share: see `families.row_sums.cost_of_shrinking`.
    """
    raise NotImplementedError


@virtual
def line_minimum(
    at: int,
    loss: LossKernels,
    eta: Vector,
    change: Vector,
    rise: float,
    trial: Vector,
    residual: Vector,
    curvature: Matrix,
) -> float:
    """The t from 0 to 1 that minimises L(eta + t change) + t rise. The last three arguments are scratch.

    It is for a loss that is straight in most rows. Backtracking would seldom land where the next row bends.
    """
    raise NotImplementedError


@kernel
def diagonal_hessian(loss: LossKernels, curvature: Matrix, vector: Vector) -> None:
    for i in range(len(vector)):
        vector[i] *= curvature[0, i]


def pad_rows(*rows: NDArray[Any]) -> Matrix:
    table = aligned((len(rows), padded(len(rows[0]))))
    for k, row in enumerate(rows):
        table[k, : len(row)] = row
    return table


def make_loss(
    data: Matrix,
    *,
    evaluate: Any,
    gap: Any,
    hessian: Any = diagonal_hessian,
    line_search: Any = None,
    places: Indices | None = None,
    quadratic: bool = False,
    by_row: bool = True,
    exponential: bool = True,
    resolution: float = 0.0,
) -> LossKernels:
    """The kernels answer `evaluate_loss`, `loss_gap`, `apply_hessian` and `line_minimum`."""
    return LossKernels(
        data=data,
        places=np.empty(0, np.int64) if places is None else places,
        quadratic=quadratic,
        diagonal=hessian is diagonal_hessian,
        by_row=by_row,
        exponential=exponential and not quadratic,
        resolution=float(resolution),
        evaluate=address(evaluate_loss, evaluate),
        hessian=address(apply_hessian, hessian),
        gap=address(loss_gap, gap),
        line_minimum=0 if line_search is None else address(line_minimum, line_search),
    )


def row_margins(floored: Flags, capped: Flags) -> IndexMatrix:
    """`Response.margins` for the rows whose loss grows without end as eta falls, and those whose does as it rises."""
    up, down = np.flatnonzero(floored), np.flatnonzero(capped)
    return np.array([np.append(up, np.full(len(down), -1)), np.append(np.full(len(up), -1), down)])


class Response(NamedTuple):
    """A family bound to one response."""

    loss: LossKernels
    offset: Matrix  # a padded row for each output; the solver's eta is offset + intercept + X w
    shift: Vector  # for each output, a part of the intercept that has been moved into the offset or the response
    # Pairs (a, b) of indices into eta, one to a column, where -1 stands for a constant. The loss never rises along a
    # direction if, and only if, no eta[a] - eta[b] falls along it.
    margins: Callable[[], IndexMatrix]
    curvature_rows: int = 1
    classes: NDArray[Any] | None = None  # the user's labels
    baseline: Callable[[Matrix, Vector], Any] | None = None  # from rows of eta and their intercepts
    unit: float = 1.0  # what y was divided by, and so what the solver's coefficients and lambdas are measured in
    shift_invariant: bool = False  # whether adding one number to all of a row's outputs leaves the loss unchanged
    grouped: bool = False  # whether the penalty acts on the norm of each feature's coefficients over the outputs
    target: Vector | None = None  # y as the solver has it, if L is weighted least squares with one output
    output_names: tuple[str, ...] | None = None  # of the columns of y, if each is an output
    is_least_squares: bool = False  # whether L is the Gaussian family's, with any number of outputs
    error_size: float = 0.0  # of a typical y - eta, in the solver's units, if another loss has taken `shift` out of y
