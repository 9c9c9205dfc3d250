"""The true objective, by which every move is judged."""

from __future__ import annotations

from bgpath._common.arrays import Indices, Vector
from bgpath._solver.linalg.parallel_ops import combine
from bgpath._solver.subproblem.approximate import approximate_eta
from bgpath._solver.subproblem.grouped.norms import value_of_norms
from bgpath._solver.subproblem.state import Point, Step, Subproblem
from bgpath.interfaces.loss import evaluate_loss
from bgpath.interfaces.penalty_kernels import penalty_value
from bgpath.runtime.jit import each, inlined, routine
from bgpath.runtime.simd import copy


@inlined
def evaluate_penalty(sub: Subproblem, coef: Vector, candidates: Indices) -> float:
    """f(coef) - f(0)."""
    penalised = candidates[sub.n_free :]
    if sub.is_grouped:
        return value_of_norms(sub.grouped.kernels.value, sub, coef, penalised)
    return penalty_value(sub.penalty.value, sub.penalty, coef, penalised)


@routine
def evaluate_trial(
    sub: Subproblem, point: Point, step: Step, candidates: Indices, lam: float, may_approximate: bool
) -> tuple[float, float]:
    """The loss and the objective at `step.trial`.

    It computes the point's eta, residual and curvature afresh, so that no rounding error builds up in them.
    """
    point.control.eta_is_approximate = may_approximate and sub.reference.eta != 0
    if point.control.eta_is_approximate:
        approximate_eta(sub.reference.eta, sub, point, step, candidates)
    else:
        n_nonzero = 0
        for j in each(candidates):
            if step.trial[j] != 0:
                step.listed[n_nonzero] = j
                n_nonzero += 1
        copy(sub.offset, point.eta)
        combine(sub.team, sub.columns, step.listed[:n_nonzero], step.trial, point.eta)
    loss = evaluate_loss(sub.loss.evaluate, sub.loss, point.eta, point.residual, point.curvature)
    return loss, loss + lam * evaluate_penalty(sub, step.trial, candidates)


@routine
def evaluate_exactly(sub: Subproblem, point: Point, step: Step, candidates: Indices, lam: float) -> tuple[float, float]:
    """`evaluate_trial` at the point itself."""
    for j in each(candidates):
        step.trial[j] = point.coef[j]
    return evaluate_trial(sub, point, step, candidates, lam, False)
