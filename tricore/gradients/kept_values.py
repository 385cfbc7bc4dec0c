"""The memory in which a gradient keeps values: a stack on the device, which kernels are given addresses into."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, finalize, ref

from tricore.axes import ZERO, dot
from tricore.box import Box
from tricore.cluster import launcher
from tricore.cpu.memory import HostMemory, memory_in_use, spare
from tricore.device.layout import Memory
from tricore.gradients.derived_kernels import CallShape, DerivedKernel, Role, Slot, array_of, plain_type
from tricore.gradients.passes import Variable, cached, launch
from tricore.language.field_type import FieldType
from tricore.language.graph import Load, node
from tricore.machine import available_memory, total_memory
from tricore.runtime.call_queue import CallQueue
from tricore.runtime.grid_runtime import FieldState, GridRuntime

_SMALLEST_CHUNK, _LARGEST_CHUNK = 1 << 22, 1 << 28
#: By default, kept values may take this share of the free memory.
_SHARE = 0.5
#: Kernels read whole vectors beyond a row's ends, so each end of a kept field has this many spare cache lines.
_GUARD = 4

#: The chunks of stacks that have ended, since new memory is slow to touch. Grids on the CPU share theirs, unless calls
#: that may write there are still queued.
_held_by_grids: WeakKeyDictionary[CallQueue, list[Memory]] = WeakKeyDictionary()
_held_on_host: list[Memory] = []


def size_of(runtime: GridRuntime, type: FieldType) -> int:
    """The bytes that a kept field takes. They are the same on every rank, and do not depend on the halos."""
    layout = runtime.device.layout
    return layout.size(type) + (2 * _GUARD * type.group + 1) * layout.line


def origin_of(runtime: GridRuntime, type: FieldType) -> int:
    """Where the point (0, 0, 0) of a kept field would lie, from the start of its bytes."""
    assert type.box
    layout, block = runtime.device.layout, runtime.decomposition.on_faces(type.faces).block & type.box
    origin = _GUARD * type.group * layout.line - dot(block.lo, layout.strides(type)[1])
    return origin + -origin % layout.line


def kept_type_of(variable: Variable) -> FieldType:
    type = plain_type(variable.type)
    lengths = tuple(line.count(faces) for line, faces in zip(variable.runtime.points, type.faces, strict=True))
    return type._replace(box=type.box or Box(ZERO, lengths))


def bytes_of(variable: Variable) -> int:
    return size_of(variable.runtime, kept_type_of(variable))


def _copy_kernel(runtime: GridRuntime, type: FieldType, kept: FieldType, is_saving: bool) -> DerivedKernel:
    assert kept.box
    shape = CallShape(runtime, (Slot(plain_type(type)),), tuple(map(range, *kept.box)), type.faces)
    to, source = ("kept", "value") if is_saving else ("value", "kept")
    loads = [Load(array_of(source, 0, k), ZERO, type.axes) for k in range(type.arrays)]
    stores = {array_of(to, 0, k): node("load", value=load, kind=type.kind) for k, load in enumerate(loads)}
    return shape.kernel("keep" if is_saving else "restore", 0, stores, types={Role("kept", 0): kept})


def copy_kept(variable: Variable, values: FieldState, address: Any, is_saving: bool) -> None:
    """Copy a whole field to the kept values at an address, or from there."""
    runtime, kept = variable.runtime, kept_type_of(variable)
    kernel = cached(
        runtime, (kept, variable.type.box, is_saving), partial(_copy_kernel, runtime, variable.type, kept, is_saving)
    )
    launch(runtime, kernel, [values], (), [address + origin_of(runtime, kept)])


def _taken(chunks: list[Memory]) -> Iterator[Memory]:
    """Take from a list that another thread, or the garbage collector, may be emptying too."""
    with suppress(IndexError):
        while True:
            yield chunks.pop(0)


def _give_up_held() -> None:
    for chunk in _taken(_held_on_host):
        assert isinstance(chunk, HostMemory)
        chunk.give_up()
        spare.append(chunk)


def _give_back(owner: "ref[CallQueue]", chunks: list[Memory], is_on_host: bool) -> None:
    if (queue := owner()) and (queue.hierarchy.queueing or not is_on_host):
        _held_by_grids[queue][:0] = chunks
    elif is_on_host:
        _held_on_host[:0] = chunks
        if not queue:
            _give_up_held()


def _free_bytes(runtime: GridRuntime) -> float:
    held = sum(chunk.size for chunk in _held_by_grids[runtime.queue])
    if gpu := getattr(runtime.device, "gpu", None):
        return float(gpu.free_memory() + held)
    held += sum(chunk.size for chunk in _held_on_host)
    sharers = max(runtime.communicator.ranks_on_node, launcher.ranks_on_node())  # Other groups take their shares too.
    return max(0, held + min(available_memory() / sharers, total_memory() / sharers - memory_in_use()))


@dataclass(frozen=True)
class Mark:
    """A height of the stack."""

    used: int = 0
    chunk: int = 0
    offset: int = 0
    copies: int = 0


@dataclass(eq=False)
class KeptValues:
    """`used` is the same on all ranks, and so is `budget`, so they all take the same decisions."""

    runtime: GridRuntime
    budget: float
    top: Mark = Mark()
    copies: dict[tuple[Variable, int], int] = field(default_factory=dict)
    """The address of each whole field on the stack, by its variable and the place on the tape that wrote it."""
    _chunks: list[Memory] = field(default_factory=list)

    @classmethod
    def on(cls, runtime: GridRuntime, budget: float | None) -> "KeptValues":
        """Collective. With no budget, it follows the free memory of the rank that has least."""
        queue, is_on_host = runtime.queue, runtime.device.name == "cpu"
        queue.drain()  # An exception may have left calls queued that write to an earlier stack.
        if queue not in _held_by_grids:
            _held_by_grids[queue] = []
            if is_on_host:
                finalize(queue, _give_up_held)
        if budget is None:
            free = _SHARE * _free_bytes(runtime)
            [budget] = runtime.communicator.reduce(["minimum"], [free], "the memory for a gradient")
        stack = cls(runtime, budget, _chunks=(chunks := list[Memory]()))
        finalize(stack, _give_back, ref(queue), chunks, is_on_host)
        return stack

    @property
    def free(self) -> float:
        return self.budget - self.top.used

    def allocate(self, size: int, count: int = 1) -> list[int]:
        """The addresses of so many new blocks of one size."""
        chunks, chunk, offset, found = self._chunks, self.top.chunk, self.top.offset, list[int]()
        while size and len(found) < count:
            if chunk == len(chunks) or chunks[chunk].size < size:
                wanted = min(max(_SMALLEST_CHUNK, self.top.used, size * count), _LARGEST_CHUNK, max(0, self.free))
                chunk, offset = chunk + (offset > 0), 0
                if chunk == len(chunks) or chunks[chunk].size < size:
                    chunks[chunk : chunk + 1] = [self._new_chunk(size, max(1, int(wanted // size)))]
            number = min(count - len(found), (chunks[chunk].size - offset) // size)
            found += range(chunks[chunk].address + offset, chunks[chunk].address + offset + number * size, size)
            chunk, offset = (chunk, offset + number * size) if len(found) == count else (chunk + 1, 0)
        self.top = Mark(self.top.used + size * count, chunk, offset, len(self.copies))
        return found or [0] * count

    def _new_chunk(self, size: int, count: int) -> Memory:
        """Room for at least one block, and for so many if it is new. Old chunks that prove too small are freed."""
        shared = [_held_on_host, spare] if self.runtime.device.name == "cpu" else []
        old = (chunk for chunks in (_held_by_grids[self.runtime.queue], *shared) for chunk in _taken(chunks))
        return next((chunk for chunk in old if chunk.size >= size), None) or self.runtime.device.memory(count * size)

    def save(self, variable: Variable, version: int, values: FieldState) -> None:
        if (variable, version) not in self.copies:
            self.copies[variable, version] = 0
            [self.copies[variable, version]] = self.allocate(bytes_of(variable))
            copy_kept(variable, values, self.copies[variable, version], is_saving=True)

    def release(self, mark: Mark) -> None:
        """Free all that lies above a mark. Plans do not know of kept values, so queued calls must finish first."""
        self.runtime.queue.drain()
        while len(self.copies) > mark.copies:
            self.copies.popitem()
        self.top = mark
