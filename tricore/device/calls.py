"""Calls as a device sees them: their arguments, their accounting and their results."""

import struct
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricore.box import Box
from tricore.compiler.stencil import IDENTITIES
from tricore.device.layout import Storage
from tricore.schedule.actions import Action, FunctionAction, PointsAction
from tricore.schedule.plan import Plan, Round
from tricore_instrumentation.record import Site


@dataclass(slots=True)
class Call:
    action: Action
    storages: Sequence[Storage]
    numbers: Sequence[float]
    """For sources and receivers, the one number is the address of their values."""
    region: Site
    values: Any = None
    """The array at that address, which is kept alive until the call has run."""


class Frame:
    """The arguments of a round's calls: a 64-bit word for each number and for each field's address."""

    def __init__(self, calls: Sequence[Call], slots: Sequence[tuple[int, ...]]) -> None:
        #: Offsets in bytes: of each call's operands, and of a word that holds the address of each slot's field.
        self.operands: list[int] = []
        self.fields: dict[int, int] = {}
        form = ""
        for call, call_slots in zip(calls, slots, strict=True):
            self.operands.append(8 * len(form))
            form += ("q" if isinstance(call.action, PointsAction) else "d") * len(call.numbers)
            for slot in call_slots:
                self.fields[slot] = 8 * len(form)
                form += "q"
        self.size, self._pack = 8 * len(form), struct.Struct(form).pack_into

    def fill(self, buffer: memoryview, calls: Sequence[Call]) -> None:
        operands: list[float] = []
        for call in calls:
            operands += call.numbers
            for storage in call.storages:
                operands.append(storage.address)
        self._pack(buffer, 0, *operands)


def count(call: Call) -> Site:
    """Count a call's work under the region that issued it. Returns the site, to which the caller adds the time."""
    site = call.region.child("compute", call.action.name, call.action.source)
    site.count_call(*call.action.cost)
    return site


class Bound(NamedTuple):
    """A plan with the calls that it was made for."""

    plan: Plan
    round: Round
    calls: Sequence[Call]
    slots: Sequence[tuple[int, ...]]


def fold(ops: Sequence[str], parts: Sequence[NDArray[np.float64]]) -> list[float]:
    """Combine partial results, which have a column for each reduction, in an order that timing cannot change."""
    rows = parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, len(ops))), *parts])
    with np.errstate(invalid="ignore", over="ignore"):
        return [float(getattr(np, op).reduce(rows[:, k], initial=IDENTITIES[op])) for k, op in enumerate(ops)]


def call_function(
    call: Call, box: Box, threads: int, array: Callable[[Storage, Box], Any] = Storage.array
) -> list[Any]:
    """Call a `tc.external` function on a box. Returns the arrays that it was given, by slot."""
    action = call.action
    assert isinstance(action, FunctionAction)
    with_margin = box.grown(action.reach)
    arrays = [array(storage, box if k in action.written else with_margin) for k, storage in enumerate(call.storages)]
    for slot, given in enumerate(arrays):
        if isinstance(given, np.ndarray):  # CuPy has no read-only arrays.
            given.flags.writeable = slot in action.written
    if getattr(action.function, "targetoptions", {}).get("parallel"):
        numba = sys.modules["numba"]
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    numbers = iter(call.numbers)
    action.function(*(next(numbers) if slot is None else arrays[slot] for slot in action.slots))
    return arrays
