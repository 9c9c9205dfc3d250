"""The KKT check of a batch of solutions, on the columns outside the working set.

A column is screened out once an upper bound on its gradient proves that its KKT ratio is at most 1 throughout the
batch. Unlike the SAFE rules, this checks solutions after they are found.

Four bounds are tried, each only on the columns that the one before has left unscreened:

1. the bound carried forward from the previous batch, which reads nothing;
2. a scan against a few evenly spaced residuals of the batch, the anchors, between which the path is nearly straight;
3. a scan against all of them, which may read a low-precision copy of X with a known error (`designs.sketch`);
4. the exact gradient.

So no column is ever left out wrongly. A "residual" here is a row of `SolutionBatch.duals`: the weighted residual,
projected off the unpenalised columns and divided by its lambda. It holds the rows of one output after those of
another. All outputs share each scan. With grouped outputs, a feature's first variable stands for all of its own.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from bgpath._common.arrays import Indices, Matrix, Vector
from bgpath._solver.problem import Problem, norms_over_outputs
from bgpath._solver.screening.gradient_bounds import GradientBounds, carry_forward, extrapolate, tighten
from bgpath.designs.requests import ProductsRequest, ScanRequest
from bgpath.designs.sketch import HIGHEST, LOWEST
from bgpath.interfaces.penalty import EVERY, Penalty
from bgpath.runtime.simd import aligned

# The cost of scanning, in products of one value of X with one of a residual.
_SECOND_SCAN = 1 << 21  # the fixed cost of one more scan
_COLUMN_OVERHEAD = 100  # the fixed cost of each column
_MOST_ROWS_COUNTED = 1000  # beyond this, finding the anchors' errors grows with the rows as fast as the saving does

# Anchors are added, or removed, when the second scan's avoidable work is this fraction of what they would cost.
_ADD_ANCHORS = 0.7
_REMOVE_ANCHORS = 0.03


class Screen:
    """Bounds on every variable's gradient. It starts by scanning all of X against one residual."""

    def __init__(self, problem: Problem, residual: Vector) -> None:
        self.problem = problem
        design = problem.design
        n, d = design.shape
        # By output and column: at least |gradient| / (lambda * factor), for the residuals last checked.
        self.bounds = np.empty((problem.n_outputs, d))

        mean, std = design.unweighted_moments
        norm = std.copy() if problem.scaling.centre is mean else np.abs(mean - problem.scaling.centre) + std
        norm *= problem.screening_scale
        norm *= math.sqrt(n)
        root_length = design.root_lengths(problem.scaling.centre)
        height = len(residual) // problem.n_outputs
        self._outputs = [
            GradientBounds(
                scale=problem.screening_scale,
                norm=norm,
                root_length=root_length,
                bound=bound,
                product=np.empty(d),
                slack=np.empty(d),
                previous=np.empty(d),
                last_residual=np.empty(height),
                scratch=np.empty(height),
            )
            for bound in self.bounds
        ]
        self._n_anchors = design.scan_width
        every_column = [np.arange(d)] * problem.n_penalty_terms
        self._scan(every_column, self._by_output(np.array([residual, residual])))

    def _by_output(self, residuals: Matrix) -> list[Matrix]:
        n_outputs = len(self._outputs)
        if n_outputs == 1:
            return [np.ascontiguousarray(residuals)]
        by_output = aligned((n_outputs, len(residuals), residuals.shape[1] // n_outputs), zero=False)
        by_output[:] = residuals.reshape(len(residuals), n_outputs, -1).swapaxes(0, 1)
        return list(by_output)

    def _as_variables(self, by_term: Sequence[Indices]) -> Indices:
        """From some columns for each term of the penalty to their variables, in ascending order."""
        if len(by_term) == 1:
            return by_term[0]
        d = self.bounds.shape[1]
        return np.concatenate([term * d + columns for term, columns in enumerate(by_term)])

    def sizes(self, term: int) -> Vector:
        """By column: `bounds` as one term of the penalty sees them."""
        return norms_over_outputs(self.bounds[self.problem.outputs_of(term)])

    def _scan(self, by_term: Sequence[Indices], by_output: Sequence[Matrix], anchors: Indices | None = None) -> None:
        """Tighten the bounds of some columns for each term of the penalty, in one pass over X.

        The scan is against the residuals numbered `anchors`, which by default are all of them.
        """
        problem = self.problem
        if anchors is None:
            anchors = np.arange(len(by_output[0]))
            scanned = by_output
        else:
            scanned = [residuals[anchors] for residuals in by_output]
        requests = [
            ScanRequest(by_term[0 if problem.grouped else output], problem.scaling.centre, residuals)
            for output, residuals in enumerate(scanned)
        ]
        scans = problem.design.answer(requests, problem.threads).results
        for bounds, residuals, request, scan in zip(self._outputs, by_output, requests, scans, strict=True):
            columns = request.which
            errors = np.empty(len(columns) if problem.bounded else 0)
            tighten(bounds, columns, scan, residuals, anchors, errors)
            if problem.bounded:
                scale = problem.screening_scale[columns]
                one_sided = problem.inward(scan[:, HIGHEST] * scale + errors, scan[:, LOWEST] * scale - errors, columns)
                bounds.bound[columns] = np.fmin(one_sided, bounds.bound[columns])  # which ignores a NaN

    def _violators(self, penalties: Sequence[Penalty], among: Sequence[Indices] | None = None) -> list[Indices]:
        """For each term, the columns whose bounds allow a KKT ratio above 1. They are known to be `among` these."""
        d = self.bounds.shape[1]
        found = []
        for term, penalty in enumerate(penalties):
            if among is None or 4 * len(among[term]) > d:  # it is quicker to test all than to pick out so many
                found.append(penalty.violators(self.sizes(term), 1.0))
            else:
                bounds = self.bounds[self.problem.outputs_of(term)]
                columns = among[term]
                found.append(columns[penalty.violators(norms_over_outputs(bounds.take(columns, axis=1)), 1.0, columns)])
        return found

    def _anchors_pay(self, n_columns: int, n_residuals: int) -> bool:
        """Whether to scan at the anchors first. That is never worth a second pass over an X that is not in memory."""
        design = self.problem.design
        cost_per_residual = n_columns * (min(design.shape[0], _MOST_ROWS_COUNTED) + _COLUMN_OVERHEAD)
        saving = cost_per_residual * (n_residuals - self._n_anchors)
        return design.scan_cost == 1 and saving > _SECOND_SCAN * self.problem.n_penalty_terms

    def _adjust_anchors(self, avoidable: float) -> None:
        """The more the path bends, the more anchors it needs. The `avoidable` work is in units of one anchor's."""
        width = self.problem.design.scan_width
        if avoidable > _ADD_ANCHORS * width:
            self._n_anchors += width
        elif avoidable < _REMOVE_ANCHORS * width and self._n_anchors > width:
            self._n_anchors -= width

    def unscreened(self, residuals: Matrix, states: Matrix) -> Indices:
        """The variables that bounds 1 to 3 cannot clear, for two or more residuals and the penalty's states there."""
        penalties = self.problem.linearized(states)
        by_output = self._by_output(residuals)
        count = len(residuals)

        for bounds, own_residuals in zip(self._outputs, by_output, strict=True):
            carry_forward(bounds, own_residuals)
        left = self._violators(penalties)
        n_after_carrying = sum(map(len, left))

        use_anchors = self._anchors_pay(n_after_carrying, count)
        if use_anchors:
            self._scan(left, by_output, np.arange(self._n_anchors) * (count - 1) // (self._n_anchors - 1))
            left = self._violators(penalties, left)
        n_after_anchors = sum(map(len, left))

        self._scan(left, by_output)
        left = self._violators(penalties, left)
        if use_anchors:
            self._adjust_anchors((n_after_anchors - sum(map(len, left))) * count / n_after_carrying)
        return self._as_variables(left)

    def gradient(self, variables: Indices, residuals: Matrix) -> Matrix:
        """The exact products of some variables, in ascending order, with a row for each residual."""
        problem = self.problem
        d = self.bounds.shape[1]
        edges = variables.searchsorted(np.arange(0, d * problem.n_outputs + 1, d)).tolist()
        requests = [
            ProductsRequest(variables[edges[output] : edges[output + 1]] - output * d, problem.scaling, own_residuals)
            for output, own_residuals in enumerate(self._by_output(residuals))
            if edges[output] < edges[output + 1]
        ]
        if not requests:
            return np.empty((len(residuals), 0))
        results = problem.design.answer(requests, problem.threads).results
        return results[0] if len(results) == 1 else np.concatenate(results, axis=1)

    def by_feature(self, columns: Indices, residuals: Matrix) -> Matrix:
        """`gradient` for all the variables of some columns, of shape (residuals, outputs, columns)."""
        problem = self.problem
        if problem.design.scans_exactly or not len(columns):  # it has kept each output's products with its own rows
            gradient = self.gradient(problem.variables(columns), residuals)
        else:  # each column is read once
            stacked = np.ascontiguousarray(residuals).reshape(len(residuals) * problem.n_outputs, -1)
            request = ProductsRequest(columns, problem.scaling, stacked)
            (gradient,) = problem.design.answer([request], problem.threads).results
        return gradient.reshape(len(residuals), problem.n_outputs, len(columns))

    def exact(self, variables: Indices, residuals: Matrix) -> Matrix:
        """What `sizes` bounds, for some variables in ascending order, with a row for each residual."""
        problem = self.problem
        if problem.grouped:
            return norms_over_outputs(problem.gradient_sizes(self.by_feature(variables, residuals), variables))
        return problem.gradient_sizes(self.gradient(variables, residuals), problem.split(variables)[1])

    def forecast(
        self, last_weight: float, previous_weight: float, cutoff: float, states: Matrix
    ) -> tuple[Indices, Vector]:
        """The variables whose KKT ratio is likely to pass `cutoff`, and those ratios, without reading X.

        The forecast is for the combination of the last two residuals checked that has these weights.
        """
        problem = self.problem
        guesses = np.empty(self.bounds.shape)
        for bounds, out in zip(self._outputs, guesses, strict=True):
            extrapolate(bounds, last_weight, previous_weight, problem.bounded, out)
        if problem.bounded:
            guesses = problem.inward(guesses, guesses, EVERY)
        by_term = []
        kkt_ratios = []
        for term, penalty in enumerate(problem.linearized(states)):
            abs_gradient = norms_over_outputs(guesses[problem.outputs_of(term)])
            columns = penalty.violators(abs_gradient, cutoff)
            by_term.append(columns)
            kkt_ratios.append(penalty.kkt_ratio(abs_gradient[columns], columns))
        return self._as_variables(by_term), kkt_ratios[0] if len(kkt_ratios) == 1 else np.concatenate(kkt_ratios)
