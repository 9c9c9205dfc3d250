"""What the solver needs of a loss L(eta), where eta is the linear predictor of every row."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from numpy.typing import NDArray

from bgpath.runtime.jit import Matrix, Vector, virtual


class Loss(NamedTuple):
    """A family's kernels and their data. Rows are padded to whole cache lines, with weight 0."""

    data: Matrix
    quadratic: bool  # whether the Hessian is the same everywhere
    evaluate: int
    hessian: int
    gap: int


@virtual
def evaluate_loss(at: int, loss: Loss, eta: Vector, residual: Vector, curvature: Matrix) -> float:
    """L(eta), as half the mean deviance. Writes -L' to `residual`, and what `apply_hessian` needs to `curvature`.

    Row 0 of `curvature` is the Hessian's diagonal, or an upper bound on it.
    """
    raise NotImplementedError


@virtual
def apply_hessian(at: int, loss: Loss, curvature: Matrix, vector: Vector) -> None:
    """Multiply `vector`, in place, by the Hessian at the point where `curvature` was written."""
    raise NotImplementedError


@virtual
def loss_gap(at: int, loss: Loss, eta: Vector, dual: Vector, scale: float) -> float:
    """The loss's share of the duality gap, L(eta) + L*(-u) + u . eta at u = scale * dual, or a bound on it."""
    raise NotImplementedError


class Response(NamedTuple):
    """A family bound to one response."""

    loss: Loss
    offset: Vector  # padded; the solver's eta is offset + intercept + X w
    shift: float  # a part of the intercept that the family has taken out beforehand
    constant: bool  # whether the intercept and offset alone fit it exactly
    curvature_rows: int = 1


class Family(ABC):
    """A loss and its link function."""

    name: ClassVar[str]

    @abstractmethod
    def bind(self, y: Any, weights: Vector, offset: Vector | None, intercept: bool) -> Response:
        """Check y and set up the loss. `weights` sum to 1."""

    @abstractmethod
    def mean(self, eta: NDArray[Any]) -> NDArray[Any]:
        """The expected response."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"
