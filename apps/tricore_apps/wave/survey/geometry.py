"""Where the sources and the receivers are, and the part of the model that each shot needs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tricore import TricoreError
from tricore.cli import warn
from tricore.io import read_positions
from tricore_apps.wave.job.parsers import listed
from tricore_apps.wave.job.positions import Layout
from tricore_apps.wave.job.settings import Job
from tricore_apps.wave.model.load import Model
from tricore_apps.wave.physics import Medium

#: The default source and receivers lie this many cells below the top.
_DEPTH = 2
#: Positions within this share of a cell count as the same.
_SLACK = 1e-7
_MOST_TRACES = 10**8


@dataclass(frozen=True)
class Geometry:
    sources: NDArray[np.float64]
    """(shot, axis)"""
    spread: NDArray[np.float64]
    """(receiver, axis). If it is towed, its x and y count from the source."""
    is_towed: bool
    max_offset: float | None
    aperture: float | None

    def receivers(self, shots: int | slice = slice(None)) -> NDArray[np.float64]:
        """(receiver, axis) for one shot, and (shot, receiver, axis) for several."""
        ship = self.sources[shots][..., np.newaxis, :].copy()
        ship[..., -1] = 0
        return ship + self.spread if self.is_towed else np.broadcast_arrays(ship, self.spread)[1]

    def live(self, shots: int | slice = slice(None)) -> NDArray[np.bool_]:
        """For each receiver, whether it records."""
        apart = self.receivers(shots)[..., :-1] - self.sources[shots][..., np.newaxis, :-1]
        return np.asarray(np.linalg.norm(apart, axis=-1) <= (self.max_offset or np.inf) * (1 + 1e-9))

    def window(self, shot: int, medium: Medium) -> tuple[slice, ...]:
        """The box of the source and its live receivers, widened by the aperture, at all depths."""
        if self.aperture is None:
            return tuple(slice(0, n) for n in medium.shape)
        points = np.vstack([self.sources[shot], self.receivers(shot)[self.live(shot)]]) - medium.origin
        first = np.floor((points.min(axis=0) - self.aperture) / medium.spacing + _SLACK).clip(0)
        last = np.ceil((points.max(axis=0) + self.aperture) / medium.spacing - _SLACK)
        across = (slice(int(a), min(int(b) + 1, n)) for a, b, n in zip(first, last, medium.shape[:-1], strict=False))
        return (*across, slice(0, medium.shape[-1]))


def plan_geometry(job: Job, model: Model) -> Geometry:
    medium = model.medium
    cells = [n // 2 for n in medium.shape[:-1]] + [min(_DEPTH, medium.shape[-1] - 1)]
    middle = medium.origin + np.multiply(cells, medium.spacing)
    if job.sources is not None:
        sources = _positions("--sources", "sources", job.sources, medium)
    else:
        sources = _positions("--source", "sources", np.array([job.source or middle]), medium)
    if job.streamer is not None:
        spread = _positions("--streamer", "streamer", job.streamer, medium)
    elif job.receivers is not None:
        spread = _positions("--receivers", "receivers", job.receivers, medium)
    else:
        spread = np.tile(middle, (medium.shape[0], 1))
        spread[:, 0] = medium.origin[0] + np.arange(medium.shape[0]) * medium.spacing[0]
    if len(sources) * len(spread) > _MOST_TRACES:
        raise TricoreError(
            f"{len(sources):,} shots and {len(spread):,} receivers make over {_MOST_TRACES:,} traces. Split the survey."
        )
    geometry = Geometry(sources, spread, job.streamer is not None, job.max_offset, job.aperture)
    _check_inside(geometry, model)
    if job.free_surface:
        _check_surface(geometry, medium)
    return geometry


def _positions(
    flag: str, of: Literal["sources", "receivers", "streamer"], layout: Layout, medium: Medium
) -> NDArray[np.float64]:
    positions = read_positions(layout, medium.axes, of=of) if isinstance(layout, Path) else layout
    if positions.shape[1] != len(medium.axes):
        raise TricoreError(
            f"{flag} gives {listed(positions[0])}, but a position in this model is "
            f"{','.join(medium.axes.upper())} in metres."
        )
    return positions


def _check_inside(geometry: Geometry, model: Model) -> None:
    first, last = np.array(model.bounds)
    slack = _SLACK * np.array(model.medium.spacing)
    spans = (f"{axis} from {a:.10g} to {b:.10g} m" for axis, a, b in zip(model.medium.axes, first, last, strict=True))
    where = f"is outside the model, which has {', '.join(spans)}."

    def outside(positions: NDArray[np.float64]) -> NDArray[np.bool_]:
        return np.asarray(((positions < first - slack) | (positions > last + slack)).any(axis=-1))

    def depth_hint(position: NDArray[np.float64]) -> str:
        return " z is depth, which is positive downwards." if position[-1] < min(first[-1], 0) else ""

    for shot, source in enumerate(geometry.sources):
        of_shot = f" of shot {shot + 1}" * (len(geometry.sources) > 1)
        if outside(source):
            raise TricoreError(f"The source{of_shot} at {listed(source)} {where}{depth_hint(source)}")
        receivers, live = geometry.receivers(shot), geometry.live(shot)
        if not live.any():
            raise TricoreError(f"No receiver is within --max-offset {geometry.max_offset:g} m of the source{of_shot}.")
        for k in np.flatnonzero(outside(receivers) & live)[:1]:
            remedy = " Move the shots, or shorten the streamer." if geometry.is_towed else ""
            raise TricoreError(
                f"The receiver {k + 1}{of_shot * geometry.is_towed}, at {listed(receivers[k])}, {where}"
                f"{depth_hint(receivers[k]) or remedy}"
            )


def _check_surface(geometry: Geometry, medium: Medium) -> None:
    top = medium.origin[-1] + _SLACK * medium.spacing[-1]
    for source in geometry.sources[geometry.sources[:, -1] <= top][:1]:
        raise TricoreError(f"The source at {listed(source)} is on the free surface, where it is silent. Put it deeper.")
    count = np.count_nonzero(geometry.spread[:, -1] <= top)
    if count == len(geometry.spread):
        raise TricoreError("All the receivers are on the free surface, where the pressure is zero. Put them deeper.")
    if count:  # Their traces of zeros are right, as at the top of a well.
        warn(f"{count:,} of the receivers are on the free surface, where the pressure is zero. Put them deeper.")
