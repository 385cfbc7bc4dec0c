"""The arguments of a cached program: where its routines find the fields and numbers of the present calls."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricore.compiler.stencil import IDENTITIES
from tricore.device.layout import Storage
from tricore.schedule.actions import Action, PointsAction
from tricore.schedule.plan import Plan, Round
from tricore_instrumentation.record import Site


@dataclass(slots=True)
class Call:
    action: Action
    storages: Sequence[Storage]
    numbers: Sequence[float]
    """For points, the address of their values."""
    region: Site
    values: Any = None
    """What that address points to, kept alive until the call has run."""


class Frame:
    """A word for each number and each field of some calls."""

    def __init__(self, calls: Sequence[Call], slots: Sequence[tuple[int, ...]]) -> None:
        #: In bytes from the start: each call's operands, and a word that holds each slot's field.
        self.operands: list[int] = []
        self.fields: dict[int, int] = {}
        form = ""
        for call, own in zip(calls, slots, strict=True):
            self.operands.append(8 * len(form))
            form += ("q" if isinstance(call.action, PointsAction) else "d") * len(call.numbers)
            for slot in own:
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
    """Enter a call's work under the region that issued it. The caller adds the time."""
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
    """Each part has a column for each reduction. Their order is fixed, so a sum does not depend on timing."""
    rows = parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, len(ops))), *parts])
    with np.errstate(invalid="ignore", over="ignore"):
        return [float(getattr(np, op).reduce(rows[:, k], initial=IDENTITIES[op])) for k, op in enumerate(ops)]
