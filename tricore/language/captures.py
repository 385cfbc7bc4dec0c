"""Notice when something that a kernel captured has changed, so that it is traced again."""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from inspect import getattr_static
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = sys.stdlib_module_names | {"numpy", "scipy", "sympy", "tricore"}
_ABSENT = object()


def _names(code: CodeType) -> set[str]:
    """The globals and attributes that code mentions."""
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _is_library(module: str | None) -> bool:
    return (module or "").split(".")[0] in _LIBRARIES


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _identities(container: Any) -> list[int]:
    items = [*container, *container.values()] if isinstance(container, dict) else container
    return list(map(id, items))


class Captures:
    """Everything that some functions and values lead to: globals, closures, helpers, attributes and items."""

    def __init__(self, roots: Iterable[object]) -> None:
        self._references: list[tuple[Callable[[], object], object]] = []
        self._contents: list[tuple[Callable[[], object], object]] = []
        self._reached: dict[int, object] = {}  # Keeps the objects alive, so that their ids stay theirs.
        self._names: set[str] = set()
        self._pending = list(roots)
        holders: list[object] = []
        looked_up: set[tuple[int, str]] = set()
        while self._pending:
            while self._pending:
                value = self._pending.pop()
                if id(value) not in self._reached:
                    self._reached[id(value)] = value
                    if self._open(value):
                        holders.append(value)
            # Any function may use any object, so look for every name that was met on each of them.
            for holder in holders:
                for name in self._names:
                    if (id(holder), name) not in looked_up:
                        looked_up.add((id(holder), name))
                        self._follow_attribute(holder, name)

    def changed(self) -> bool:
        for look, seen in self._references:
            if look() is not seen:
                return True
        for look, seen in self._contents:  # noqa: SIM110 (a generator would double the time of this hot check)
            if look() != seen:
                return True
        return False

    def _follow(self, look: Callable[[], object]) -> None:
        value = look()
        self._references.append((look, value))
        self._pending.append(value)

    def _follow_attribute(self, holder: object, name: str) -> None:
        found = getattr_static(holder, name, _ABSENT)
        if hasattr(type(found), "__get__") and not hasattr(found, "__objclass__"):
            # A method or property is a new object at each look-up, so follow the function behind it.
            self._pending += [getattr(found, link, found) for link in ("fget", "__func__", "func")]
        elif found is not _ABSENT and getattr(holder, name, None) is getattr(holder, name, None):
            self._follow(partial(getattr, holder, name, _ABSENT))

    def _open(self, value: object) -> bool:
        """Watch what is inside a value. Say whether its attributes matter too."""
        match value:
            case FunctionType() if not _is_library(value.__globals__.get("__name__")):
                names = _names(value.__code__)
                self._names |= names
                for name in names & value.__globals__.keys():
                    self._follow(partial(value.__globals__.get, name))
                for cell in value.__closure__ or ():
                    self._follow(partial(_contents, cell))
                self._pending += [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
            case MethodType():
                self._pending += [value.__func__, value.__self__]
            case partial():
                self._pending += [value.func, value.args, value.keywords]
            case np.ndarray():
                self._contents.append((value.tobytes, value.tobytes()))
            case list() | dict() | set():
                self._contents.append((partial(_identities, value), _identities(value)))
                self._pending += [*value, *value.values()] if isinstance(value, dict) else value
            case tuple() | frozenset():
                self._pending += value
            case ModuleType():
                return not _is_library(value.__name__)
            case _:
                self._pending.append(getattr_static(value, "__wrapped__", None))
                return hasattr(value, "__dict__") or hasattr(value, "__slots__")
        return False
