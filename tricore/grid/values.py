"""Take the user's values as real numbers of a field's type."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.errors import TricoreError


def real_numbers(name: str, value: Any) -> NDArray[Any]:
    """`value` as a host array, for the field of this name."""
    if hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):
        value = value.get()
    refuse_masked(name, value)
    with suppress(ValueError):
        if (array := np.asarray(value)).dtype.kind in "biuf":
            return array
    kind = getattr(value, "dtype", type(value).__name__)
    raise TricoreError(f"'{name}' holds real numbers, but was given {kind}.")


def refuse_masked(name: str, value: Any) -> None:
    """NumPy would drop the mask, and keep whatever numbers lie under it."""
    if np.ma.is_masked(value):
        raise TricoreError(f"'{name}' was given an array with masked values. Say what they are, with its filled().")


def too_large(name: str) -> TricoreError:
    """For an overflow in a cast, of which NumPy would only warn as it stored infinity."""
    return TricoreError(f"'{name}' was given a number that is too large for float32. Scale it, or use float64.")
