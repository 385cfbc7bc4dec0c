"""How the equations are put on the grid."""

from dataclasses import dataclass
from math import inf

from tricore import TricoreError

_CHOICES = {
    "boundary": ("absorbing", "random"),
    "cross_derivatives": ("staged", "direct"),
    "dtype": ("float32", "float64"),
}


@dataclass(frozen=True)
class Numerics:
    frequency: float
    """The wavelet's peak, in Hz. The layer is fitted to it."""
    order: int = 8
    absorb: int | None = None
    """The points of layer outside each side of the model. With none, the field is zero there.

    By default, as many as the medium needs: see `default_absorb`.
    """
    boundary: str = "absorbing"
    free_surface: bool = False
    """Whether the pressure is zero at the model's first depth, with no layer above it."""
    cross_derivatives: str = "staged"
    dtype: str = "float32"
    seed: int = 0
    """Of the random boundary."""

    def __post_init__(self) -> None:
        if not 0 < self.frequency < inf:
            raise TricoreError(f"--frequency is {self.frequency}, but must be a positive number of hertz.")
        if self.order not in range(2, 17, 2):
            raise TricoreError(f"--order is {self.order}, but must be an even number from 2 to 16.")
        if self.absorb is not None and self.absorb < 0:
            raise TricoreError(f"--absorb is {self.absorb}, but must be zero or positive.")
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise TricoreError(f"--{name.replace('_', '-')} is {value!r}, but must be {' or '.join(choices)}.")

    @property
    def layer(self) -> int:
        """`absorb`, once its default has been filled in."""
        assert self.absorb is not None
        return self.absorb
