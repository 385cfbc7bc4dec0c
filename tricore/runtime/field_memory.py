"""Add up the memory that a process's fields take, or will take once they are used."""

import threading
import weakref
from collections import Counter
from typing import NamedTuple


class _Entry(NamedTuple):
    device: str
    needed: int
    held: int
    """The bytes that are allocated."""


class _Totals:
    """Running totals over the fields of all grids, by device, so that a check need not visit each field."""

    def __init__(self) -> None:
        self.fields, self.needed, self.held = Counter[str](), Counter[str](), Counter[str]()
        self._entries: dict[weakref.ref[object], _Entry] = {}
        #: The garbage collector may free a field while the lock is held, so its callback only appends to this list.
        self._freed: list[weakref.ref[object]] = []
        self._lock = threading.Lock()

    def enter(self, field: object, device: str, needed: int, held: int) -> None:
        self.forget_freed()
        with self._lock:
            self._remove(key := weakref.ref(field, self._freed.append))
            self._entries[key] = entry = _Entry(device, needed, held)
            self._add(entry, 1)

    def forget_freed(self) -> None:
        with self._lock:
            while self._freed:
                self._remove(self._freed.pop())

    def forget_unallocated(self) -> None:
        with self._lock:
            for key in [key for key, entry in self._entries.items() if not entry.held]:
                self._remove(key)

    def _remove(self, key: weakref.ref[object]) -> None:
        if entry := self._entries.pop(key, None):
            self._add(entry, -1)

    def _add(self, entry: _Entry, sign: int) -> None:
        self.fields[entry.device] += sign
        self.needed[entry.device] += sign * entry.needed
        self.held[entry.device] += sign * entry.held


totals = _Totals()
