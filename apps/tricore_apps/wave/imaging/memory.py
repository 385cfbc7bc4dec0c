"""Divide a rank's memory between a shot's fields and the wavefields that its gradient keeps for the way back."""

from math import prod, sqrt
from typing import Any

import numpy as np

import tricore as tc
from tricore.io import once
from tricore_apps.wave.physics import Propagator

GIB = 2**30
#: The default limit. It is raised for a grid so large that it would hold fewer states than this.
_USUAL, _USUAL_STATES = 3 * GIB, 12
#: By default, a shot may keep this much however small it is.
_SMALL = GIB / 8
#: To run no step more than twice takes about √steps states. The default has this factor in hand.
_SPARE = 1.4
#: With room for fewer states, most of the time would go into repeated steps.
_FEWEST_STATES = 3
#: A gradient holds the state, a copy in which it repeats steps, and the adjoint. The other fields add to that.
_COPIES, _OTHER_FIELDS = 3, 16
#: Halos and whole vectors make fields larger than their points, by about this factor.
_PADDING = 1.4


class MemoryBudget:
    """The bytes that the user allows each rank, if any were given. Making it is collective over all the ranks."""

    def __init__(self, given: float | None) -> None:
        self._given = given
        # A field of this grid takes 4 MiB on each rank, so its check tells what fits when all the ranks take alike.
        self._probe = tc.Grid((1024 * tc.Groups(1).ranks, 1024), dtype="float32")
        if given and not once(lambda: self._fits(given)):
            raise tc.TricoreError(f"--memory is {_size(given)}, but there is no room for so much on each rank.")

    def for_kept_values(self, waves: Propagator, steps: int, comm: Any) -> float:
        """Return the bytes that are left beside a shot's fields. It is collective over the shot's ranks."""
        grid = waves.grid
        point = np.dtype(grid.dtype).itemsize / grid.ranks
        layers = sum((field.components or 1) * prod(s.stop - s.start for s in over) for field, over in waves.memories)
        state = point * (len(waves.levels) * prod(grid.shape) + layers)
        fields = _PADDING * (_COPIES * state + point * _OTHER_FIELDS * prod(grid.shape))
        least, wanted = fields + _FEWEST_STATES * state, max(_USUAL, fields + _USUAL_STATES * state)
        if (budget := self._given or once(lambda: self._default(wanted, least), comm)) < least:
            found = f"--memory is {_size(budget)}" if self._given else "there is no room for that"
            raise tc.TricoreError(
                f"A shot's gradient needs at least {_size(least)} on each rank, but {found}. Allow more, give each "
                "shot more ranks with fewer --groups, or give a smaller --aperture."
            )
        # A step keeps about half a state. Unless most steps can be kept, more memory spares few of them a second run.
        if self._given or budget - fields >= steps * state / 4:
            return float(budget - fields)
        return float(min(budget - fields, max(_SMALL, _SPARE * sqrt(steps) * state)))

    def _default(self, wanted: float, least: float) -> float:
        """Take at most half of the memory, unless a gradient cannot do with that."""
        while wanted > least and not self._fits(2 * wanted):
            wanted *= 2 / 3
        return wanted if wanted > least else least * self._fits(least)

    def _fits(self, size: float) -> bool:
        try:
            self._probe.check_memory(size / 2**22)
        except tc.TricoreError:
            return False
        return True


def _size(size: float) -> str:
    return f"{size / GIB:.3g} GiB" if size > GIB / 2 else f"{size / 2**20:.3g} MiB"
