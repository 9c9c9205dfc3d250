"""The sweep for grouped outputs: proximal gradient steps on the quadratic model.

For a feature with gradient G_j, bound the model's curvature by a number h_j, and let T_j = W_j + G_j / h_j, clipped to
any sign constraints. The step minimises the sum of h_j |W_j - T_j|^2 / 2, plus lambda f(a). Its W_j points along T_j,
which leaves a problem in the norms alone: the sum of h_j (a_j - |T_j|)^2 / 2, plus lambda f(a). That is the penalty's
own sweep, with the identity for its design matrix.

A separable f takes one feature at a time, which is block coordinate descent (Simon, Friedman and Hastie, 2013,
arXiv:1311.6529). Any other takes them all at once, and raises h by backtracking (Beck and Teboulle, 2009,
SIAM J. Imaging Sci. 2, 183).
"""

from __future__ import annotations

from bgpath._common.arrays import Indices
from bgpath._solver.subproblem.grouped.norms import (
    CHANGE,
    COEF_NORM,
    FEATURES,
    GRADIENT,
    NORM_GRADIENT,
    NORM_IMAGE,
    NORM_RESIDUAL,
    PROPOSAL,
    STEP_CURVATURE,
    UNDUPLICATED,
    clip_to_signs,
    half_squared_angle,
    list_features,
    norm_of,
    rescale,
    variables_of,
)
from bgpath._solver.subproblem.state import Subproblem
from bgpath.designs.column_lists import dots
from bgpath.interfaces.penalty_kernels import SETTLED, penalty_sweep
from bgpath.interfaces.quadratic_model import QuadraticModel, curvature_of_sum, set_coef
from bgpath.runtime.jit import inlined, kernel, routine, virtual
from bgpath.runtime.simd import copy

JOINT_STEPS = 3  # in a sweep over all features at once, as each is shorter than a pass of coordinate descent
BACKTRACKING_FACTOR = 1.5  # times the curvature that a refused step has met


@routine
def _propose(sub: Subproblem, model: QuadraticModel, features: Indices, lam: float, inflation: float) -> float:
    """Put the proximal step's coefficients in PROPOSAL, and return a lower bound on the decrease in its model.

    h_j is `inflation` times the feature's largest diagonal entry.
    """
    reals = sub.grouped.reals
    decrease = 0.0
    for first in features:
        curvature = 0.0
        for j in range(first, first + sub.n_outputs):
            curvature = max(curvature, inflation * model.diagonal[j])
        for j in range(first, first + sub.n_outputs):
            step = reals[GRADIENT, j] / curvature if curvature > 0 else 0.0
            reals[PROPOSAL, j] = clip_to_signs(sub, j, model.coef[j] + step)
        coef = model.coef[variables_of(sub, first)]
        unshrunk = reals[PROPOSAL][variables_of(sub, first)]  # T_j
        coef_norm = norm_of(coef)
        unshrunk_norm = norm_of(unshrunk)
        if unshrunk_norm == 0:  # the norm can only fall, along the direction that it has
            copy(coef, unshrunk)
        elif coef_norm > 0:  # what turning towards T_j gains by itself
            angle = half_squared_angle(coef, coef_norm, unshrunk, unshrunk_norm)
            decrease += curvature * coef_norm * unshrunk_norm * angle
        reals[COEF_NORM, first] = coef_norm
        reals[STEP_CURVATURE, first] = curvature
        reals[NORM_RESIDUAL, first] = reals[NORM_GRADIENT, first] = curvature * (unshrunk_norm - coef_norm)

    model_of_norms = QuadraticModel(
        columns=sub.grouped.identity,
        coef=reals[COEF_NORM],
        residual=reals[NORM_RESIDUAL],
        weights=reals[STEP_CURVATURE],
        diagonal=reals[STEP_CURVATURE],
        gradient=reals[NORM_GRADIENT],
        duplicate_of=sub.grouped.lists[UNDUPLICATED],
        image=reals[NORM_IMAGE],
    )
    decrease += penalty_sweep(sub.penalty.sweep, sub.penalty, model_of_norms, features, lam, True)
    for first in features:
        rescale(reals[PROPOSAL][variables_of(sub, first)], reals[COEF_NORM, first])
    return decrease


@routine
def _curvature_ratio(sub: Subproblem, model: QuadraticModel, features: Indices, variables: Indices) -> float:
    """The model's curvature along the proposed step, over what the step assumed."""
    reals = sub.grouped.reals
    assumed = 0.0
    for first in features:
        for j in range(first, first + sub.n_outputs):
            reals[CHANGE, j] = reals[PROPOSAL, j] - model.coef[j]
            assumed += reals[STEP_CURVATURE, first] * reals[CHANGE, j] ** 2
    return curvature_of_sum(model, variables, reals[CHANGE]) / assumed if assumed > 0 else 0.0


@routine
def _proximal_step(sub: Subproblem, model: QuadraticModel, features: Indices, variables: Indices, lam: float) -> float:
    """Move some features, which have these variables. Returns a lower bound on the decrease."""
    dots(model.columns, variables, model.residual, sub.grouped.reals[GRADIENT])
    inflation = 1.0
    while True:
        decrease = _propose(sub, model, features, lam, inflation)
        if inflation >= len(features):  # by the Cauchy-Schwarz inequality, this is always enough
            break
        ratio = _curvature_ratio(sub, model, features, variables)
        if not ratio > 1:
            break
        inflation = min(inflation * ratio * BACKTRACKING_FACTOR, len(features))
    for j in variables:
        set_coef(model, j, sub.grouped.reals[PROPOSAL, j])
    return decrease


@inlined
def _is_unsettled(sub: Subproblem, model: QuadraticModel, first: int, lam: float) -> bool:
    """Whether a step would change a feature's norm by a fraction too large for Newton's method."""
    norm = norm_of(model.coef[variables_of(sub, first)])
    excess = norm_of(model.gradient[variables_of(sub, first)]) - lam * sub.penalty.threshold[first]
    if norm == 0:
        return excess > 0
    return not abs(excess) < SETTLED * norm * model.diagonal[first]


@virtual
def sweep_features(
    at: int, sub: Subproblem, model: QuadraticModel, penalised: Indices, lam: float, full_sweep: bool
) -> float:
    raise NotImplementedError


@kernel
def sweep(sub: Subproblem, model: QuadraticModel, penalised: Indices, lam: float, full_sweep: bool) -> float:
    """`penalty_sweep`. Unless `full_sweep`, the features that have settled rest."""
    features = sub.grouped.lists[FEATURES, : list_features(sub, penalised)]
    n_outputs = sub.n_outputs
    decrease = 0.0
    if sub.grouped.separable:
        for i in range(len(features)):
            variables = penalised[i * n_outputs : (i + 1) * n_outputs]
            if full_sweep or _is_unsettled(sub, model, features[i], lam):
                decrease += _proximal_step(sub, model, features[i : i + 1], variables, lam)
    else:
        for _ in range(JOINT_STEPS):
            decrease += _proximal_step(sub, model, features, penalised, lam)
    return decrease
