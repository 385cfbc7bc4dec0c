"""The solver's own kernels. They are traced once, and need no guard."""

from collections.abc import Callable

from tricore.eviction import remember
from tricore.grid.binding import Binding
from tricore.grid.kernel import Kernel
from tricore.language.guards import Guard
from tricore.language.trace import Trace

_MOST_TRACES = 32


class FixedKernel(Kernel):
    """A kernel that depends on nothing but its arguments, and whose constants are hashable and never change."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function, None)

    def _guard(self, binding: Binding, traced: Trace) -> Guard:
        return lambda _: True


class LevelKernel(FixedKernel):
    """One whose trace also serves on grids of other sizes. It must use no spacing, coordinates or random numbers."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self._traces: dict[object, Trace] = {}

    def _traced(self, binding: Binding) -> Trace:
        types = tuple(field.type for field in binding.fields)
        if any(type.walls for type in types):  # The layers that walls hold depend on the size.
            return super()._traced(binding)
        key = types, tuple(binding.slots), tuple(binding.kinds), tuple(binding.constants.items())
        return self._traces.get(key) or remember(self._traces, key, super()._traced(binding), _MOST_TRACES)
