"""Write arrays that are shared among ranks to one file.

The first rank lays the file out under a draft name, with each array as one run of bytes. Every rank then writes its
own blocks straight to their places, on a thread of its own. So nothing is gathered, and HDF5 need not be a parallel
build; but the ranks must share a file system.
"""

import os
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tricore.cluster.communicator import communicator
from tricore.errors import TricoreError
from tricore.io.arrays import HDF5_SUFFIXES
from tricore.io.blocks import Blocks, Window, hdf5_layout, npy_layout, write_box
from tricore.io.output import on_first, replacing, unwritable


def write_arrays(
    path: str | os.PathLike[str], arrays: Mapping[str, Any], attrs: Mapping[str, Any] | None = None, comm: Any = None
) -> None:
    """Write fields, `Blocks`, and small arrays that every rank has, to a `.h5` file; or one of them to a `.npy` file.

    It is collective over `comm`, by default the whole job. No rank holds more than its own blocks. The file appears
    whole or not at all, and if any rank cannot write, all of them raise the same error. A `.npy` file has no `attrs`.
    """
    with ArrayFile(path, arrays, attrs, comm):
        pass


class ArrayFile:
    """`write_arrays` for data that arrives over time: inside the `with`, `write` fills in what `Blocks` left out.

    Entering and leaving are collective.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        arrays: Mapping[str, Any],
        attrs: Mapping[str, Any] | None = None,
        comm: Any = None,
    ) -> None:
        self._path, self._given, self._attrs, self._ranks = Path(path), arrays, attrs or {}, communicator(comm)
        if self._path.suffix.lower() not in (".npy", *HDF5_SUFFIXES):
            raise TricoreError(f"Cannot write {path}: its name must end in .h5 or .npy.")
        if self._path.suffix.lower() == ".npy" and len(arrays) != 1:
            raise TricoreError(f"Cannot write {path}: a .npy file holds one array, not {len(arrays)}. Use .h5.")
        self._arrays = {name: self._described(value) for name, value in arrays.items()}
        self._thread = ThreadPoolExecutor(1, "tricore-writer")
        self._pending: Future[None] | None = None
        self._written: Counter[str] = Counter()
        self._trouble: str | None = None
        self._closing, self._publishing = ExitStack(), ExitStack()

    def __enter__(self) -> "ArrayFile":
        self._draft, self._offsets = on_first(self._ranks, self._lay_out)
        try:
            self._open()
            self._agree()
            for name, value in self._given.items():
                if _is_field(value):
                    self.write(name, (), value)
                self._write_parts(name)
        except BaseException as error:
            self._abandon(error)
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:  # The other ranks may not come.
            self._abandon(error)
            return
        try:
            self._submit(os.fsync, self._descriptor)
            self._wait()
            self._closing.close()
            self._check_whole(self._agree())
        except BaseException as failure:
            self._abandon(failure)
            raise
        on_first(self._ranks, self._publishing.close)

    def write(self, name: str, window: Window, values: Any) -> None:
        """Copy `values` for `array[window]`, and write them in the background, once the write before has ended.

        A rank may call it alone, unless `values` is a field. `window` then gives the axes before the field's own.
        """
        array = self._arrays[name]
        self._wait()
        if _is_field(values):
            if tuple(values.shape) != tuple(array.shape[len(window) :]):
                raise TricoreError(f"{values!r} does not fit '{name}', whose shape is {array.shape}.")
            own = (values.grid.block[axis] for axis in values.axes)
            window = (*window, *[slice(None)] * (values.components is not None), *own)
            with values.edit() as block:
                copy = _copied(block, array.dtype)
        else:
            copy = _copied(values, array.dtype)
        ranges = _ranges(window, array.shape)
        if copy.size != prod(map(len, ranges)):
            raise TricoreError(f"Values of the shape {copy.shape} do not fit {window} of '{name}'.")
        self._written[name] += copy.size
        if copy.size:
            self._submit(write_box, self._descriptor, self._offsets[name], array.shape, ranges, copy)

    def _write_parts(self, name: str) -> None:
        try:
            for window, values in self._arrays[name].parts:
                self.write(name, window, values)
        except TricoreError as error:  # It may be this rank's alone, and the others must hear of it.
            self._trouble = str(error)

    def _described(self, value: Any) -> Blocks:
        if isinstance(value, Blocks):
            return Blocks(tuple(map(int, value.shape)), value.dtype, value.parts, value.attrs)
        if _is_field(value):
            if value.grid.ranks != self._ranks.size:
                raise TricoreError(f"{value!r} lives on other ranks than those that write it. Pass its grid's comm.")
            return Blocks(value.shape, value.grid.dtype)
        whole = np.asarray(value)
        return Blocks(whole.shape, whole.dtype, [((), whole)] if self._ranks.rank == 0 else [])

    def _lay_out(self) -> tuple[Path, dict[str, int]]:
        with ExitStack() as stack:
            draft = stack.enter_context(replacing(self._path))
            with draft.open("w+b") as stream:
                lay_out = npy_layout if self._path.suffix.lower() == ".npy" else hdf5_layout
                offsets = lay_out(stream, self._arrays, self._attrs)
            self._publishing = stack.pop_all()
        return draft, offsets

    def _open(self) -> None:
        try:
            self._descriptor = os.open(self._draft, os.O_WRONLY)
            self._closing.callback(os.close, self._descriptor)
        except OSError as error:
            self._trouble = f"{unwritable(self._path, error)} Every rank must be able to write to its folder."
        self._closing.callback(self._thread.shutdown)

    def _submit(self, *call: Any) -> None:
        self._wait()
        if self._trouble is None:
            self._pending = self._thread.submit(*call)

    def _wait(self) -> None:
        pending, self._pending = self._pending, None
        try:
            if pending:
                pending.result()
        except OSError as error:
            self._trouble = str(unwritable(self._path, error))

    def _agree(self) -> Counter[str]:
        """Raise any rank's trouble on all of them, or count what they have written."""
        troubles, counts = zip(*self._ranks.collect((self._trouble, self._written)), strict=True)
        if any(troubles):
            raise TricoreError(next(filter(None, troubles)))
        return sum(counts, Counter())

    def _check_whole(self, written: Counter[str]) -> None:
        for name, array in self._arrays.items():
            if written[name] < prod(array.shape):
                raise TricoreError(
                    f"Cannot write {self._path}: the ranks gave {written[name]:,} of the "
                    f"{prod(array.shape):,} values of '{name}'."
                )

    def _abandon(self, error: BaseException) -> None:
        with suppress(OSError):
            self._closing.close()
            self._draft.unlink()
        with suppress(TricoreError):
            self._publishing.__exit__(type(error), error, None)


def _is_field(value: Any) -> bool:
    return hasattr(value, "grid") and hasattr(value, "edit")


def _copied(values: Any, dtype: DTypeLike) -> NDArray[Any]:
    if hasattr(values, "__cuda_array_interface__"):
        return np.asarray(values.get(), dtype, order="C")
    return np.array(values, dtype, order="C")


def _ranges(window: Window, shape: tuple[int, ...]) -> list[range]:
    parts = (*window, *[slice(None)] * (len(shape) - len(window)))
    picked = [range(n)[part] for part, n in zip(parts, shape, strict=True)]
    ranges = [part if isinstance(part, range) else range(part, part + 1) for part in picked]
    if any(part.step != 1 for part in ranges):
        raise TricoreError(f"A block must be a box with no gaps, but {window} has a stride.")
    return ranges
