"""The passes of a call's adjoint before they become kernels, and the work that they can trade with their neighbours.

In a loop, two kinds of pass do nothing but move values, and are fused with another call's adjoint:

    a call that overwrites a field clears or negates its adjoint  →  the next call to add to that adjoint does so
    a field's kept values are restored for an adjoint to read     →  the call that overwrote them does so
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tricore.gradients.derived_kernels import CallShape, Points, array_of, loads_in, word
from tricore.gradients.graphs import NOTHING
from tricore.language.graph import Array, Node, node, replaced
from tricore.language.operations import comparison, where


class Update(NamedTuple):
    stores: dict[Array, Node]
    sums: Sequence[Node] = ()
    points: Points | None = None

    @property
    def roots(self) -> list[Node]:
        return [*self.stores.values(), *self.sums]

    def with_roots(self, roots: Sequence[Node]) -> "Update":
        return Update(dict(zip(self.stores, roots, strict=False)), roots[len(self.stores) :], self.points)


class Fusion(NamedTuple):
    """What an adjoint leaves to others, and does for them. It names fields by their slots."""

    left: tuple[int, ...] = ()
    """Adjoints that it does not clear or negate."""
    taken: tuple[tuple[int, float], ...] = ()
    """Adjoints that it first multiplies by a further word each. That is either 1, or the factor that is given here."""
    restored: tuple[int, ...] = ()
    """Values that it copies from further kept ones."""


class Updates:
    """A call's passes, in order. They have so many `words` and `kept` values."""

    def __init__(self, shape: CallShape, updates: Sequence[Update], words: int, kept: int) -> None:
        self._shape, self._updates, self._words, self._kept = shape, updates, words, kept

    def _arrays(self, kind: str, slot: int) -> list[Array]:
        return [array_of(kind, slot, k) for k in range(self._shape.slots[slot].type.arrays)]

    def _users(self, arrays: Sequence[Array]) -> Iterator[Update]:
        for update in self._updates:
            if any(array in arrays for array in (*update.stores, *(n.value.array for n in loads_in(update.roots)))):
                yield update

    def _covers(self, update: Update, slot: int) -> bool:
        shape = self._shape
        is_whole = update.points in (None, shape.points) and not shape.partial_axes
        return is_whole and shape.slots[slot].type.faces == shape.faces

    def factor_to_leave(self, slot: int) -> float | None:
        """0 or −1, if all that it does to a slot's adjoint is to multiply it by that in the end."""
        arrays = self._arrays("adjoint", slot)
        *earlier, last = [Update({}), *self._users(arrays)]
        if not self._covers(last, slot) or any(array in update.stores for update in earlier for array in arrays):
            return None
        if all(last.stores.get(array) is NOTHING for array in arrays):
            return 0.0
        return -1.0 if all(last.stores.get(a) is node("negative", self._shape.load(a)) for a in arrays) else None

    def can_take(self, slot: int) -> bool:
        """Whether the first pass that uses a slot's adjoint rewrites all of it."""
        first = next(self._users(arrays := self._arrays("adjoint", slot)), Update({}))
        return self._covers(first, slot) and all(array in first.stores for array in arrays)

    def _restorer(self, slot: int) -> Update | None:
        """The longest pass, since its arithmetic hides the wait for main memory."""
        updates = (update for update in self._updates if self._covers(update, slot) and not update.sums)
        return max(updates, key=lambda update: len(loads_in(update.roots)), default=None)

    def can_restore(self, slot: int) -> bool:
        return self._restorer(slot) is not None

    def fused(self, fusion: Fusion) -> list[Update]:
        shape, found = self._shape, []
        left = {array for slot in fusion.left for array in self._arrays("adjoint", slot)}
        for update in self._updates:
            scaled, copies = dict[Node, Node](), dict[Array, Node]()
            for position, (slot, factor) in enumerate(fusion.taken, self._words):
                if update is next(self._users(arrays := self._arrays("adjoint", slot))):
                    scaled |= {load: _scaled(load, word(position), factor) for load in map(shape.load, arrays)}
            for number, slot in enumerate(fusion.restored, self._kept):
                if update is self._restorer(slot):
                    copies[array_of("value", slot)] = shape.load(array_of("kept", number))
            stores, sums, points = update.with_roots(replaced(update.roots, scaled)) if scaled else update
            found.append(Update({a: value for a, value in stores.items() if a not in left} | copies, sums, points))
        return [update for update in found if update.roots]


def _scaled(load: Node, number: Node, factor: float) -> Node:
    """A product with zero would pass on an infinity that was to be cleared."""
    return node("multiply", number, load) if factor else where(comparison("equal", number, NOTHING), NOTHING, load)
