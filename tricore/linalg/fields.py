"""Work on the fields of a grid from outside its queue of kernels."""

from collections.abc import Iterator
from contextlib import contextmanager

from tricore.cpu.device import CpuDevice
from tricore.grid.field import Field
from tricore.grid.grid import Grid
from tricore.linalg.host import CpuProcessor
from tricore.linalg.processor import Processor


def processor_of(grid: Grid) -> Processor:
    if isinstance(grid._device, CpuDevice):
        return CpuProcessor(grid._device)
    from tricore.cuda.device import CudaDevice
    from tricore.linalg.card import CudaProcessor

    assert isinstance(grid._device, CudaDevice)
    return CudaProcessor(grid._device)


@contextmanager
def working_on(result: Field, *inputs: Field) -> Iterator[None]:
    """Take a turn among the kernels that use some fields: after those that are queued, and with stale halos after."""
    fields = (result, *inputs)
    for field in fields:
        field.grid._runner.drain()
    with result.grid._runner.lock:  # Python threads take turns, since a product's buffers serve all of them.
        # A device may run behind the host. That must not race with the user's own edits.
        is_watched = any(field.grid._runner.editing for field in fields)
        if is_watched:
            result.grid._device.wait()
        result.grid._communicator.follow(1, 1, "a matrix product", tuple(field.label for field in fields))
        result.grid._runner.note_edit(result._storage)
        yield
        if is_watched:
            result.grid._device.wait()
