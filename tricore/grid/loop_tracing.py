"""Trace a loop's step, and refuse a step that the trace would not do justice to."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from inspect import unwrap
from itertools import zip_longest
from typing import Any, NamedTuple

from tricore.device.layout import Storage
from tricore.errors import TricoreError
from tricore.grid.field import Field, FieldExpression
from tricore.grid.loop_variables import first_carried, numbers_around
from tricore.language.field_type import Given
from tricore.language.numbers import TracedNumber, Untraceable, as_kind, kind_of
from tricore.language.trace import definition, raised_at
from tricore.language.traced_complex import is_complex
from tricore.runtime import grid_runtime
from tricore.runtime.grid_runtime import FieldState
from tricore.runtime.host_actions import HostAction
from tricore.runtime.loop_regions import entries_taken_back
from tricore.runtime.loop_trace import LoopTrace, StepTrace, Stop, TracedCall, noting_in, tracing
from tricore.runtime.program_cache import ProgramCache
from tricore.runtime.step_description import StepDescription

#: A state with None in place of each number.
Order = tuple[FieldState | None, ...]

_MOST_PHASES = 60


class _Traced(NamedTuple):
    step: StepTrace
    following: Order
    allocated: Mapping[Storage, FieldState]
    """The fields that got their memory meanwhile: those that the step made, and any that had not been used before."""
    replaced: Collection[Storage] = ()
    """The fields of the state that the step has dropped, and that now hold the new ones which it has returned."""


def identities(order: Order) -> tuple[int, ...]:
    """Stands for the fields in comparisons, since `==` on fields is about their values."""
    return tuple(map(id, order))


def _kind_and_walls(field: FieldState) -> tuple[object, ...]:
    """The type alone does not show a g that varies. Asking an expression for that would compute it."""
    varies = any(isinstance(wall.g, Given) for wall in field.type.walls)
    return field.type._replace(edge=False, lacks_walls=False), identities(field.wall_fields if varies else ())


def _storages(step: StepTrace) -> set[Storage]:
    return {storage for item in step.calls() for storage in item.call.storages}


@contextmanager
def _allocations() -> Iterator[dict[Storage, FieldState]]:
    found: dict[Storage, FieldState] = {}

    def note(field: FieldState, storage: Storage) -> None:
        if tracing.step:
            found[storage] = field

    grid_runtime.observers.append(note)
    try:
        yield found
    finally:
        grid_runtime.observers.remove(note)


class StepTracer:
    def __init__(self, step: Callable[..., Any], until: Callable[..., Any] | None) -> None:
        self._step, self._until = step, until

    def trace(self, first: Order) -> LoopTrace:
        """Trace each phase, and the first one twice, since only that shows whether the step keeps a state elsewhere."""
        generation = None
        while generation != ProgramCache.generation:  # A step that has widened the halos may give other actions now.
            generation, traced = ProgramCache.generation, [self._once(first)]
        around, again = numbers_around(self._step), self._once(first)
        if difference := self._difference(traced[0], again):
            raise self._refuse(
                f"does not do the same each time that it is called: {difference} differs. It is traced only a few "
                "times, so put whatever changes into the state, or into a tc.table."
            )
        if name := first_carried(around, numbers_around(self._step)):
            raise self._refuse(f"changes '{name}', but it is called only a few times. Put that number into the state.")
        orders = [first]
        while identities(order := traced[-1].following) != identities(first):
            if len(orders) == _MOST_PHASES:
                raise self._refuse(f"does not bring its fields back to their first order in {_MOST_PHASES} steps.")
            orders.append(order)
            traced.append(self._once(order))
        allocated = {s: each.allocated[s] for each in traced for s in _storages(each.step) if s in each.allocated}
        used_again = _storages(again.step) | {field.storage for field in first if field is not None}
        phases, replaced = [each.step for each in traced], {storage for each in traced for storage in each.replaced}
        return LoopTrace(phases, orders, allocated, allocated.keys() - used_again, replaced=replaced)

    def still_holds(self, trace: LoopTrace) -> bool:
        """Whether the step does what it did, after other code has had the chance to change what it refers to."""
        following = trace.orders[1 % len(trace.orders)]
        earlier = _Traced(trace.phases[0], following, trace.allocated)
        now = self._once(trace.orders[0])
        # Two actions may have one checksum and still differ, as those of two matrices of one size do.
        # Those of moving points are made anew each time, but their checksums say all.
        pairs = ((a.call.action, b.call.action) for a, b in zip(earlier.step.calls(), now.step.calls(), strict=True))
        return not self._difference(earlier, now) and all(a is b or isinstance(a, HostAction) for a, b in pairs)

    def _once(self, order: Order) -> _Traced:
        inputs = tuple(TracedNumber("state", (), "real") for item in order if item is None)
        step, numbers = StepTrace(TracedNumber("k", (), "int"), inputs), iter(inputs)
        state = [next(numbers) if item is None else item for item in order]
        try:
            with noting_in(step), _allocations() as allocated, entries_taken_back(step.regions):
                if self._until:
                    step.items.append(Stop(self._condition(self._until(step.k, *state))))
                returned = self._returned(order, self._step(step.k, *state))
                replaced = self._put_into_dropped(order, returned, allocated)
        except Untraceable as error:
            raise self._refuse(error.reason, error) from None
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:
                raise
            raise self._refuse(
                f"and its until are given k and the {len(state)} item(s) of the state: {error}."
            ) from None
        following = tuple(None if old is None else new for old, new in zip(order, returned, strict=True))
        step.outputs = tuple(as_kind(new, "real") for old, new in zip(order, returned, strict=True) if old is None)
        return _Traced(step, following, allocated, replaced)

    def _condition(self, value: object) -> object:
        if kind_of(value) is None:
            raise TricoreError(f"until must return a comparison of numbers, such as t >= 1, and not {value!r:.80}.")
        return as_kind(value, "bool")

    def _returned(self, order: Order, returned: Any) -> list[Any]:
        """Check that the next state has the same kinds of thing in each place."""
        is_sequence = isinstance(returned, tuple | list)
        state: list[Any] = [*returned] if is_sequence else [] if returned is None else [returned]
        if len(state) != len(order):
            raise self._refuse(f"returns {len(state)} value(s), but its state has {len(order)}. Return the next state.")
        for position, (old, new) in enumerate(zip(order, state, strict=True), 1):
            if kind_of(new) is None if old is None else not isinstance(new, FieldState):
                wanted = "a real number" if old is None else "a field"
                remedy = " To hold a complex one, let it begin as one, such as 0j." * (old is None and is_complex(new))
                raise self._refuse(f"returns {new!r:.60} as item {position} of its state, which is {wanted}.{remedy}")
            if old is None or _kind_and_walls(old) == _kind_and_walls(new):
                continue
            if id(new) in identities(order):
                raise self._refuse(f"swaps '{old.name}' and '{new.name}', whose walls or kinds of value differ.")
            raise self._refuse(
                f"returns a new field in place of '{old.name}', with other walls or another kind of value. Write "
                f"{old.name}.set(...) or +=, and return {old.name}."
            )
        given = Counter(identities(order))
        fields = Counter(id(new) for old, new in zip(order, state, strict=True) if old is not None)
        if any(count > max(1, given[field]) for field, count in fields.items()):
            raise self._refuse("returns one field twice, and drops another. Return each of them once.")
        return state

    def _put_into_dropped(self, order: Order, state: list[Any], allocated: Collection[Storage]) -> list[Storage]:
        """Move each new field of the next state into one that the step has dropped. Returns the storages of those."""
        dropped = {position: field for position, field in enumerate(order) if field is not None}
        new = [position for position in dropped if id(state[position]) not in identities(order)]
        for position in [position for position in dropped if position not in new]:
            del dropped[next(place for place, field in dropped.items() if field is state[position])]
        replaced = [field.storage for field in dropped.values()]
        for position in new:
            places = [
                place for place, field in dropped.items() if _kind_and_walls(field) == _kind_and_walls(state[position])
            ]
            target = dropped.pop(position if position in places else places[0])
            is_made = isinstance(state[position], FieldExpression) or state[position].storage in allocated
            if not (is_made and isinstance(target, Field) and target.runtime is state[position].runtime):
                raise self._refuse(
                    f"returns '{state[position].name}' as item {position + 1} of its state, but that is neither one "
                    "of the fields that it was given, nor a new one of the same grid. Put it into the state."
                )
            target.set(state.pop(position))  # An expression that nothing else refers to is computed in place.
            state.insert(position, target)
        return replaced

    def _difference(self, first: _Traced, second: _Traced) -> str:
        """Name the first thing in which two traces of one phase differ, other than the fields that each has made."""
        made = [first.allocated.keys() - _storages(second.step), second.allocated.keys() - _storages(first.step)]
        for storage in made[1] & _storages(second.step):
            self._check_overwritten(second.allocated[storage], second.step)
        try:
            lines = [self._lines(traced.step, fields) for traced, fields in zip((first, second), made, strict=True)]
        except Untraceable as error:
            raise self._refuse(error.reason) from None
        if identities(first.following) != identities(second.following):
            return "the order of the fields that it returns"
        return next((str((a or b)[0]) for a, b in zip_longest(*lines) if a != b), "")

    def _lines(self, step: StepTrace, made: Collection[Storage]) -> list[tuple[Any, ...]]:
        numbered: dict[Storage, int] = {}
        return StepDescription(step, lambda s: numbered.setdefault(s, len(numbered)) if s in made else s.label).lines

    def _check_overwritten(self, field: FieldState, step: StepTrace) -> None:
        """A field that the step makes is reused by later steps, so nothing may depend on its being zero at first."""
        if is_read_first(field.storage, list(step.calls())):
            raise self._refuse(
                f"makes the field '{field.name}', and uses it before a call has written all of it. Make the field "
                "before the loop, and clear it in the step if need be."
            )

    def _refuse(self, reason: str, error: BaseException | None = None) -> TricoreError:
        place = raised_at(error) if error else None
        if not place and hasattr(source := unwrap(self._step), "__code__"):
            place = definition(source)
        where = f" ({place})" if place else ""
        return TricoreError(f"The loop's step '{getattr(self._step, '__name__', 'step')}'{where} {reason}")


def is_read_first(field: Storage, calls: Sequence[TracedCall]) -> bool:
    """Whether these calls may depend on values that the field had before them."""
    overwritten: set[int] = set()
    for item in calls:
        action = item.call.action
        slots = [slot for slot, storage in enumerate(item.call.storages) if storage is field]
        if any(array.slot in slots and array.component not in overwritten for array in action.footprint.reaches):
            return True
        is_dense = all(stride == 1 for _, stride in getattr(action, "lattice", ()))
        if is_dense and action.footprint.box == (field.type.box or item.queue.programs.whole_grid):
            overwritten |= {array.component for array in action.footprint.writes if array.slot in slots}
    return False
