"""Read one dataset of an HDF5 file, with the attributes that describe its units and axes."""

from pathlib import Path
from typing import Any

import numpy as np

from tricore.errors import TricoreError
from tricore.io.stored_array import Axis, StoredArray

_MOST_NAMED = 8


def open_hdf5(path: Path, named: str | None, preferred: str | None) -> StoredArray:
    """The dataset that is `named`; else the `preferred` one, the only one, or the only one with the most axes."""
    import h5py

    found: dict[str, Any] = {}
    try:
        file = h5py.File(path, "r", locking=False)  # Many parallel file systems have no locks.
        file.visititems(lambda name, item: found.update({name: item} if isinstance(item, h5py.Dataset) else {}))
    except (OSError, RuntimeError, KeyError) as error:
        raise TricoreError(f"{path} is cut short, damaged, or not an HDF5 file ({error}).") from None
    if not found and not named:
        raise TricoreError(f"{path} holds no dataset.")
    most = max((dataset.ndim for dataset in found.values()), default=0)
    candidates = [name for name in found if name.rpartition("/")[2].lower() == (preferred or "").lower()]
    candidates = [named] if named else candidates or [name for name in found if found[name].ndim == most]
    dataset = file.get(candidates[0])
    if len(candidates) > 1 or not isinstance(dataset, h5py.Dataset):
        names = ", ".join([*found][:_MOST_NAMED]) + ", …" * (len(found) > _MOST_NAMED)
        trouble = f"has no dataset {named!r}" if named else "holds several datasets"
        raise TricoreError(f"{path} {trouble}. Name one as {path}:NAME, from: {names}.")
    name = f"{path}:{candidates[0]}"
    if dataset.dtype.kind not in "iuf" or dataset.shape is None:
        raise TricoreError(f"{name} holds {dataset.dtype}, not real numbers.")
    unit = _text(dataset.attrs.get("units", dataset.attrs.get("unit", "")))
    axes = _axes({**file.attrs, **dataset.attrs}, dataset.ndim)
    dtype, read = dataset.dtype, dataset.__getitem__
    if {"scale_factor", "add_offset"} & dataset.attrs.keys():
        scale, offset = _packing(name, dataset.attrs)
        dtype, read = np.dtype("f8"), lambda window: dataset[window] * scale + offset
    return StoredArray(name, dataset.shape, dtype, "HDF5", read, axes, unit, (path,))


def _packing(name: str, attributes: Any) -> tuple[np.float64, np.float64]:
    """netCDF files may store their values as small integers, with a factor and an offset that restore them."""
    try:
        [scale], [offset] = (np.ravel(attributes.get(*pair)) for pair in (("scale_factor", 1), ("add_offset", 0)))
        return np.float64(scale), np.float64(offset)
    except (ValueError, TypeError):
        raise TricoreError(f"{name} has a scale_factor or an add_offset that is not one number.") from None


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _axes(attributes: dict[str, Any], ndim: int) -> tuple[Axis, ...]:
    try:
        steps, origins = (
            np.broadcast_to(np.asarray(attributes.get(key, 0), np.float64), ndim).tolist()
            for key in ("spacing", "origin")
        )
    except (ValueError, TypeError):
        return ()
    if not np.isfinite([*steps, *origins]).all():
        return ()
    unit = _text(attributes.get("spacing_units", ""))
    axes = [Axis(step or None, origin, unit) for step, origin in zip(steps, origins, strict=True)]
    if axes and isinstance(dt := attributes.get("dt"), float | np.floating) and "spacing" not in attributes:
        axes[-1] = Axis(float(dt), unit="s")
    return tuple(axes)
