"""What a call does, apart from its fields and numbers, in a form that any device can take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from tricore.axes import Vector, widest
from tricore.language.expression import wrapped
from tricore.language.field_type import FieldType
from tricore.language.trace import Trace
from tricore.language.traced_complex import complex_of
from tricore.language.wall_work import WallWork
from tricore.schedule.plan import Footprint

_FLOPS_OF_A_SMALL_STENCIL = 8


@dataclass(frozen=True, eq=False)
class Action:
    name: str
    footprint: Footprint
    fields: tuple[FieldType, ...]
    cost: tuple[int, int, int]
    """This rank's points, flops and bytes for one call."""
    source: tuple[str, int] = field(default=("", 0), kw_only=True)
    """The file and the first line of the user's function."""

    @cached_property
    def reductions(self) -> tuple[str, ...]:
        return ()

    @cached_property
    def runs_alone(self) -> bool:
        """Whether it is a round of its own. A sum is, since its bits depend on its tiles."""
        return bool(self.reductions)

    @cached_property
    def number_kinds(self) -> str:
        """How each word of a call's numbers is packed: "d" for a double, and "q" for a 64-bit integer."""
        return ""

    @cached_property
    def converts_numbers(self) -> bool:
        """Whether a call's numbers must go through `words`."""
        return False

    def words(self, numbers: Sequence[Any]) -> Sequence[Any]:
        """A call's plain or traced numbers, as the words that `number_kinds` describes."""
        return numbers

    def result(self, totals: Sequence[Any]) -> Any:
        """What the user's call returns, given its reductions' plain or traced values."""
        return None

    @cached_property
    def reach(self) -> Vector:
        return widest(self.footprint.reaches.values())

    @cached_property
    def checksum(self) -> int:
        """A checksum of everything in the action that must be equal on all ranks."""
        return crc32(repr((self.name, self.footprint.box, self.reach, self.fields, self._operations)).encode())

    @property
    def _operations(self) -> object:
        return None

    @property
    def weight(self) -> int:
        """The work at one point, as a multiple of a small stencil's."""
        points, flops, _ = self.cost
        return max(1, flops // max(1, points) // _FLOPS_OF_A_SMALL_STENCIL)

    @cached_property
    def written(self) -> frozenset[int]:
        return frozenset(array.slot for array in self.footprint.writes)

    @cached_property
    def read_afar(self) -> frozenset[int]:
        """The slots of the fields that are read at an offset."""
        return frozenset(array.slot for array, reach in self.footprint.reaches.items() if any(reach))


@dataclass(frozen=True, eq=False)
class KernelAction(Action):
    trace: Trace
    kinds: tuple[str, ...]
    """For each run-time number: "real", "int" or "complex"."""
    lattice: tuple[tuple[int, int], ...]
    stage: bool
    unroll: int | None
    jam: int | None
    divisions_removed: int
    grid: tuple[int, ...]
    labels: tuple[tuple[str, str], ...]
    """Each field's name and its parameter's. This, `grid` and `divisions_removed` serve the compiler's report."""
    walls: WallWork
    addressed: tuple[FieldType, ...] = field(default=(), kw_only=True)
    """Fields that a call gives by their addresses, after its numbers. They have the trace's first slots, and are in
    neither `fields` nor the footprint. So a loop can move them through a large buffer, as gradients do."""

    @cached_property
    def reductions(self) -> tuple[str, ...]:
        return tuple(reduction.op for reduction in self.trace.reductions)

    @cached_property
    def numbers(self) -> int:
        """The words that its run-time numbers take."""
        return len(self.kinds) + self.kinds.count("complex")

    @cached_property
    def number_kinds(self) -> str:
        integers = self.trace.integer_words
        return "".join("q" if position in integers else "d" for position in range(self.numbers)) + "q" * len(
            self.addressed
        )

    @cached_property
    def converts_numbers(self) -> bool:
        return "complex" in self.kinds or "q" in self.number_kinds

    def words(self, numbers: Sequence[Any]) -> Sequence[Any]:
        """A complex number takes two words, and an integer keeps its lowest 64 bits."""
        found: list[Any] = []
        for number, kind in zip(numbers, self.kinds, strict=True):
            if kind == "complex":
                found += number.real, number.imag
            else:
                is_exact = isinstance(number, int) and self.number_kinds[len(found)] == "q"
                found.append(wrapped(number) if is_exact else number)
        return found

    def result(self, totals: Sequence[Any]) -> Any:
        values = list(totals)
        for position in reversed(self.trace.imaginary):
            values[position - 1 : position + 1] = [complex_of(*values[position - 1 : position + 1])]
        return tuple(values) if self.trace.returns_tuple else values[0]

    @property
    def _operations(self) -> object:
        return self.trace.description, self.lattice

    @cached_property
    def ring_planes(self) -> int:
        """The planes that its nested derivatives span, or 0 if none is staged."""
        offsets = [shift[0] for shift in self.trace.shifts if self.stage]
        return max(offsets) - min(offsets) + 1 if offsets else 0


@dataclass(frozen=True, eq=False)
class FunctionAction(Action):
    """A `tc.external` function, which takes the fields as arrays."""

    function: Callable[..., object]
    slots: tuple[int | None, ...]
    """For each argument, its field's slot, or None for a number."""
    margin: Vector
    adjoint: Callable[..., object] | None = field(default=None, kw_only=True)
    runs_alone = True

    @cached_property
    def number_kinds(self) -> str:
        return "d" * self.slots.count(None)

    @property
    def needs_host(self) -> bool:
        """Whether it is a Numba function for the CPU, which cannot take a GPU's arrays."""
        return type(self.function).__name__ == "CPUDispatcher"

    @cached_property
    def reach(self) -> Vector:
        return self.margin


@dataclass(frozen=True)
class PointTaps:
    """The stamps of off-grid points, a row for each. A stamp is the box of grid points, or taps, that a point uses."""

    points: NDArray[np.int64]
    """Where in the call's values each stamp's value lies."""
    lo: NDArray[np.int64]
    hi: NDArray[np.int64]
    anchors: NDArray[np.int64]
    weights: NDArray[np.float64]
    """(stamp, axis, tap). A tap's weight is the product over the axes."""
    constants: NDArray[np.float64] | float = 0.0
    """What a recording adds to each stamp's sum, for the values of walls."""


@dataclass(frozen=True, eq=False)
class PointsAction(Action):
    """An injection into its first field, scaled by its last if `scaled`; or, if it writes nothing, a recording."""

    stamps: PointTaps
    component: int
    scaled: bool
    positions: int
    """A checksum of where all the points lie."""
    points: Callable[[], Any] | None = None
    """A weak reference to the `Points`."""
    walls: Any = None
    """The `FollowedWalls` that its weights come from, which those of its derivatives share."""

    @cached_property
    def number_kinds(self) -> str:
        """Its one number is the address of its values."""
        return "q"

    @property
    def _operations(self) -> object:
        return self.positions, self.component
