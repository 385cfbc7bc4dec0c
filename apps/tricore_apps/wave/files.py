"""The shot's files."""

from collections.abc import Sequence
from importlib.util import find_spec
from os.path import realpath
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricore import TricoreError
from tricore.io import check_writable, replacing
from tricore_apps.wave.model import Model
from tricore_apps.wave.shot import Shot

FORMAT_VERSION = 1
_SUFFIXES = {"--output": (".h5", ".hdf5"), "--plot": (".png", ".pdf", ".svg")}


def check(output: Path | None, plot: Path | None, inputs: Sequence[Path | str | None]) -> None:
    """Find now whatever would stop the files from being written after the run."""
    for flag, path in (("--output", output), ("--plot", plot)):
        if path is None:
            continue
        if path.suffix.lower() not in _SUFFIXES[flag]:
            raise TricoreError(f"{flag} is {path}, but must end in {' or '.join(_SUFFIXES[flag])}.")
        if any(other and realpath(other) == realpath(path) for other in inputs):
            raise TricoreError(f"{flag} would overwrite the input {path}. Choose another name.")
        check_writable(path)
    if plot and not find_spec("matplotlib"):
        raise TricoreError("--plot needs matplotlib, from tricore's extra 'plot'. Run `pip install matplotlib`.")


def write(output: Path | None, plot: Path | None, model: Model, shot: Shot, traces: NDArray[Any] | None) -> None:
    if traces is None:
        return
    if output:
        with replacing(output) as draft:
            _write_hdf5(draft, model, shot, traces)
    if plot:
        from tricore_apps.wave.picture import draw

        with replacing(plot) as draft:
            draw(model, shot, traces).savefig(draft)


def _write_hdf5(path: Path, model: Model, shot: Shot, traces: NDArray[Any]) -> None:
    import h5py

    # Through a Python file, a full disk is an OSError like any other.
    with path.open("w+b") as stream, h5py.File(stream, "w") as file:
        file["traces"] = traces[np.newaxis]
        file["traces"].attrs["dt"] = shot.dt
        file["sources"] = [shot.source]
        file["receivers"] = shot.receivers[np.newaxis]
        file.attrs.update(format="tricore shots", version=FORMAT_VERSION, physics="acoustic", spacing=model.spacing)
        file.attrs.update(dt=shot.dt, frequency=shot.frequency, delay=shot.delay, order=shot.order, absorb=shot.absorb)
