"""Find whether a function of `every` has only looked at a loop, so that the tape can forget what it has done."""

import sys
from collections import Counter
from collections.abc import Sequence

from tricore.gradients.entries import Entry, Single, Steps
from tricore.gradients.operations import Operation
from tricore.gradients.passes import Variable
from tricore.gradients.points_calls import Recording


def are_unused(entries: Sequence[Entry], loop: Steps) -> bool:
    """Whether no derivative can ever pass through the entries that follow a loop's, and the loop does not need them.

    What they have written may still be used later if it is not active, since it then counts as given by the host.
    """
    operations = [entry.operation for entry in entries if isinstance(entry, Single)]
    if len(operations) < len(entries) or any(isinstance(op, Recording) and op.has_derivative for op in operations):
        return False

    def matters(variable: Variable, operation: Operation) -> bool:
        if variable.first_use >= loop.stop:
            return variable.is_active and variable.original() is not None
        return variable.is_active or operation.has_derivative or variable in loop.variables

    return not (any(matters(v, op) for op in operations for v in op.written) or _has_held_results(operations))


def _has_held_results(operations: Sequence[Operation]) -> bool:
    """Whether anything but these operations refers to an active result of theirs. A new object has the least count."""
    inside = Counter(id(x) for op in operations for x in (*op.numbers, *op.results, *op.active))
    results = [object(), *(result for op in operations for result in op.results if op.is_active(result))]
    least, *counts = [sys.getrefcount(result) - inside[id(result)] for result in results]
    return any(count > least for count in counts)
