"""The engine's plans as plain data, without fields or machine code. They are the input of a prediction."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Protocol

#: The one name for a sparse product's three kernels, since their shares of the entries depend on the rank count.
SPARSE = "sparse product"


class Work(NamedTuple):
    kernel: str
    amount: float
    """In any unit, such as points, to which the kernel's flops and bytes are proportional."""
    steps: int = 1
    """How many times it passes over its data while that is in the cache."""


class Task(NamedTuple):
    kind: Literal["compute", "copy", "send", "receive"]
    after: tuple[int, ...] = ()
    work: tuple[Work, ...] = ()
    bytes: float = 0
    background: bool = False
    hops: int = 1
    """How many ranks forward a message before it arrives."""


class Plan(NamedTuple):
    """One rank's tasks, run `times` times. A receive waits for this rank's packing, which stands for the sender's."""

    times: int
    tasks: tuple[Task, ...]
    working_set: float
    """The bytes that the rank touches before it touches the same ones again."""
    reductions: int = 0


class Workload(NamedTuple):
    ranks: tuple[tuple[Plan, ...], ...]
    """The plans of a few sample ranks, chosen so that the slowest rank is likely to be among them."""
    amounts: Mapping[str, float]
    """Each kernel's work on all ranks together."""


class Planner(Protocol):
    shape: tuple[int, ...]
    """The shape of the run's largest grid or matrix."""

    def plan(self, ranks: int, strategy: str, shape: tuple[int, ...]) -> Workload: ...
