"""Values that kernels read and that no program changes, such as a stretched axis's weights or a wall's values."""

from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore.axes import ZERO, Vector
from tricore.box import Box


class FixedValues:
    """An array of (component, x, y, z), of length one along the axes that it does not vary along.

    Every rank knows all of it, so it needs no halo exchange. `start` is the index of its first point. Beyond its ends
    it repeats on periodic axes, and is extrapolated linearly on the others.
    """

    def __init__(
        self, name: str, values: NDArray[Any], axes: tuple[bool, ...], periodic: tuple[bool, ...], start: Vector = ZERO
    ) -> None:
        self.name, self.axes, self.components = name, axes, len(values)
        self.array, self._periodic, self._start = np.ascontiguousarray(values, np.float64), periodic, start
        described = repr((values.shape, axes, periodic, start)).encode()
        self.checksum = sha256(described + self.array.tobytes()).hexdigest()[:16]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FixedValues) and other.checksum == self.checksum

    def __hash__(self) -> int:
        return hash(self.checksum)

    def on(self, box: Box) -> NDArray[np.float64]:
        """The values on a box, as (component, and then the axes that it varies along)."""
        values = self.array
        for axis, (lo, hi) in enumerate(zip(*box.relative_to(self._start), strict=True)):
            if self.axes[axis]:
                before, after = max(0, -lo), max(0, hi - values.shape[1 + axis])
                widths = [(before, after) if a == 1 + axis else (0, 0) for a in range(4)]
                how: dict[str, Any] = (
                    {"mode": "wrap"} if self._periodic[axis] else {"mode": "reflect", "reflect_type": "odd"}
                )
                values = np.pad(values, widths, **how).take(np.arange(lo, hi) + before, 1 + axis)
        return values.squeeze(tuple(1 + axis for axis in range(3) if not self.axes[axis]))
