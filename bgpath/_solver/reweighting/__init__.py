"""Concave penalties, by local linear approximation (Zou and Li, 2008, Ann. Statist. 36, 1509).

At a point w, a concave penalty lies below its tangent, which is a weighted lasso. That lasso is the *convex step* at w.
A point is stationary exactly when it solves its own convex step. So the convex solver serves as it is, with the
weights brought up to date whenever it asks anything of the penalty.

- `weights` has the penalty's shape, and what is kept of each solution.
- `kernels` reweight, and then pass the solver's questions on to the lasso's kernels.
- `acceleration` carries each Newton step on to the fixed point, which reweighting alone would approach slowly.
- `projection` makes the convex step's dual point.
- `certificate` proves the convex step's duality gap, and bounds the stationarity residual.
- `solve` puts these together for one lambda.

A *flat* coefficient is one so large that its weight is zero. The convex step leaves it unpenalised.
"""
