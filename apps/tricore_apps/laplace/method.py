"""What the four methods have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import tricore as tc
from tricore_apps.laplace.problem import Problem


class Method(ABC):
    period = 1
    """Iterations between checks, unless the user says otherwise."""
    patience: float
    """Iterations that in exact arithmetic would more than halve the residual."""
    has_smooth_error = False
    """Whether what it leaves is the smoothest error, of which the residual shows least."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.A = problem, problem.A

    @abstractmethod
    def iterate(self) -> None:
        """Improve the problem's u."""

    @abstractmethod
    def iterate_and_check(self) -> float:
        """The same. Returns the relative residual, as cheaply as it can."""

    @property
    def fields(self) -> dict[str, tc.Field]:
        """With `numbers`, all that the next iteration depends on."""
        return {"u": self.problem.u}

    @property
    def numbers(self) -> Sequence[float]:
        return ()

    def resume(self, numbers: Sequence[float]) -> None:  # noqa: B027 (only a method with a memory needs it)
        """Go on from a checkpoint, whose fields have been loaded."""

    def restart(self) -> None:  # noqa: B027 (only a method with a memory needs it)
        """Go on from the true residual, which has turned out larger than the one returned."""
