"""Run a function on a tape, with copies of its arguments that are marked as active."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tricore.errors import TricoreError
from tricore.gradients.arguments import Copies, leaves, mapped
from tricore.gradients.passes import Variable
from tricore.gradients.tape import Tape
from tricore.gradients.values import ActiveNumber, ActiveTable, ActiveTraces, plain
from tricore.grid.field import Field
from tricore.grid.held_points import hold
from tricore.grid.points import Points
from tricore.language.numbers import kind_of
from tricore.language.tables import Table, table
from tricore.language.trace import is_tracing
from tricore.language.traced_complex import TracedComplex
from tricore.runtime.loop_trace import taping, tracing


class TapedRun:
    """A function's run on a tape. `inputs` and `outputs` have the tape's names for what went in and what came out."""

    def __init__(self, tape: Tape, arguments: Sequence[Any], chosen: Sequence[int]) -> None:
        if is_tracing() or tracing.step or tracing.tape:
            raise TricoreError("Derivatives cannot be taken inside a kernel, a loop's step or another derivative.")
        self.tape, copies = tape, Copies(arguments).arguments
        tape.arguments = [x for x in leaves([arguments[k] for k in chosen]) if isinstance(x, Field)]
        self.arguments = [mapped(self._active, x) if k in chosen else x for k, x in enumerate(copies)]
        self.inputs = tuple(mapped(self._name, self.arguments[k]) for k in chosen)
        self._copies = [name for name in leaves(self.inputs) if isinstance(name, Variable)]

    def _active(self, value: Any) -> Any:
        if isinstance(value, Field) and value.dtype.kind in "fc":
            variable = self.tape.variable(value.storage)
            variable.is_active = variable.is_pinned = True
            return value
        if kind_of(value) in ("real", "int"):
            return ActiveNumber(self.tape.key, float(value))
        if isinstance(value, np.ndarray | Table):
            return ActiveTable(self.tape.key, (value if isinstance(value, Table) else table(value)).values)
        raise TricoreError(
            f"Derivatives are taken by real or complex fields, real numbers and arrays, but not by {value!r:.80}."
        )

    def _name(self, value: Any) -> Any:
        return self.tape.variable(value.storage) if isinstance(value, Field) else value

    def call(self, function: Callable[..., Any], keywords: dict[str, Any]) -> Any:
        """Returns the function's outputs, as plain values."""
        try:
            with taping(self.tape):
                for field in (x for x in leaves(self.arguments) if isinstance(x, Field)):
                    hold(field)  # A point that a wall holds is no unknown.
                for variable in self._copies:
                    variable.is_used = False
                returned = mapped(self._computed, function(*self.arguments, **keywords))
            self.outputs = mapped(self._name, returned)
            self._check_copies_are_used()
        finally:
            self.tape.close()
            self.arguments = []
        return mapped(lambda x: x.values if isinstance(x, ActiveTraces | ActiveTable) else plain(x), returned)

    def _check_copies_are_used(self) -> None:
        """A function that reads a field from around it, in place of its parameter, would get a gradient of zero."""
        pairs, returned = list(zip(self.tape.arguments, self._copies, strict=True)), set(map(id, leaves(self.outputs)))
        used = {id(original) for original, copy in pairs if copy.is_used or id(copy) in returned}
        for original, _ in pairs:
            if id(original) not in used and self.tape.variable(original.storage).is_used:
                raise TricoreError(
                    f"A function that is differentiated by '{original.name}' uses that field itself, and never its own "
                    "parameter, which is a copy. So the derivative would be zero. Use the parameter; and if the field "
                    "is a wall's g, pass the fields that have this wall as arguments too."
                )

    def _computed(self, output: Any) -> Any:
        if isinstance(output, Field):
            output.storage  # noqa: B018  # An expression is computed now, on the tape.
        if isinstance(output, TracedComplex):
            raise TricoreError(
                "A function that is differentiated returns a complex number. Return its .real and .imag."
            )
        return output.traces() if isinstance(output, Points) else output
