"""Notice when something that a kernel captured has changed, so that it is traced again."""

import dis
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from inspect import getattr_static
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = {"numpy", "scipy", "sympy", "tricore"}
_STANDARD = sysconfig.get_path("stdlib")
#: What Python looks up without the code naming it.
_IMPLICIT = {"__call__", "__getitem__", "__getattr__", "__iter__", "__wrapped__"}
_ABSENT = object()


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


@lru_cache(maxsize=1024)
def _mentions(code: CodeType) -> tuple[set[str], set[str], set[str]]:
    """The globals, the modules imported, and all names and strings, any of which may be an attribute."""
    named = [(i.opname, i.argval) for i in _instructions(code) if isinstance(i.argval, str)]
    return (
        {name for op, name in named if op in ("LOAD_GLOBAL", "LOAD_NAME")},
        {name for op, name in named if op == "IMPORT_NAME"},
        {name for op, name in named if "FAST" not in op and name.isidentifier()},
    )


def _is_library(module: Mapping[str, Any]) -> bool:
    """Whether a module, given by its globals, holds none of the user's values. A user's wave.py does."""
    package, file = module.get("__name__", "").split(".")[0], module.get("__file__")
    is_standard = package in sys.stdlib_module_names and (not file or file.startswith(_STANDARD))
    return package in _LIBRARIES or is_standard


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _items(container: Any) -> list[object]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


class Captures:
    """Everything that some functions and values lead to: globals, closures, helpers, attributes and items."""

    def __init__(self, roots: Iterable[object]) -> None:
        self._references: list[tuple[Callable[[], object], object]] = []
        self._contents: list[tuple[Callable[[], object], object]] = []
        self._reached: dict[int, object] = {}  # Keeps the objects alive, so that their ids stay theirs.
        self._attributes = set(_IMPLICIT)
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
                for name in self._attributes:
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
        if found is _ABSENT:
            return
        is_computed = hasattr(type(found), "__get__") and not isinstance(found, MemberDescriptorType)
        if is_computed and getattr(holder, "__dict__", {}).get(name) is not found:
            # A method or property gives a new object at each look-up, so follow the function behind it.
            self._pending += [getattr(found, link, found) for link in ("fget", "__func__", "func")]
        elif is_computed:
            self._follow(partial(vars(holder).get, name))
            self._pending.append(getattr(found, "__func__", None))
        else:
            self._follow(partial(getattr, holder, name, _ABSENT))

    def _open(self, value: object) -> bool:
        """Watch what is inside a value. Say whether its attributes matter too."""
        match value:
            case FunctionType() if not _is_library(value.__globals__):
                globals_, modules, names = _mentions(value.__code__)
                self._attributes |= names
                for name in globals_ & value.__globals__.keys():
                    self._follow(partial(value.__globals__.get, name))
                for cell in value.__closure__ or ():
                    self._follow(partial(_contents, cell))
                self._pending += [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
                self._pending += map(sys.modules.get, modules)
            case MethodType():
                self._pending += [value.__func__, value.__self__]
            case partial():
                self._pending += [value.func, value.args, value.keywords]
            case np.ndarray():
                self._contents.append((value.tobytes, value.tobytes()))
            case list() | dict() | set() | deque():
                self._contents.append((lambda: list(map(id, _items(value))), list(map(id, _items(value)))))
                self._pending += _items(value)
            case Mapping():
                self._pending += getattr(value, "__dict__", {}).values()
            case tuple() | frozenset():
                self._pending += value
            case ModuleType():
                return not _is_library(vars(value))
            case _:
                return hasattr(value, "__dict__") or hasattr(value, "__slots__")
        return False
