"""Put the model together from numbers, files and the built-in one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import tricore as tc
from tricore.cli import inform, warn
from tricore_apps.wave import salt, units
from tricore_apps.wave.job import PARAMETER_NAMES, Job
from tricore_apps.wave.memory import check_memory
from tricore_apps.wave.parameters import Parameter, look_through, open_parameter
from tricore_apps.wave.physics import Medium, Speeds, examine
from tricore_apps.wave.physics.medium import PARAMETERS, Sliceable
from tricore_apps.wave.values import listed

_DEFAULT_SPACING = 10.0
#: Below this many m/s, a velocity was probably meant in km/s.
_SLOW = 20


@dataclass(frozen=True)
class Model:
    name: str
    medium: Medium
    speeds: Speeds
    files: Mapping[str, Parameter]
    checksums: Mapping[str, object]
    """For each parameter, something that changes if its values do."""

    @property
    def bounds(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """The positions of the first point and the last."""
        medium = self.medium
        return medium.origin, tuple(medium.origin + (np.array(medium.shape) - 1) * np.array(medium.spacing))


def load_model(job: Job, ranks: tc.Groups) -> Model:
    """`ranks` has a group for each rank."""
    units.check_units(job.units)
    given = {name: value for name in PARAMETER_NAMES if (value := getattr(job, name)) is not None}
    physics = job.physics or _simplest_physics([*given])
    files = _open_files(job, {name: value for name, value in given.items() if isinstance(value, Path)})
    shape = next((file.shape for file in files.values()), job.shape or salt.SHAPE)
    spacing, origin = _spacing(job, files, len(shape)), _origin(job, files, len(shape))

    parameters: dict[str, float | Sliceable] = {}
    checksums: dict[str, object] = {}
    for name, value in given.items():
        size = units.given_size(name, job.units)
        if name in files:
            contents = look_through(files[name], ranks)
            scale = size or units.recognised_size(name, files[name], contents)
            if name == "vp" and scale == 1000 and size is None and job.spacing and max(spacing) < 1:
                raise tc.TricoreError(
                    f"{value} is in km/s, and --spacing {listed(job.spacing)} may be in km. Give it in metres, or add "
                    "--units km/s if it already is."
                )
            parameters[name] = files[name] = replace(files[name], scale=scale)
            checksums[name] = f"{contents.checksum:08x} × {scale:g}"
        else:
            parameters[name] = checksums[name] = value * (size or 1)
    if "vp" not in given:
        wanted = ["vp"] if given else PARAMETERS.get(physics, ())
        for name in [name for name in salt.PARAMETERS if name in wanted]:
            parameters[name], checksums[name] = salt.SaltModel(shape, name), "built-in"

    medium = Medium(physics, shape, spacing, origin, parameters)
    if job.aperture is None:
        check_memory(medium, shape, job.dtype)
    speeds = examine(medium)
    if speeds.fastest < _SLOW and min(spacing) > 1 and units.given_size("vp", job.units) is None:
        warn(f"--vp {speeds.fastest:g} is taken as m/s. If it is in km/s, give --units km/s.")
    name = job.vp.name if isinstance(job.vp, Path) else "built-in" if job.vp is None else "uniform vp"
    return Model(name, medium, speeds, files, checksums)


def _simplest_physics(names: list[str]) -> str:
    for physics, parameters in PARAMETERS.items():
        if set(names) <= set(parameters):
            return physics
    raise tc.TricoreError(f"No physics has all of {', '.join(names)}: VTI and TTI have a constant density.")


def _open_files(job: Job, paths: Mapping[str, Path]) -> dict[str, Parameter]:
    """The first file gives its shape to the others."""
    files, shape, called = {}, job.shape, "--shape"
    for name, path in paths.items():
        files[name] = open_parameter(name, path, shape, called, job.byte_order, job.transpose)
        _check_own(name, path, files[name])
        if shape is None:
            shape, called = files[name].shape, f"the shape of {path.name}"
    return files


def _check_own(name: str, path: Path, file: Parameter) -> None:
    """An HDF5 file's only dataset is taken whatever it is called, unless that is another parameter's name."""
    dataset = file.array.name.removeprefix(f"{path}:")
    if dataset != file.array.name and dataset.rpartition("/")[2].lower() in {*PARAMETER_NAMES} - {name}:
        raise tc.TricoreError(f"{path} has no {name}, but {dataset}. If you mean that, write {file.array.name}.")


def _stated_spacing(file: Parameter) -> tuple[float, ...] | None:
    """With no unit, a step of 1 or less is more likely a default, or in km, than in metres."""
    sizes = [units.metres(axis.unit) if axis.unit else float((axis.step or 0) > 1) for axis in file.axes]
    steps = tuple(float(f"{(axis.step or 0) * (size or 0):.9g}") for axis, size in zip(file.axes, sizes, strict=True))
    return steps if min(steps) > 0 else None


def _spacing(job: Job, files: Mapping[str, Parameter], ndim: int) -> tuple[float, ...]:
    stated = {file.array.name: steps for file in files.values() if (steps := _stated_spacing(file))}
    if job.spacing:
        if len(job.spacing) not in (1, ndim):
            raise tc.TricoreError(f"--spacing is {listed(job.spacing)}, but must be one number, or {ndim}.")
        spacing = job.spacing * (ndim // len(job.spacing))
        for name, steps in stated.items():
            if not np.allclose(steps, spacing, rtol=1e-4, atol=0):
                warn(f"{name} has a spacing of {listed(steps)} m, but --spacing {listed(job.spacing)} is used.")
        return spacing
    if not files:
        return (_DEFAULT_SPACING,) * ndim
    if not stated:
        file = next(iter(files.values()))
        known = ", ".join(f"{axis.step:g} {axis.unit or '(no unit)'}" if axis.step else "none" for axis in file.axes)
        hint = f" Its header gives the steps {known}." if any(axis.step for axis in file.axes) else ""
        raise tc.TricoreError(
            f"{file.array.name} does not say for certain how far apart its points are.{hint} Give --spacing in metres."
        )
    (first, spacing), *others = stated.items()
    for name, steps in others:
        if not np.allclose(steps, spacing, rtol=1e-4, atol=0):
            raise tc.TricoreError(
                f"{first} has a spacing of {listed(spacing)} m, but {name} of {listed(steps)} m. Give --spacing."
            )
    axes = next(file.axes for file in files.values() if file.array.name == first)
    if any(units.metres(axis.unit) != 1 for axis in axes):
        steps_text = ", ".join(f"{axis.step:g} {axis.unit or '(no unit)'}" for axis in axes)
        inform(f"{first} has the steps {steps_text}: the spacing is {listed(spacing)} m.")
    return spacing


def _origin(job: Job, files: Mapping[str, Parameter], ndim: int) -> tuple[float, ...]:
    if job.origin:
        if len(job.origin) != ndim:
            raise tc.TricoreError(f"--origin is {listed(job.origin)}, but the model has {ndim} axes.")
        return job.origin
    for file in files.values():
        if _stated_spacing(file) and any(axis.origin for axis in file.axes):
            own = listed(axis.origin * (units.metres(axis.unit) or 1) for axis in file.axes)
            warn(f"Positions count from the first point of {file.array.name}. To use its own, give --origin {own}.")
            break
    return (0.0,) * ndim
