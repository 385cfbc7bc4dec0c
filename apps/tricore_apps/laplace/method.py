"""What the four methods have in common."""

from abc import ABC, abstractmethod

from tricore_apps.laplace.problem import Problem


class Method(ABC):
    period = 1
    """Iterations between checks, unless the user says otherwise."""
    patience: float
    """Iterations that in exact arithmetic would more than halve the residual."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.A = problem, problem.A

    @abstractmethod
    def advance(self, count: int) -> float:
        """Improve the problem's u by one or more iterations. Returns the relative residual, as cheaply as it can."""

    def restart(self) -> None:  # noqa: B027 (only a method with a memory needs it)
        """Go on from the true residual, which has turned out larger than the one returned."""
