"""The model's spacing and origin: from the flags and the files' headers, which must not contradict each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isclose

from tricore import TricoreError
from tricore.cli import inform
from tricore.io import Axis
from tricore_apps.wave.job.parsers import listed
from tricore_apps.wave.job.settings import Job
from tricore_apps.wave.model import units
from tricore_apps.wave.model.parameter_file import Parameter

_DEFAULT_SPACING = 10.0
#: In metres, the units that a header may have left unnamed.
_UNNAMED = (1.0, 1000.0, units.FOOT, 1000 * units.FOOT)
#: A spacing under 0.1 is likelier to be in km than that of a laboratory's sample, unless the shot is as quick as these.
_FINE, _HIGH_FREQUENCY, _SHORT_TIME = 0.1, 200.0, 0.05
_IGNORE = "If the header is wrong, give --ignore-coordinates."


@dataclass(frozen=True)
class _Header:
    """What one file says of the model's axes."""

    name: str
    axes: tuple[Axis, ...]
    tolerance: float
    may_be_in_feet: bool

    @classmethod
    def of(cls, file: Parameter, vp_unit: str) -> "_Header":
        # Steps that come from the traces' coordinates carry the rounding of those.
        return cls(file.array.name, file.axes, 0.02 if file.has_traces else 1e-3, "ft" in vp_unit)

    @property
    def steps(self) -> tuple[float, ...]:
        """In metres, or 0 where that is not certain."""
        return tuple(float(f"{(axis.step or 0) * self._size(axis):.9g}") for axis in self.axes)

    def __str__(self) -> str:
        described = (f"{axis.step:g} {axis.unit or '(no unit)'}" if axis.step else "none" for axis in self.axes)
        return ", ".join(described)

    def _size(self, axis: Axis) -> float:
        """With no unit, a step of 1 or less is more likely a default, or in km, than in metres."""
        if axis.unit:
            return units.metres(axis.unit) or 0
        return float((axis.step or 0) > 1 and not self.may_be_in_feet)

    def _size_given(self, axis: Axis, step: float) -> float | None:
        """Metres in the unit of an axis whose points are known to be `step` metres apart."""
        sizes = (size for size in _UNNAMED if isclose((axis.step or 0) * size, step, rel_tol=self.tolerance))
        return units.metres(axis.unit) or next(sizes, None)

    def allows(self, spacing: Sequence[float]) -> bool:
        return all(
            not own or isclose((axis.step or 0) * (self._size_given(axis, step) or 0), step, rel_tol=self.tolerance)
            for axis, own, step in zip(self.axes, self.steps, spacing, strict=True)
        )

    def start(self, k: int, step: float) -> float | None:
        """Where axis `k` starts, in metres, if the header says so for certain."""
        axis = self.axes[k]
        size = self._size_given(axis, step)
        return float(f"{axis.origin * size:.12g}") if size and (axis.origin or axis.step) else None


def find_coordinates(
    job: Job, files: Sequence[Parameter], ndim: int, vp_unit: str
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The spacing and the origin, in metres."""
    headers = [_Header.of(file, vp_unit) for file in files]
    for header in headers:
        if (header.axes[-1].step or 0) < 0:
            raise TricoreError(
                f"{header.name} has a step of {header.axes[-1].step:g} in depth, so its top may come last. "
                "Save it with the top first; or, if it has that already, give --ignore-coordinates."
            )
    spacing = _given_spacing(job, headers, ndim, vp_unit) if job.spacing else _stated_spacing(headers, ndim)
    return spacing, _origin(job, headers, spacing)


def _given_spacing(job: Job, headers: Sequence[_Header], ndim: int, vp_unit: str) -> tuple[float, ...]:
    given = job.spacing or ()
    if len(given) not in (1, ndim):
        raise TricoreError(f"--spacing is {listed(given)}, but must be one number, or {ndim}.")
    spacing = given * (ndim // len(given))
    for header in headers:
        if not header.allows(spacing):
            raise TricoreError(
                f"{header.name} has the steps {header}, but --spacing is {listed(given)} m. Correct --spacing, which "
                f"takes metres, and a value for each axis if they differ. {_IGNORE}"
            )
    is_quick = (job.frequency or 0) > _HIGH_FREQUENCY or (job.time or 1) < _SHORT_TIME
    is_certain = is_quick or units.are_lengths_confirmed(job.units) or any(any(header.steps) for header in headers)
    if max(spacing) < (1 if vp_unit == "km/s" else _FINE) and not is_certain:
        raise TricoreError(
            f"--spacing {listed(given)} may be in km. Give it in metres, as {listed(1000 * step for step in given)}; "
            "or add --units m if it already is."
        )
    return spacing


def _stated_spacing(headers: Sequence[_Header], ndim: int) -> tuple[float, ...]:
    if not headers:
        return (_DEFAULT_SPACING,) * ndim
    first = next((header for header in headers if all(header.steps)), None)
    if first is None:
        hint = f" Its header gives the steps {headers[0]}." if any(axis.step for axis in headers[0].axes) else ""
        raise TricoreError(
            f"{headers[0].name} does not say for certain how far apart its points are.{hint} Give --spacing in metres."
        )
    for header in headers:
        if not header.allows(first.steps):
            raise TricoreError(
                f"{first.name} has a spacing of {listed(first.steps)} m, but {header.name} has the steps {header}. "
                "If a header is wrong, give --ignore-coordinates and --spacing."
            )
    if any(units.metres(axis.unit) != 1 for axis in first.axes):
        inform(f"{first.name} has the steps {first}: the spacing is {listed(first.steps)} m.")
    return first.steps


def _origin(job: Job, headers: Sequence[_Header], spacing: Sequence[float]) -> tuple[float, ...]:
    """--origin moves the whole model, and so cannot mend files that are out of line with each other."""
    if job.origin and len(job.origin) != len(spacing):
        raise TricoreError(f"--origin is {listed(job.origin)}, but the model has {len(spacing)} axes.")
    origin = []
    for k, (along, step) in enumerate(zip("xz" if len(spacing) == 2 else "xyz", spacing, strict=True)):
        starts = {}
        for header in headers:
            if (start := header.start(k, step)) is not None:
                starts[header.name] = start
            elif header.axes[k].origin and not job.origin:
                raise TricoreError(
                    f"{header.name} starts at {along} = {header.axes[k].origin:g}, which may not be in metres. "
                    "Give --origin, the position of its first point in metres."
                )
        if starts and max(starts.values()) - min(starts.values()) > step / 4:
            places = ", and ".join(f"{name} at {along} = {start:.10g} m" for name, start in starts.items())
            raise TricoreError(f"The model's files do not start at one place: {places}. {_IGNORE}")
        origin.append(next(iter(starts.values()), 0.0))
    if any(origin) and not job.origin:
        inform(f"By its header, the model's first point is at {listed(origin)} m. Positions are in that frame.")
    return job.origin or tuple(origin)
