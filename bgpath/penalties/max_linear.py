"""The largest of several weighted L1 norms.

It is a weighted lasso with weights V'theta, at the multipliers theta, in the simplex, that make that largest.
The multipliers are the penalty's state: any theta gives a valid gap and a safe screen, and the right one a tight one.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from bgpath import checks
from bgpath.designs.columns import dot
from bgpath.errors import InputError
from bgpath.penalties.base import EVERY, NOISE, Face, Limits, Model, Penalty, Term, link
from bgpath.penalties.l1 import WeightedL1
from bgpath.penalties.steps import add_member, is_capped, move_one, of_class, room, stiffness_along
from bgpath.runtime.jit import Indices, Matrix, Vector, kernel, routine

MAX_PIECES = 2000
WEIGHT, SIZE, AIM, DIRECTION, START, TOTAL = range(6)  # rows of `reals`; the last is by piece


@routine
def _weigh(term: Term, live: Indices) -> None:
    """Set WEIGHT to factor * V'theta."""
    count = term.state.shape[1]
    for j in live:
        k, term.reals[WEIGHT, j] = term.classes[j], 0.0
        for piece in range(count):
            term.reals[WEIGHT, j] += term.state[k, piece] * term.pieces[k * count + piece, j]


@routine
def _largest(term: Term, coef: Vector, which: Indices, k: int) -> int:
    """Set TOTAL to the value of each piece of class k, and return the largest's number."""
    count, best = term.state.shape[1], 0
    for piece in range(count):
        row, total = term.pieces[k * count + piece], 0.0
        for j in which:
            total += row[j] * abs(coef[j])
        term.reals[TOTAL, piece] = total
        best = piece if total > term.reals[TOTAL, best] else best
    return best


@kernel
def _value(term: Term, coef: Vector, live: Indices) -> float:
    total = 0.0
    for k in range(len(term.pieces) // term.state.shape[1]):
        best = _largest(term, coef, live, k)
        total += term.reals[TOTAL, best]
    return total


@kernel
def _face(term: Term, coef: Vector, live: Indices, face: Face) -> tuple[int, int]:
    _weigh(term, live)
    count = 0
    for j in live:
        if coef[j] != 0 and not is_capped(term, j, coef[j]):
            count = add_member(term, face, count, j, coef[j], True)
            face.slope[j], face.bend[j] = math.copysign(term.reals[WEIGHT, j], coef[j]), 0.0
    return count, 0


@kernel
def _gap(term: Term, coef: Vector, gradient: Vector, live: Indices, lam: float) -> tuple[float, float]:
    _weigh(term, live)
    top, earned = lam, 0.0
    for j in live:
        pull, weight = gradient[j], term.reals[WEIGHT, j]
        if coef[j] * pull >= 0 and abs(coef[j]) >= room(term, j, pull) * (1 - 1e-14):  # the bound takes the rest
            pull = math.copysign(min(abs(pull), lam * weight), pull)
        top, earned = max(top, abs(pull) / weight), earned + pull * coef[j]
    return lam / top, lam * _value(term, coef, live) - lam / top * earned


@routine
def _shrink(term: Term, model: Model, which: Indices, lam: float) -> float:
    """Set SIZE to where each variable would go on its own at the current multipliers. Returns the squared move."""
    _weigh(term, which)
    square = 0.0
    for j in which:
        aim, threshold = term.reals[AIM, j], lam * term.reals[WEIGHT, j] / model.diagonal[j]
        size = abs(aim) - threshold if abs(aim) > threshold * (1 + NOISE) else 0.0
        term.reals[SIZE, j] = math.copysign(min(size, room(term, j, aim)), aim)
        square += model.diagonal[j] * (term.reals[SIZE, j] - model.coef[j]) ** 2
    return square


@routine
def _prox(term: Term, model: Model, which: Indices, k: int, lam: float) -> None:
    """The proximal step in the Hessian's diagonal, by trading multipliers between two pieces at a time."""
    theta, totals, sizes, first = term.state[k], term.reals[TOTAL], term.reals[SIZE], k * term.state.shape[1]
    up = down = 0
    traded = before = 0.0
    for _ in range(50 + 20 * len(theta)):
        square, best = _shrink(term, model, which, lam), _largest(term, sizes, which, k)
        if totals[down] - totals[up] > before / 2 > 0:  # the last trade overshot
            traded /= 2
            theta[up], theta[down] = theta[up] - traded, theta[down] + traded
            continue
        up = down = best
        for piece in range(len(theta)):
            down = piece if theta[piece] > 0 and totals[piece] < totals[down] else down
        before, stiffness = totals[up] - totals[down], 1e-300
        if before <= max(0.02 * square / lam, 1e-15 * totals[up]):
            return
        for j in which:
            if 0 < abs(sizes[j]) < room(term, j, sizes[j]):
                stiffness += lam * (term.pieces[first + up, j] - term.pieces[first + down, j]) ** 2 / model.diagonal[j]
        traded = min(before / stiffness, theta[down])
        theta[up], theta[down] = theta[up] + traded, theta[down] - traded


@kernel
def _sweep(term: Term, model: Model, live: Indices, lam: float, thorough: bool) -> float:
    """A proximal step for each class, cut short where the columns' correlation says so."""
    sizes, direction, start, decrease = term.reals[SIZE], term.reals[DIRECTION], term.reals[START], 0.0
    for k in range(len(term.pieces) // term.state.shape[1]):
        which, count = term.lists[0, : of_class(term, live, k, term.lists[0])], 0
        for j in which:
            gradient = model.gradient[j] if k == 0 else dot(model.columns, j, model.residual)
            sizes[j] = start[j] = model.coef[j]
            direction[j], term.reals[AIM, j] = gradient, model.coef[j] + gradient / model.diagonal[j]
            term.lists[1, count] = j
            count += model.diagonal[j] > 0
        _prox(term, model, term.lists[1, :count], k, lam)
        pull = 0.0
        for j in which:
            pull, direction[j] = pull + direction[j] * (sizes[j] - start[j]), sizes[j] - start[j]
        new = _largest(term, sizes, which, k)
        price = term.reals[TOTAL, new]
        old = _largest(term, start, which, k)
        gain = pull - lam * (price - term.reals[TOTAL, old])
        if gain > 0:
            stiffness = stiffness_along(model, which, direction, pull, abs(pull) + gain)
            length = min(gain / stiffness, 1.0)
            for j in which:
                move_one(model, j, sizes[j] if length == 1 else start[j] + length * direction[j])
            decrease += length * gain / 2
    return decrease


class MaxLinear(Penalty):
    """The largest entry of V @ |w|, for a positive V with a column for each of X's."""

    def __init__(self, V: ArrayLike) -> None:
        self.V = checks.real_array("V", V).astype(np.float64, order="C")
        if self.V.ndim != 2 or not self.V.size:
            raise InputError(f"V must be a matrix with a row for each linear piece, but its shape is {self.V.shape}")
        if len(self.V) > MAX_PIECES:
            raise InputError(f"V has {len(self.V):,} rows; the limit is {MAX_PIECES:,}")
        checks.require("V", self.V, (self.V > 0) & (math.inf > self.V), "positive and finite")
        self._least = self.V.min(axis=0)

    def check_size(self, d: int) -> None:
        if self.V.shape[1] != d:
            raise InputError(f"MaxLinear's V has {self.V.shape[1]:,} columns, but there are {d:,} columns")

    def value(self, sizes: Vector) -> float:
        return float((self.V @ sizes).max())

    def slopes(self, d: int) -> tuple[Vector, Vector]:
        self.check_size(d)
        return self._least.copy(), self.V.max(axis=0)

    def pressure(self, sizes: Vector, which: Indices | slice = EVERY) -> Vector:
        return sizes / self._least[which]

    def lambda_max(self, sizes: Vector, which: Indices) -> float:
        """The linear programme: the least sum(m) with V'm >= sizes and m >= 0."""
        from scipy.optimize import linprog

        if not sizes.any():
            return 0.0
        cover = self.V[:, which[sizes > 0]] / sizes[sizes > 0]
        unit = cover.max(axis=0).min()  # lambda_max is at least its inverse
        limits = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
        cover = np.minimum(cover / unit, 1e12)
        m = np.maximum(linprog(np.ones(len(cover)), -cover.T, -np.ones(cover.shape[1]), options=limits).x, 0)
        return float(m.sum() / np.einsum("k,kj->j", m, cover).min() / unit)  # feasible, whatever the tolerance

    def initial_state(self) -> Vector:
        return np.full(len(self.V), 1 / len(self.V))

    def focus(self, states: Matrix) -> Penalty:
        return _Focused(self.V, self._least, states)

    def term(self, which: Indices, classes: Indices, limits: Limits) -> Term:
        count, size = len(self.V), len(which)
        pieces = np.zeros((classes.max(initial=0) + 1, count, size))
        pieces[classes, :, np.arange(size)] = (self.V[:, which] * limits.factor).T
        return Term(
            *link(_value, _gap, _sweep, _face),
            np.empty(0),
            limits,
            self._least[which] * limits.factor,
            linear=True,
            thorough=True,
            classes=classes,
            pieces=pieces.reshape(len(pieces) * count, size),
            reals=np.empty((6, max(size, count))),
            lists=np.empty((2, size + 1), np.int64),
        )


class _Focused(WeightedL1):
    """Screens with a lower bound on V'theta over some multipliers."""

    def __init__(self, V: Matrix, least: Vector, states: Matrix) -> None:
        self._V, self._least, self._shared = V, least, states.min(axis=0)

    def pressure(self, sizes: Vector, which: Indices | slice = EVERY) -> Vector:
        used = self._shared.nonzero()[0]
        weights = max(1 - self._shared.sum(), 0.0) * self._least[which]
        for piece in used:
            weights += self._shared[piece] * self._V[piece, which]
        return sizes / weights
