"""Write a loop's numbers into a script: their arithmetic, rows of tables, and what points inject and record."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tricore.device.calls import Call
from tricore.device.device import Device
from tricore.device.script import Operand, Register, Script
from tricore.language.numbers import TracedNumber, as_kind, operands_first
from tricore.language.tables import Table, TableRow
from tricore.runtime.loop_trace import (
    Injected,
    Recorded,
    Store,
)

#: Where the traced numbers of the steps that are under way lie.
Scope = dict[TracedNumber, Operand]


class Failure(NamedTuple):
    """A pause at which `error` is to be raised, with the values of some numbers."""

    error: Callable[..., BaseException]
    numbers: Sequence[tuple[Any, str | None]]
    """For each, its register and its kind; or else its plain value and None."""


class Cursor(NamedTuple):
    """Where a set of points records next. The script pauses for more rows when none is left."""

    points: Any
    address: Register
    rows_left: Register


class NumberWriter:
    """The part of a `ScriptWriter` that finds where each number lies, and writes what computes it."""

    def __init__(self, script: Script, stops: dict[int, Any], device: Device | None, is_dry: bool) -> None:
        self._script, self._stops, self._device, self._is_dry = script, stops, device, is_dry
        self.cursors: dict[int, Cursor] = {}
        self._arrays: dict[int, tuple[int, object, object]] = {}

    def pause_unless(self, condition: Operand, meaning: object) -> None:
        label = self._script.branch(condition)
        self._stops[self._script.add("pause")] = meaning
        self._script.arrive(label)

    def of_call(self, call: Call, scope: Scope) -> list[Operand | None]:
        """Where a call's numbers lie, with None for those that are constant; or else its points' values."""
        if isinstance(call.values, Injected):
            return [self._injected(call.values, scope)]
        if isinstance(call.values, Recorded):
            return [] if self._is_dry else [self._next_row(call.values.points)]
        return [
            self.operand(as_kind(number, "int" if form == "q" else "real"), scope)
            if isinstance(number, TracedNumber)
            else None
            for number, form in zip(call.numbers, call.action.number_kinds, strict=True)
        ]

    def store(self, item: Store, scope: Scope) -> None:
        address = self._row_address(item.table, item.table.values, self.operand(item.row, scope), item.column)
        self._script.add("store", address, address, self.operand(item.number, scope))

    def operand(self, value: Any, scope: Scope) -> Operand:
        if not isinstance(value, TracedNumber):
            return self._script.register(value)
        for node in operands_first(value, scope):
            if node.op == "lookup":
                table, row, column = node.operands
                address = self._row_address(table, table.values, scope[row], column)
                scope[node] = self._script.compute("load", address)
            else:
                last = node.operands[-1]
                is_real = last.kind == "real" if isinstance(last, TracedNumber) else isinstance(last, float)
                operation = "where" if node.op == "where" else f"{node.op} {'real' if is_real else 'int'}"
                scope[node] = self._script.compute(operation, *[self.operand(x, scope) for x in node.operands])
        return scope[value]

    def for_a_message(self, value: Any, scope: Scope) -> tuple[Any, str | None]:
        if isinstance(value, TracedNumber):
            return self._script.compute("move", self.operand(value, scope)), value.kind
        return value, None

    def _address(self, values: Any) -> int:
        """Where the script finds an array."""
        if id(values) not in self._arrays:
            address, owner = self._device.for_script(values) if self._device else (values.ctypes.data, None)
            self._arrays[id(values)] = address, owner, values
        return self._arrays[id(values)][0]

    def _row_address(self, table: Table, values: Any, index: Operand, column: int = 0) -> Register:
        script = self._script
        row, length = script.compute("move", index), script.register(len(table))
        bounds = script.compute("greater_equal int", row, script.register(0)), script.compute("less int", row, length)
        self.pause_unless(script.compute("bitwise_and int", *bounds), Failure(table.missing, [(row, "int")]))
        offset = script.compute("multiply int", row, script.register(values.strides[0]))
        return script.compute("add int", offset, script.register(self._address(values) + column * values.itemsize))

    def _injected(self, values: Injected, scope: Scope) -> Operand:
        """The address of the values to inject."""
        script, source = self._script, values.source
        if isinstance(source, TableRow):
            rows = source.table.converted(values.dtype)
            return self._row_address(source.table, rows, self.operand(source.index, scope))
        address = self._address(buffer := np.zeros(max(1, values.points), values.dtype))
        count = script.register(len(buffer) // len(source))
        for k, number in enumerate(source):
            script.add(f"fill {buffer.dtype}", address + k * buffer.itemsize, self.operand(number, scope), count)
        return script.register(address)

    def _next_row(self, points: Any) -> Operand:
        """The address of the row that a recording is to fill."""
        script = self._script
        cursor = self.cursors.setdefault(id(points), Cursor(points, script.register(), script.register()))
        self.pause_unless(cursor.rows_left, cursor)
        address = script.compute("move", cursor.address)
        row_bytes = len(points.local_points) * points.runtime.geometry.dtype.itemsize
        script.add("add int", cursor.address, cursor.address, script.register(row_bytes))
        script.add("subtract int", cursor.rows_left, cursor.rows_left, script.register(1))
        return address
