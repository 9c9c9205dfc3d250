"""A user's own family, from one row's loss and its derivatives."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numba
import numpy as np
from numpy.typing import NDArray

from bgpath import checks
from bgpath._common.arrays import Vector
from bgpath.errors import InputError
from bgpath.families import custom_kernels
from bgpath.families.base import Family, Reals
from bgpath.families.custom_checks import check_loss
from bgpath.families.custom_kernels import ETA, best_intercept, minimise_rows, tabulate, terms_at
from bgpath.families.offsets import row_offsets
from bgpath.families.row_sums import exact_line_search
from bgpath.interfaces.loss import Response, make_loss, pad_rows, row_margins
from bgpath.runtime.jit import address, kernel

OfRow = Callable[[float, float], float]

LOSS_ROUNDING = 4e-15  # of the size of a row's terms at its minimum, which cancel there
PROBES = (1.0, 1e3)  # distances from a row's minimum, in units of 1 + |eta|, at which its loss is seen to rise


def _compile(name: str, function: Any) -> Any:
    if not callable(function):
        raise InputError(f"CustomFamily's {name} must be a function of y and eta, not {function!r}")
    try:
        return numba.njit("float64(float64, float64)", error_model="numpy")(getattr(function, "py_func", function))
    except Exception as error:
        raise InputError(
            f"Numba cannot compile CustomFamily's {name} as a function of two floats, y and eta"
        ) from error


def _assemble(loss: OfRow, slope: OfRow, curvature: OfRow) -> Any:
    def terms(y: float, eta: float) -> tuple[float, float, float]:
        return loss(y, eta), slope(y, eta), curvature(y, eta)

    return kernel(terms, cached=False)


class CustomFamily(Family):
    """The weighted mean of your own loss, given as scalar functions of a row's y and linear predictor eta.

    Numba must be able to compile them. For each y, the loss must be finite for all eta, convex, bounded below, and
    have a continuous slope. Every fit checks that numerically, and checks the derivatives against the loss.

    Parameters
    ----------
    loss : function of y and eta
        Any term in y alone may be left out: each row's least loss is found and subtracted.
    slope, curvature : function of y and eta
        Its first and second derivatives in eta. The curvature may jump, and may be zero.
    inverse_link : function of an array, optional
        What `predict` applies to eta. By default it gives eta itself.
    name : str
        What results call the family.

    Examples
    --------
    >>> import numpy as np
    >>> import bgpath as bg
    >>> log_cosh = bg.CustomFamily(
    ...     loss=lambda y, eta: np.logaddexp(eta - y, y - eta),
    ...     slope=lambda y, eta: np.tanh(eta - y),
    ...     curvature=lambda y, eta: 1 - np.tanh(eta - y) ** 2,
    ... )
    >>> X, y, _ = bg.simulate(n=100, d=50)
    >>> bool(bg.fit_path(X, y, family=log_cosh).converged.all())
    True
    """

    def __init__(
        self,
        loss: OfRow,
        slope: OfRow,
        curvature: OfRow,
        inverse_link: Callable[[Reals], Reals] | None = None,
        name: str = "custom",
    ) -> None:
        if inverse_link is not None and not callable(inverse_link):
            raise InputError(f"CustomFamily's inverse_link must be a function of an array, not {inverse_link!r}")
        if not isinstance(name, str) or not name:
            raise InputError(f"CustomFamily's name must be some text, not {name!r}")
        self.loss = loss
        self.slope = slope
        self.curvature = curvature
        self.inverse_link = inverse_link
        self.name = name  # type: ignore[misc]
        self._terms = _assemble(_compile("loss", loss), _compile("slope", slope), _compile("curvature", curvature))

    @property
    def _address(self) -> int:
        return address(terms_at, self._terms)

    def _tabulate(self, y: Reals, eta: Reals) -> Reals:
        """The loss, the slope and the curvature, along a new first axis."""
        shape = np.broadcast_shapes(y.shape, eta.shape)
        pairs = np.empty((2, *shape))
        pairs[0] = y
        pairs[1] = eta
        terms = np.empty((3, pairs[0].size))
        tabulate(self._address, pairs.reshape(2, -1), terms)
        return terms.reshape(3, *shape)

    def _minimisers(self, y: Reals) -> Reals:
        """The eta at which each y has its least loss, or has it but for rounding. NaN if there is none."""
        values, places = np.unique(y, return_inverse=True)
        best = np.empty(len(values))
        minimise_rows(self._address, values, best)
        return best[places].reshape(y.shape)

    def _rises(self, y: Vector, best: Vector, direction: int) -> NDArray[np.bool_]:
        """Whether each row's loss grows as eta goes this way from its minimum."""
        distances = direction * np.outer(PROBES, 1 + np.abs(best))
        return (direction * self._tabulate(y, best + distances)[1] > 0).any(axis=0)

    def bind(self, y: Any, weights: Vector, offset: Any, intercept: bool) -> Response:
        y = checks.vector("y", y, len(weights))
        eta = row_offsets(offset, len(weights))
        counted = weights > 0
        y[~counted] = y[counted.argmax()]
        best = self._minimisers(y)
        floored = counted & self._rises(y, best, -1)
        capped = counted & self._rises(y, best, 1)
        least, _, curvature = self._tabulate(y, best)
        data = custom_kernels.data_of(weights, y, best, least, eta)
        shift = best_intercept(self._address, data) if intercept else 0.0

        # Faults in the functions come first, as they would explain those below.
        start = eta + (shift if np.isfinite(shift) else 0.0)
        check_loss(self.name, self._tabulate, y, start, np.where(floored & capped, best, start), counted)
        rule = f"a value for which the {self.name} family's loss is finite and has a lower bound"
        checks.require("y", y, np.isfinite(least) & np.isfinite(best) | ~counted, rule)
        if intercept and not (floored.any() and capped.any() and np.isfinite(shift)):
            raise InputError(
                f"the {self.name} family's loss has no minimiser: the intercept alone lowers it without end, as when "
                "y has one class or is all zeros"
            )
        data[custom_kernels.OFFSET, : len(y)] = start
        loss = make_loss(
            data,
            evaluate=custom_kernels.evaluate,
            gap=custom_kernels.gap,
            line_search=exact_line_search,
            places=np.array([self._address]),
            resolution=LOSS_ROUNDING * np.nansum(weights * (np.abs(least) + np.abs(curvature * best))),
        )
        return Response(
            loss=loss,
            offset=pad_rows(start),
            shift=np.array([shift]),
            margins=partial(row_margins, floored, capped),
            curvature_rows=ETA + 1,
        )

    def mean(self, eta: NDArray[Any]) -> NDArray[Any]:
        if self.inverse_link is None:
            return eta
        try:
            return np.asarray(self.inverse_link(eta), np.float64).reshape(eta.shape)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"the {self.name} family's inverse_link must map an array to one like it: {error}"
            ) from None

    def row_deviance(self, y: Reals, eta: Reals) -> Reals:
        return 2 * (self._tabulate(y, eta)[0] - self._tabulate(y, self._minimisers(y))[0])

    def __repr__(self) -> str:
        return f"CustomFamily(name={self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return CustomFamily, tuple(self.options().values())  # addresses do not survive in another process

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # it cannot be changed, and a copy would compile again
