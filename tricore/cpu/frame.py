"""The arguments of a cached program: where its routines find the fields and numbers of the present calls."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from tricore.cpu.memory import Storage, words
from tricore.schedule.actions import Action, PointsAction
from tricore_instrumentation.record import Region


class Call(NamedTuple):
    action: Action
    storages: Sequence[Storage]
    numbers: Sequence[float]
    """For points, the address of their values."""
    region: Region
    values: object = None
    """What that address points to, kept alive until the call has run."""


class Frame:
    def __init__(self, calls: Sequence[Call], slots: Sequence[tuple[int, ...]]) -> None:
        self.calls: Sequence[Call] = ()
        self._words = words(sum(len(call.numbers) + len(call.storages) for call in calls))
        #: The address of each call's operands, and of a word that holds each slot's field.
        self.operands: list[int] = []
        self.fields: dict[int, int] = {}
        form = ""
        for call, own in zip(calls, slots, strict=True):
            self.operands.append(self._words.ctypes.data + 8 * len(form))
            form += ("q" if isinstance(call.action, PointsAction) else "d") * len(call.numbers)
            for slot in own:
                self.fields[slot] = self._words.ctypes.data + 8 * len(form)
                form += "q"
        self._pack, self._buffer = struct.Struct(form).pack_into, self._words.data

    def fill(self, calls: Sequence[Call]) -> None:
        self.calls = calls
        operands: list[float] = []
        for call in calls:
            operands += call.numbers
            for storage in call.storages:
                operands.append(storage.address)
        self._pack(self._buffer, 0, *operands)
