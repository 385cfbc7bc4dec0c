"""The interface of an iterative method: Jacobi, SOR, conjugate gradients or multigrid."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import tricore as tc
from tricore_apps.laplace.problem import Problem


class Method(ABC):
    period = 1
    """Iterations between checks, unless the user says otherwise."""
    patience: float
    """The method has stalled if the residual does not halve in this many iterations, as it would without rounding."""
    has_smooth_error = False
    """Whether its remaining error is smooth, and so much larger than the residual suggests."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.A = problem, problem.A

    @abstractmethod
    def iterate(self) -> None:
        """Improve the problem's u."""

    @abstractmethod
    def iterate_and_check(self) -> float:
        """Improve u, and return the relative residual, or the method's cheapest estimate of it."""

    @property
    def fields(self) -> dict[str, tc.Field]:
        """The fields that a checkpoint must hold. With `numbers`, they are all that the next iteration depends on."""
        return {"u": self.problem.u}

    @property
    def numbers(self) -> Sequence[float]:
        return ()

    def resume(self, numbers: Sequence[float]) -> None:  # noqa: B027 (only a method with a memory needs it)
        """Restore `numbers` from a checkpoint, after its fields have been loaded."""

    def restart(self) -> None:  # noqa: B027 (only a method with a memory needs it)
        """Start again from the true residual, which has turned out larger than the method's estimate."""
