"""What a time loop shows of itself, so that a checkpoint is not resumed by a run that differs from its own."""

from collections import Counter
from collections.abc import Mapping
from typing import Any
from zlib import crc32

from tricore.device.calls import Call
from tricore.grid.field import Field
from tricore.grid.grid import Grid
from tricore.grid.parts import FieldArray, checksum_of
from tricore.grid.saving import State
from tricore.io.checksums import MODULUS
from tricore.schedule.actions import PointsAction

#: Of a step's calls, only so many are looked at, which bounds the memory of a loop that never ends a step.
_MOST_CALLS = 256
_SEQUENCE = "the sequence of kernels"

#: Something about a step's calls, in words, and its value.
Facts = dict[str, str]


class Fingerprint:
    """The values that a run starts from, the fields that it never changes, and what all its steps have in common.

    Making it, and `as_json`, are collective.
    """

    def __init__(self, grid: Grid, state: State) -> None:
        self._grid = grid
        fields = {key: item for key, item in state.items() if isinstance(item, Field)}
        self._initial = self._checksums([*fields.items()])
        stepped = {*fields.values()}
        self._inputs = self._checksums([(field.name, field) for field in grid._fields if field not in stepped])
        self._calls: list[Call] = []
        self._steady: Facts | None = None

    def listen(self, call: Call) -> None:
        """Calls that write no field, such as a look at the energy, cannot change the state."""
        if call.action.written and len(self._calls) < _MOST_CALLS:
            self._calls.append(call)

    def end_step(self) -> Facts | None:
        """Returns the facts of the calls since the last step, or None if there were no calls."""
        calls, self._calls = self._calls, []
        if not calls:
            return None
        facts, seen = {_SEQUENCE: ", ".join(call.action.name for call in calls)}, Counter[str]()
        for call in calls:
            seen[call.action.name] += 1
            called = f"call {seen[call.action.name]} of '{call.action.name}'"
            facts[f"the checksum of the code and constants in {called}"] = f"{call.action.checksum:08x}"
            if isinstance(call.action, PointsAction):
                facts[f"the checksum of the values in {called}"] = f"{crc32(call.values):08x}"
            else:
                facts |= {f"number {k} in {called}": repr(float(n)) for k, n in enumerate(call.numbers, 1)}
        self._steady = facts if self._steady is None else dict(self._steady.items() & facts.items())
        return facts

    def as_json(self) -> dict[str, Any]:
        now = self._checksums([(field.name, field) for field in self._grid._fields if field.name in self._inputs])
        self._inputs = {name: value for name, value in self._inputs.items() if now.get(name) == value}
        return {"initial": self._initial, "inputs": self._inputs, "steady": dict(sorted((self._steady or {}).items()))}

    def differing_fields(self, kept: Mapping[str, Any]) -> str:
        """In words, the first field that the run of a kept fingerprint began with other values in."""
        for part, own in (("initial", self._initial), ("inputs", self._inputs)):
            for name, value in kept[part].items():
                if own.get(name, value) != value:
                    return f"'{name}' began with other values"
        return ""

    def continue_from(self, kept: Mapping[str, Any]) -> None:
        self._steady = dict(kept["steady"])

    def _checksums(self, named: list[tuple[str, Field]]) -> dict[str, int]:
        """Fields of one name are added. One that has never been used is all zeros, whose checksum is 0."""
        self._grid._runner.drain()
        shares = Counter[str]()
        for name, field in named:
            shares[name] += sum(map(checksum_of, FieldArray(field).parts())) if field._is_allocated else 0
        whole = Counter[str]()
        for share in self._grid._communicator.collect(shares):
            whole.update(share)
        return {name: total % MODULUS for name, total in sorted(whole.items())}


def differing_calls(steady: Facts, now: Facts) -> str:
    """In words, the first thing that every step of an earlier run had, and that this step has not."""
    changed = sorted((name for name in steady if steady[name] != now.get(name)), key=lambda name: name != _SEQUENCE)
    return "".join(f"{name} was {steady[name]:.200}, and is {now.get(name, 'missing'):.200}" for name in changed[:1])
