"""Put the model together from numbers, files and the built-in one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import tricore as tc
from tricore_apps.wave.job.settings import PARAMETER_NAMES, Job
from tricore_apps.wave.model import salt, units
from tricore_apps.wave.model.coordinates import find_coordinates
from tricore_apps.wave.model.memory import check_memory
from tricore_apps.wave.model.parameter_file import Parameter, look_through, open_parameter
from tricore_apps.wave.physics import Medium, Speeds, examine
from tricore_apps.wave.physics.medium import PARAMETERS, Sliceable

#: Other names that datasets are given. Nothing in the model is an S-wave velocity or a quality factor.
_SYNONYMS = {"velocity": "vp", "vel": "vp", "density": "rho", "den": "rho", "eps": "epsilon", "tilt": "theta"}
_SYNONYMS |= {"dip": "theta", "azimuth": "phi", "vs": "", "q": "", "qp": "", "slowness": ""}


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
    units.check_names(job.units)
    given = {name: value for name in PARAMETER_NAMES if (value := getattr(job, name)) is not None}
    physics = job.physics or _simplest_physics([*given])
    files = _open_files(job, {name: value for name, value in given.items() if isinstance(value, Path)})
    shape = next((file.shape for file in files.values()), job.shape or salt.SHAPE)

    parameters: dict[str, float | Sliceable] = {}
    checksums: dict[str, object] = {}
    unit_of = {}
    for name, value in given.items():
        if name in files:
            contents = look_through(files[name], ranks)
            unit_of[name] = units.unit_of_file(name, files[name], contents, job.units)
            parameters[name] = files[name] = replace(files[name], scale=units.size(name, unit_of[name]))
            checksums[name] = f"{contents.checksum:08x} × {files[name].scale:g}"
        else:
            unit_of[name] = units.unit_of_number(name, value, job.units)
            parameters[name] = checksums[name] = value * units.size(name, unit_of[name])
    if "vp" not in given:
        wanted = ["vp"] if given else PARAMETERS.get(physics, ())
        for name in [name for name in salt.PARAMETERS if name in wanted]:
            parameters[name], checksums[name] = salt.SaltModel(shape, name), "built-in"

    spacing, origin = find_coordinates(job, [*files.values()], len(shape), unit_of.get("vp", ""))
    medium = Medium(physics, shape, spacing, origin, parameters)
    if job.aperture is None:
        check_memory(medium, shape, job.dtype)
    speeds = examine(medium)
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
        files[name] = open_parameter(name, path, shape, called, job)
        _check_own(name, path, files)
        if shape is None:
            shape, called = files[name].shape, f"the shape of {path.name}"
    return files


def _check_own(name: str, path: Path, files: Mapping[str, Parameter]) -> None:
    """An HDF5 file's only dataset is taken whatever it is called, unless it is another parameter's."""
    found = files[name].array.name
    dataset = found.removeprefix(f"{path}:")
    word = dataset.rpartition("/")[2].lower()
    owner = _SYNONYMS.get(word, word if word in PARAMETER_NAMES else name)
    is_velocity = name != "vp" and "vp" in files and files["vp"].array.name == found
    if dataset != found and (owner != name or is_velocity):
        raise tc.TricoreError(f"{path} has no {name}, but {dataset}. If you mean that, write {found}.")
