"""The engine's plans as plain data, with no fields or machine code: what a prediction gets to see of them."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Protocol

#: The three kernels of a sparse product count as one, since the ranks decide how the entries fall among them.
SPARSE = "sparse product"


class Work(NamedTuple):
    kernel: str
    amount: float
    """In a unit of the kernel's own, such as points, to which its flops and bytes are in proportion."""
    steps: int = 1
    """How many times it passes over its data while that is in the cache."""


class Task(NamedTuple):
    kind: Literal["compute", "copy", "send", "receive"]
    after: tuple[int, ...] = ()
    work: tuple[Work, ...] = ()
    bytes: float = 0
    background: bool = False
    hops: int = 1
    """How many ranks pass a message on before it is here."""


class Plan(NamedTuple):
    """One rank's tasks. A receive follows this rank's own packing, since the sender is at the same point."""

    times: int
    tasks: tuple[Task, ...]
    working_set: float
    """The bytes that the rank passes over before it comes back to the same ones."""
    reductions: int = 0


class Workload(NamedTuple):
    ranks: tuple[tuple[Plan, ...], ...]
    """The plans of a few ranks, among which is likely to be the slowest."""
    amounts: Mapping[str, float]
    """Each kernel's work on all ranks together."""


class Planner(Protocol):
    shape: tuple[int, ...]
    """Of the run's largest grid or matrix."""

    def plan(self, ranks: int, strategy: str, shape: tuple[int, ...]) -> Workload: ...
