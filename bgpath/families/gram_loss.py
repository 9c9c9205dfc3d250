"""Least squares in terms of a Gram matrix G: eta is the coefficients themselves, and L = (1, -eta)' G (1, -eta) / 2."""

from __future__ import annotations

from functools import partial

import numpy as np

from bgpath._common.arrays import Matrix, Vector
from bgpath.families.gap_bounds import quadratic_gap
from bgpath.interfaces.loss import LossKernels, Response, make_loss, pad_rows, row_margins
from bgpath.runtime.jit import kernel, routine
from bgpath.runtime.simd import add_scaled, aligned, copy, dot_tile, fill, padded

PRODUCTS, DIAGONAL, SQUARE, SCRATCH = range(-4, 0)  # rows of `LossKernels.data` after G's own; the first is X'y
LOSS_ROUNDING = 1e-13  # of y'y: the loss is a difference of sums that large, each of up to thousands of terms


@routine
def _subtract_product(loss: LossKernels, vector: Vector, out: Vector) -> None:
    """Take G times `vector` from `out`, reading only the rows of G that it needs."""
    used = loss.places
    width = len(out)
    count = 0
    for j in range(width):
        if vector[j] != 0:
            used[count] = j
            count += 1
    for at in range(0, count - 3, 4):
        a, b, c, d = used[at], used[at + 1], used[at + 2], used[at + 3]
        rows = a * width, b * width, c * width, d * width
        add_scaled(out, 0, loss.data, rows, (-vector[a], -vector[b], -vector[c], -vector[d]), width)
    for j in used[count - count % 4 : count]:
        add_scaled(out, 0, loss.data, (j * width,), (-vector[j],), width)


@kernel
def _evaluate(loss: LossKernels, eta: Vector, residual: Vector, curvature: Matrix) -> float:
    """L = (y'y - eta . X'y - eta . residual) / 2, with residual = X'y - G eta."""
    copy(loss.data[DIAGONAL], curvature[0])
    copy(loss.data[PRODUCTS], residual)
    _subtract_product(loss, eta, residual)
    explained = dot_tile(eta, (0,), loss.data[PRODUCTS], (0,), len(eta))[0]
    return max(loss.data[SQUARE, 0] - explained - dot_tile(eta, (0,), residual, (0,), len(eta))[0], 0.0) / 2


@kernel
def _hessian(loss: LossKernels, curvature: Matrix, vector: Vector) -> None:
    """H v = G v."""
    scratch = loss.data[SCRATCH]
    for j in range(len(vector)):
        scratch[j] = -vector[j]
    fill(vector, 0.0)
    _subtract_product(loss, scratch, vector)


def write_gram(gram: Matrix, loss: LossKernels) -> None:
    """Turn a loss from `from_gram` into that of another Gram matrix of the same size."""
    data = loss.data
    d = len(gram) - 1
    data[: d + 1, :d] = gram[:, :d]
    data[DIAGONAL, :d] = gram.diagonal()[:d]
    data[SQUARE, 0] = gram[d, d]


def from_gram(gram: Matrix) -> Response:
    """The last row and column of `gram` are the response's. One fit at a time may use the result.

    Sweeps see only G's diagonal, so it suits columns that are far from copies, and sweeps that move few of them.
    """
    d = len(gram) - 1
    data = aligned((d - PRODUCTS, padded(d)))
    loss = make_loss(
        data,
        evaluate=_evaluate,
        gap=quadratic_gap,
        hessian=_hessian,
        places=np.empty(d, np.int64),
        quadratic=True,
        by_row=False,
        resolution=LOSS_ROUNDING * gram[d, d],
    )
    write_gram(gram, loss)
    every_row = np.ones(d, bool)
    margins = partial(row_margins, every_row, every_row)
    return Response(loss=loss, offset=pad_rows(np.zeros(d)), shift=np.zeros(1), margins=margins)
