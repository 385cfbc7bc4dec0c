"""A kernel's call on the tape."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from tricore.axes import ZERO
from tricore.box import Box
from tricore.device.calls import Call
from tricore.gradients.derived_kernels import CallShape, DerivedKernel, array_of, word
from tricore.gradients.graphs import active_nodes
from tricore.gradients.kept_values import kept_type_of, origin_of, size_of
from tricore.gradients.kernel_adjoint import KernelAdjoint, can_keep, keeping_kernel
from tricore.gradients.kernel_tangent import KernelTangent
from tricore.gradients.operations import Active, Operation
from tricore.gradients.passes import Pass, Variable, cached, launch, slots_of
from tricore.gradients.updates import Fusion
from tricore.gradients.values import ActiveNumber
from tricore.grid.kernel import kernel
from tricore.language.numbers import evaluate
from tricore.language.trace import definition
from tricore.schedule.actions import KernelAction
from tricore_instrumentation.record import Site


def stop_gradient(copy: Any, original: Any) -> None:
    copy[...] = original


#: The one kernel through which no derivative flows.
copy_without_derivative = kernel(stop_gradient)


def _dependents(action: KernelAction, slots: tuple[bool, ...], words: tuple[bool, ...]) -> tuple[set[int], list[int]]:
    """The slots and the reductions that depend on some slots and words."""
    trace, numbers = action.trace, {word(k) for k, is_active in enumerate(words) if is_active}
    if action.source == definition(stop_gradient) or not action.footprint.box.size:
        return set(), []
    active = active_nodes(trace.roots, lambda n: slots[n.value.array.slot] if n.op == "load" else n in numbers)
    written = {array.slot for array, value in trace.stores if value in active}
    return written, [k for k, reduction in enumerate(trace.reductions) if reduction.term in active]


class TemporaryUse(NamedTuple):
    fields: int
    written: Box
    margins: Sequence[Box]

    def disturbs(self, other: "TemporaryUse") -> bool:
        return any((self.written & margin).size for margin in other.margins)


@dataclass(eq=False)
class KernelCall(Operation):
    action: KernelAction = field(kw_only=True)
    region: Site = field(kw_only=True)
    #: In a loop, the set of temporary fields that is its own, if any. Their margins are then cleared only once.
    temporary_set: int | None = field(default=None, init=False)
    _derived: Any = field(default=None, init=False)

    def outputs_of(self, is_source: Callable[[Any], bool]) -> Iterator[Any]:
        key = tuple(map(is_source, self.variables)), tuple(map(is_source, self.numbers))
        slots, reductions = cached(self.action, key, partial(_dependents, self.action, *key))
        yield from (self.variables[slot] for slot in slots)
        yield from (self.results[k] for k in reductions)

    def overwrites(self, variable: Variable) -> bool:
        slot, footprint = self.variables.index(variable), self.action.footprint
        counts = [line.count(faces) for line, faces in zip(variable.runtime.points, variable.type.faces, strict=True)]
        box = variable.type.box or Box(ZERO, tuple(counts))
        is_covered = footprint.box & box == box and all(step == 1 for _, step in self.action.lattice)
        is_read = any(array.slot == slot for array in footprint.reaches)
        return is_covered and not is_read and sum(a.slot == slot for a in footprint.writes) == variable.type.arrays

    @property
    def has_derivative(self) -> bool:
        return self._derived is not None

    def settle(self, active: Active, is_reverse: bool, changing: Collection[Variable] = ()) -> None:
        super().settle(active, is_reverse, changing)
        action, runtime, slots = self.action, self.variables[0].runtime, slots_of(self.variables)
        if not (super().has_derivative and action.footprint.box.size):
            return
        if action.source == definition(stop_gradient):
            slots = (slots[0], *(slot._replace(is_active=False) for slot in slots[1:]))
        self._shape = shape = CallShape.of(runtime, action, slots)
        flags = tuple(map(self.is_active, self.numbers)), tuple(map(self.is_active, self.results))
        if not is_reverse:
            self._derived = cached(action, (slots, flags), partial(KernelTangent, shape, action, *flags))
            return
        rewritten = tuple(slot for slot, variable in enumerate(self.variables) if variable in changing)
        build = partial(KernelAdjoint, shape, action, *flags, rewritten)
        self._derived = adjoint = cached(action, (slots, flags, rewritten), build)
        self.needs = [self.variables[slot] for slot in adjoint.needs if not slots[slot].type.fixed]
        self.kept_bytes = adjoint.kept_count and adjoint.kept_count * size_of(runtime, shape.kept_type)

    def _launch(
        self, run: Pass, derived: DerivedKernel, numbers: Sequence[Any], kept: Sequence[Any] = ()
    ) -> Sequence[Any]:
        shape, fields, addresses = self._shape, [], []
        for kind, number in derived.roles:
            if kind == "kept":
                addresses.append(kept[number] + origin_of(shape.runtime, shape.kept_type))
            elif kind == "temporary":
                fields.append(run.temporary(self.variables[0], shape.faces, (self.temporary_set, number)))
            else:
                fields.append((run.value if kind == "value" else run.derivative)(self.variables[number]))
        return launch(shape.runtime, derived, fields, numbers, addresses, run.region(self.region))

    def run(self, run: Pass, address: Any = None) -> None:
        action, numbers = self.action, list(map(run.number, self.numbers))
        if address is not None and self.kept_bytes:
            self._launch(run, self._derived.keeping, numbers, self._addresses(address))
        elif run.is_first or self.written or not isinstance(self.results[0], ActiveNumber):
            storages = [run.value(variable).storage for variable in self.variables[: len(action.fields)]]
            call = Call(action, storages, numbers, run.region(self.region))
            run.define(self.results, self.variables[0].runtime.queue.submit(call))

    def run_and_copy(self, run: Pass, address: Any, copies: Mapping[Variable, Any]) -> None:
        """A kernel that covers the grid makes the copies of plain fields itself, as it reads them."""
        if not copies or self.kept_bytes or not can_keep(shape := self._shape, self.action):
            return super().run_and_copy(run, address, copies)
        if shape.partial_axes or any(kept_type_of(variable) != shape.kept_type for variable in copies):
            return super().run_and_copy(run, address, copies)
        loads = tuple(shape.load(array_of("value", self.variables.index(variable))) for variable in copies)
        keeping = cached(self.action, (shape.slots, loads), partial(keeping_kernel, shape, self.action, loads))
        self._launch(run, keeping, list(map(run.number, self.numbers)), list(copies.values()))
        return None

    def _addresses(self, address: Any) -> list[Any]:
        """Where each of the values that it keeps at a point lies."""
        count = self._derived.kept_count
        return [address + number * self.kept_bytes // count for number in range(count)]

    def _words(self, run: Pass, derivatives: Sequence[Any]) -> tuple[list[Any], dict[int, Any]]:
        """The numbers of the derived kernels; and for each extreme, the share of one point that reaches it."""
        words, extremes, box = self._derived.words, self._derived.extremes, self._shape.box
        padding = [0.0] * (words.derivatives - len(derivatives) + words.reductions)
        numbers = [*map(run.number, self.numbers), *derivatives, *padding, *box.lo, *box.hi]
        if not extremes:
            return numbers, {}
        for k, extreme in zip(extremes.reductions, self._launch(run, extremes.find, numbers), strict=True):
            numbers[words.extreme(k).value] = extreme
        counts = self._launch(run, extremes.tally, numbers)
        return numbers, {k: evaluate("divide", 1, count) for k, count in zip(extremes.reductions, counts, strict=True)}

    def push(self, run: Pass) -> None:
        numbers, shares = self._words(run, list(map(run.derivative_of, self.numbers)))
        totals = iter(self._launch(run, self._derived.kernel, numbers))
        for k, result in enumerate(self.results):
            if self.is_active(result):
                run.derivatives[result] = next(totals) * shares.get(k, 1.0)

    @property
    def temporary_use(self) -> TemporaryUse | None:
        """What `pull` does to temporary fields, if it needs margins around its points."""
        margins = self._derived.margin_boxes
        return (
            TemporaryUse(self._derived.temporaries, self._shape.box, margins) if margins and not self.results else None
        )

    def clear_margins(self, run: Pass) -> None:
        for derived in self._derived.margins:
            self._launch(run, derived, ())

    def factor_to_leave(self, variable: Variable) -> float | None:
        """The factor by which `pull` multiplies a variable's adjoint in the end, if another call may do so instead."""
        return self._derived.updates.factor_to_leave(self.variables.index(variable))  # type: ignore[no-any-return]

    def can_take(self, variable: Variable) -> bool:
        return variable not in self.written and self._derived.updates.can_take(self.variables.index(variable))

    def can_restore(self, variable: Variable) -> bool:
        is_plain = kept_type_of(variable) == self._shape.kept_type and variable not in self.needs
        return is_plain and self._derived.updates.can_restore(self.variables.index(variable))

    def pull(self, run: Pass, address: Any) -> None:
        self.pull_fused(run, address, (), {}, {})

    def pull_fused(
        self,
        run: Pass,
        address: Any,
        left: Sequence[Variable],
        taken: Mapping[Variable, tuple[float, Any]],
        restored: Mapping[Variable, Any],
    ) -> None:
        """`pull` with a `Fusion`. `taken` has each factor with its word, and `restored` the copies' addresses."""
        slot = self.variables.index
        factors = tuple((slot(variable), factor) for variable, (factor, _) in taken.items())
        kernels = self._derived.kernels(Fusion(tuple(map(slot, left)), factors, tuple(map(slot, restored))))
        numbers, shares = self._words(run, [run.derivatives.pop(result, 0.0) for result in self.results])
        for k, share in shares.items():
            numbers[self._derived.words.derivative(k).value] *= share
        if self.temporary_set is None:
            self.clear_margins(run)
        numbers += [number for _, number in taken.values()]
        kept = [*self._addresses(address), *restored.values()]
        totals = [total for derived in kernels for total in self._launch(run, derived, numbers, kept)]
        for number, total in zip(filter(self.is_active, self.numbers), totals, strict=True):
            run.add_derivative(number, total)
