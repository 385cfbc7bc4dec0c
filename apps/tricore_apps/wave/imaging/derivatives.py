"""One shot's traces as a function of the velocity, and that function's derivatives.

    velocity --pad--> grid --time steps--> samples --resample--> traces

The time steps are those of `tricore wave`, and `tc.jvp` and `tc.vjp` differentiate them. The padding and the resampling
are sparse matrices. So every transpose is derived, the layer's too.
"""

import gc
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from math import isclose, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import eye_array

import tricore as tc
from tricore_apps.wave.imaging.memory import MemoryBudget
from tricore_apps.wave.output.summary import Placement
from tricore_apps.wave.physics import Propagator
from tricore_apps.wave.physics.medium import Window
from tricore_apps.wave.survey.plan import Survey
from tricore_apps.wave.survey.sinc_filter import resampling_matrix

Array = NDArray[Any]
#: The illumination is sampled this many times in a period of the wavelet, which is enough for its squared values.
_SAMPLES_PER_PERIOD = 5
_MOST_POINTS = 100_000


@tc.kernel
def add_square(total: tc.Expression, pressure: tc.Expression) -> None:
    total[...] = total + pressure * pressure


class ShotGrid:
    """The propagator for one part of the model, and the padding that carries the model's values onto its grid."""

    def __init__(self, survey: Survey, window: Window, seed: int, comm: Any) -> None:
        medium, numerics = survey.model.medium.window(window), replace(survey.numerics, seed=seed)
        self.window, self.seed = window, seed
        self.waves = Propagator(
            medium, numerics, survey.timing.dt, comm, survey.model.speeds, check=False, watch_growth=False
        )
        #: The survey's velocity within the window.
        self.vp = np.broadcast_to(medium.read("vp", tuple(slice(0, n) for n in medium.shape)), medium.shape)
        self.wavelet = tc.table(self.waves.drive(survey.signal))
        self._points: dict[bytes, tc.Points] = {}
        self._paddings = [
            eye_array(length, format="csr", dtype=numerics.dtype)[
                (np.arange(padded) - inside.start).clip(0, length - 1)
            ]
            for length, padded, inside in zip(medium.shape, self.waves.grid.shape, self.waves.model, strict=True)
        ]

    def points(self, positions: Array) -> tc.Points:
        """Return sources or receivers. The latest serve again, and with them the plans that the engine has made."""
        key = positions.tobytes()
        self._points[key] = self._points.pop(key) if key in self._points else self.waves.points(positions)
        while len(self._points) > 2 and sum(map(len, self._points.values())) > _MOST_POINTS:
            del self._points[next(iter(self._points))]
        return self._points[key]

    def padded(self, values: Array) -> Array:
        return _along_each_axis(self._paddings, values)

    def relative(self, values: Array | None) -> tc.Field:
        """Return, as a field, a velocity on the whole model divided by the survey's. None stands for the survey's."""
        field = self.waves.grid.field("relative vp")
        field.set(1 if values is None else self.padded((values[self.window] / self.vp).astype(field.dtype)))
        return field

    def by_velocity(self, gradient: Array) -> Array:
        """Turn a gradient by the result of `relative` into one by the velocity within the window."""
        return np.asarray(_along_each_axis((padding.T for padding in self._paddings), gradient) / self.vp)


def _along_each_axis(matrices: Iterable[Any], values: Array) -> Array:
    for matrix in matrices:  # Each product moves the first axis to the end.
        values = (matrix @ values.reshape(len(values), -1)).T.reshape(*values.shape[1:], -1)
    return values


class ShotDerivatives:
    """Runs shots on one group of ranks, on which every call is collective. Traces are (receiver, sample)."""

    def __init__(self, survey: Survey, memory: MemoryBudget, comm: Any) -> None:
        self._survey, self._memory, self._comm = survey, memory, comm
        self._grid: ShotGrid | None = None
        #: The points that the shots so far have computed, if each step counts once.
        self.points = 0

    @property
    def placement(self) -> Placement | None:
        grid = self._grid.waves.grid if self._grid else None
        return Placement(grid.ranks, grid.threads, grid.device, grid.strategy) if grid else None

    def grid_of(self, shot: int) -> ShotGrid:
        """Return a shot's grid. The last one serves again if it can, and with it the kernels that were derived."""
        survey = self._survey
        key = survey.geometry.window(shot, survey.model.medium), shot * (survey.numerics.boundary == "random")
        if self._grid and (self._grid.window, self._grid.seed) != key:
            self._grid = None
            gc.collect()  # Free its fields before the next grid allocates its own.
        self._grid = self._grid or ShotGrid(survey, *key, self._comm)
        return self._grid

    def linearised(
        self, shot: int, receivers: Array, vp: Array | None = None
    ) -> tuple[Array, Callable[[Array], Array]]:
        """Return the traces in `vp`, and a function that maps their weights to a gradient for `by_velocity`."""
        grid = self.grid_of(shot)
        memory = self._memory.for_kept_values(grid.waves, self._survey.timing.steps, self._comm)
        samples, pullback = tc.vjp(self._recording(shot, receivers), grid.relative(vp), memory=memory)

        def transpose(weights: Array) -> Array:
            weights = weights.astype(samples.dtype)
            [gradient] = pullback(weights if self._resampling is None else weights @ self._resampling)
            return self._finite(shot, gradient.gather())

        return self._traces(shot, samples), transpose

    def scattered(self, shot: int, receivers: Array, change: Array) -> Array:
        """Return the traces' derivative in the direction of a `change` of the velocity: Born modelling."""
        grid = self.grid_of(shot)
        _, samples = tc.jvp(self._recording(shot, receivers), (grid.relative(None),), (grid.relative(change),))
        return self._traces(shot, samples)

    def illumination(self, shot: int) -> Array:
        """Return the time integral of the source's squared pressure, within the shot's window."""
        survey, grid = self._survey, self.grid_of(shot)
        total = grid.waves.grid.field("illumination")
        interval = max(1, round(1 / (_SAMPLES_PER_PERIOD * survey.wavelet.frequency * survey.timing.dt)))
        run = self._recording(shot, survey.geometry.sources[[shot]])
        run(grid.relative(None), {interval: lambda _, *levels: add_square(total, levels[1])})
        return self._finite(shot, total[grid.waves.model] * (interval * survey.timing.dt))

    def _recording(self, shot: int, positions: Array) -> Callable[..., tc.Points]:
        """Return the function that is differentiated. It takes the relative velocity, and returns the receivers."""
        grid, steps = self.grid_of(shot), self._survey.timing.steps
        waves = grid.waves
        source, receivers = grid.points(self._survey.geometry.sources[[shot]]), grid.points(positions)
        self.points += steps * prod(waves.grid.shape)

        def record(relative: tc.Field, every: Any = None) -> tc.Points:
            v2dt2 = waves.v2dt2.copy()
            v2dt2.set(waves.v2dt2 * relative**2)

            def step(k: Any, *levels: tc.Field) -> Any:
                receivers.record(levels[1])
                return waves.advance(levels, source, grid.wavelet[k], v2dt2=v2dt2)

            waves.reset()
            receivers.clear()
            receivers.record(tc.loop(step, waves.levels, steps, every=every)[1])
            return receivers

        return record

    @cached_property
    def _resampling(self) -> Any:
        """The matrix from the steps' samples to the traces', or None if they are the same."""
        timing = self._survey.timing
        if timing.samples == timing.steps + 1 and isclose(timing.dt, timing.interval):
            return None
        matrix = resampling_matrix(timing.steps + 1, timing.dt, timing.interval, timing.samples)
        return matrix.astype(self._survey.numerics.dtype)

    def _traces(self, shot: int, samples: Array) -> Array:
        traces = samples if self._resampling is None else samples @ self._resampling.T
        return self._finite(shot, np.ascontiguousarray(traces))

    def _finite(self, shot: int, values: Array) -> Array:
        if not np.isfinite(values).all():
            raise tc.NumericalError(
                f"Shot {shot + 1} has overflowed. Use a smaller --dt or a thicker --absorb; or, if the data's "
                "amplitudes are extreme, --dtype float64."
            )
        return values
