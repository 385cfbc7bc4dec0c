"""What dense and sparse matrices share: the operations that they refuse, and access to their grid's device."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from numbers import Number
from typing import NoReturn

import numpy as np

from tricore.cpu.device import CpuDevice
from tricore.errors import TricoreError
from tricore.grid.field import Field
from tricore.grid.grid import Grid
from tricore.linalg.cpu_processor import CpuProcessor
from tricore.linalg.processor import Processor


class DistributedMatrix:
    __array_ufunc__ = None  # `array @ matrix` is then a plain TypeError.
    __hash__ = object.__hash__
    #: The sentence of an error message that says how to get at the entries.
    _advice: str

    def __eq__(self, other: object) -> bool:
        if other is not self and isinstance(other, DistributedMatrix | Number | np.ndarray | list):
            self._refuse("be compared with == or !=")
        return other is self

    def __deepcopy__(self, _: object) -> object:
        return copy(self)

    def __reduce__(self) -> NoReturn:
        self._refuse("be pickled")

    def _refuse(self, use: str) -> NoReturn:
        raise TricoreError(f"A {type(self).__name__} is shared among the ranks, and cannot {use}. {self._advice}")


def processor_of(grid: Grid) -> Processor:
    if isinstance(grid.runtime.device, CpuDevice):
        return CpuProcessor(grid.runtime.device)
    from tricore.cuda.device import CudaDevice
    from tricore.linalg.cuda_processor import CudaProcessor

    assert isinstance(grid.runtime.device, CudaDevice)
    return CudaProcessor(grid.runtime.device)


@contextmanager
def working_on(result: Field, *inputs: Field) -> Iterator[None]:
    """Order a product after the kernels that are queued on some fields, and mark the result's halos as stale."""
    fields = (result, *inputs)
    for field in fields:
        field.runtime.queue.drain()
    with result.runtime.queue.lock:  # A product's buffers are shared, so Python threads must take turns.
        # A GPU runs asynchronously, so wait for it while the user holds a view of a field.
        is_watched = any(field.runtime.queue.editing for field in fields)
        if is_watched:
            result.runtime.device.wait()
        result.runtime.communicator.follow(1, 1, "a matrix product", tuple(field.label for field in fields))
        result.runtime.queue.note_edit(result.storage)
        yield
        if is_watched:
            result.runtime.device.wait()
