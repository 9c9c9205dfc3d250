"""The updated factor, against SciPy's factorisation of the matrix that it should stand for."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bgpath._solver.linalg import cholesky, constraints
from tests.support.kernels import kernel, on_team, team_of

append = kernel(cholesky.append)
add_solution = kernel(cholesky.add_solution)
close_holes = kernel(cholesky.close_holes)
delete = kernel(cholesky.delete)
has_small_pivot = kernel(cholesky.has_small_pivot)
pin = kernel(constraints.pin)
restart = kernel(cholesky.restart)
tie = kernel(constraints.tie)


class Tracked:
    """A factor of X'X on some variables. Each method makes one update, and checks what it promises."""

    def __init__(self, n_variables, seed=0, threads=1):
        self.rng = np.random.default_rng(seed)
        self.X = self.rng.standard_normal((3 * n_variables, n_variables))
        self.team = team_of(threads, 8)
        self.factor = cholesky.allocate(1, n_variables, np.ones((1, 8)))
        self.held = set()

    def pick(self, count):
        return self.rng.permutation(sorted(self.held))[:count].astype(np.int64)

    def append(self, count):
        entering = self.rng.permutation(sorted(set(range(self.X.shape[1])) - self.held))[:count].astype(np.int64)
        if self.factor.size[0] + len(entering) > len(self.factor.variable_at):
            self.grow(len(entering))
        for first in range(0, len(entering), len(self.factor.right_sides)):
            self.append_batch(entering[first : first + len(self.factor.right_sides)])

    def append_batch(self, batch):
        factor = self.factor
        size = factor.size[0]
        factor.right_sides[: len(batch), :size] = self.X[:, batch].T @ self.X[:, factor.variable_at[:size]]
        factor.right_sides[: len(batch), size : size + len(batch)] = np.tril(self.X[:, batch].T @ self.X[:, batch])
        if self.team.size > 1:
            on_team(self.team, append, factor, batch, cholesky.RIDGE)
        else:
            append(self.team, factor, batch, cholesky.RIDGE)
        factor.tie_hash[factor.position[batch]] = batch
        self.held |= set(batch)

    def grow(self, count):
        self.factor = cholesky.allocate(len(self.factor.variable_at) + count, 0, self.factor.curvature, self.factor)

    def delete(self, count):
        for j in self.pick(count):
            delete(self.factor, j)
            self.held.remove(j)

    def pin(self, count):
        pinned = self.pick(count)
        self.held -= set(pinned)
        rest = sorted(self.held)
        point, ends = self.rng.standard_normal((2, self.X.shape[1]))
        expected = point.copy()
        expected[rest] += np.linalg.lstsq(self.X[:, rest], self.X[:, pinned] @ (point - ends)[pinned])[0]
        expected[pinned] = ends[pinned]
        pin(self.factor, pinned, point, ends)
        assert_allclose(point, expected, atol=1e-9)

    def tie(self, _):
        if len(self.held) < 2:
            return
        representative, other = self.pick(2)
        ratio = self.rng.choice([-1.5, -1.0, 0.7, 1.0])
        point = self.rng.standard_normal(self.X.shape[1])
        fitted = self.X @ point
        earlier = min(representative, other, key=lambda j: self.factor.position[j])
        self.X[:, [representative, other]] = np.transpose(
            [self.X[:, representative] + ratio * self.X[:, other], self.X[:, earlier]]
        )
        tie(self.factor, representative, other, ratio, point)
        assert_allclose(self.X @ point, fitted, atol=1e-10)
        self.factor.tie_hash[self.factor.position[[representative, other]]] = representative, other

    def close_holes(self, _):
        close_holes(self.factor)
        assert self.factor.size[0] == len(self.held)

    def restart(self, count):
        restart(self.factor, np.full((1, 8), float(count)))
        self.held.clear()
        assert self.factor.size[0] == 0
        assert (self.factor.curvature == count).all()

    def check(self):
        factor = self.factor
        positions = np.flatnonzero(factor.inverse_diagonal)
        variables = factor.variable_at[positions]
        assert sorted(variables) == sorted(self.held) == list(np.flatnonzero(factor.position >= 0))
        assert_array_equal(factor.position[variables], positions)
        assert_array_equal(factor.tie_hash[positions], variables)

        H = self.X[:, variables].T @ self.X[:, variables]
        R = np.triu(factor.values[factor.origin[positions, None] + positions]) + np.diag(
            1 / factor.inverse_diagonal[positions]
        )
        assert_allclose(R, scipy.linalg.cholesky(H), atol=1e-9)

        right, out = self.rng.standard_normal((2, self.X.shape[1]))
        expected = out.copy()
        expected[variables] += np.linalg.solve(H, right[variables])
        add_solution(factor, right, out)
        assert_allclose(out, expected, atol=1e-10)


UPDATES = ["append", "delete", "pin", "tie", "close_holes", "restart", "grow"]


@pytest.mark.parametrize("size", [1, 2, 7, 8, 9, 24, 45])
@pytest.mark.parametrize("update", UPDATES)
def test_one_update_with_and_without_holes(update, size):
    tracked = Tracked(60)
    tracked.append(size)
    for step in update, "append", "delete", update, "append":
        getattr(tracked, step)(3)
        tracked.check()


@given(st.integers(0, 1000), st.lists(st.tuples(st.sampled_from(UPDATES), st.integers(1, 35)), max_size=25))
def test_any_sequence_of_updates(seed, updates):
    tracked = Tracked(50, seed)
    tracked.append(20)
    for update, count in updates:
        getattr(tracked, update)(count)
        tracked.check()


def test_threads_share_a_large_append():
    alone = Tracked(250)
    shared = Tracked(250, threads=3)
    for tracked in alone, shared:
        tracked.append(250)
        tracked.check()
    assert_array_equal(shared.factor.values, alone.factor.values)


@pytest.mark.parametrize(("noise", "small"), [(0, True), (1e-4, True), (0.1, False)])
def test_a_dependent_column_gets_a_ridge_and_is_reported(noise, small):
    tracked = Tracked(6)
    X = tracked.X
    X[:, 5] = X[:, 0] - X[:, 1] + noise * X[:, 5]
    tracked.append_batch(np.arange(6))
    unexplained = np.linalg.qr(X, mode="r")[5, 5] ** 2
    ridge = cholesky.RIDGE * (X[:, 5] @ X[:, 5]) * small
    assert tracked.factor.inverse_diagonal[5] ** -2 == pytest.approx(unexplained + ridge, rel=1e-4, abs=0)
    assert has_small_pivot(tracked.factor) == small
