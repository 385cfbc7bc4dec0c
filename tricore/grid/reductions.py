"""`u.sum()`, `u.max()` and `u.min()`, in which each rank goes through its own points, slab by slab."""

from math import prod

import numpy as np

from tricore.checkpoint.arrays import FieldArray
from tricore.compiler.stencil import IDENTITIES
from tricore.grid.field import Field


def reduced(field: Field, op: str) -> float:
    """Combine all values by "add", "maximum" or "minimum", in float64."""
    array, combine = FieldArray(field), getattr(np, op)
    total = IDENTITIES[op] if prod(array.shape) == prod(field.shape) else 0.0  # Outside its box, a field is zero.
    with np.errstate(invalid="ignore"):
        for _, values in array.parts():
            total = combine(total, combine.reduce(values, axis=None, dtype=np.float64))
    facts = field._facts | {"the operation": op}
    return field.grid._communicator.reduce([op], [float(total)], "a reduction of a field", facts)[0]
