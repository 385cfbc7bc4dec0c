"""A guard: a few lines of generated Python that repeat what a trace read, and say whether all is as it was.

For a kernel that reads `params["alpha"]`, where the names that start with `c` stand for known objects, it is:

    def guard(v0):                           # v0 holds the call's keyword-only constants
        v2 = c1(c2, c3)                      # the global `params`
        if type(v2) is not c4: return False  # still a dict
        v3 = c5(v2, c6)                      # its item "alpha"
        if v3 is not c7 and not same(v3, c7): return False
        return True

What else the dict holds is never looked at.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from fractions import Fraction
from types import EllipsisType, NoneType, NotImplementedType
from typing import Any, NoReturn

import numpy as np

from tricore.language.expression import Expression

Guard = Callable[[Mapping[str, object]], bool]

#: A longer guard would take more time to compile than it is likely to save.
_MOST_LINES = 20_000
_IMMUTABLE = {NoneType, EllipsisType, NotImplementedType, bool, int, float, complex, str, bytes, range, Fraction}


class Unguardable(BaseException):
    """A trace did something that no guard can repeat. This is not an `Exception`, so that kernels do not catch it."""


def is_value(value: Any) -> bool:
    """Whether nothing in an object can ever change."""
    kind = type(value)
    if kind is tuple:
        return all(map(is_value, value))
    if kind is slice:
        return is_value((value.start, value.stop, value.step))
    is_numpys = kind.__module__.startswith("numpy") and issubclass(kind, np.number | np.bool_ | np.dtype)
    is_sympys = kind.__module__.startswith("sympy.") and issubclass(kind, sys.modules["sympy"].Basic)
    return kind in _IMMUTABLE or is_numpys or is_sympys or issubclass(kind, Expression)


def _same(now: Any, seen: Any) -> bool:
    if now is seen:
        return True
    if type(now) is not type(seen) or isinstance(seen, Expression):
        return False
    if type(seen) is tuple:
        return len(now) == len(seen) and all(map(_same, now, seen))
    if seen == 0 or seen != seen:  # The zeros of two signs are equal, and no two NaNs are.
        return str(now) == str(seen)
    return bool(now == seen)


class GuardWriter:
    """Evaluates each read of a trace once, and writes the line that repeats it and the check of its result."""

    #: The name of the guard's one parameter.
    CONSTANTS = "v0"
    #: The name of the `ExitStack` that takes the guard's writes back when it returns.
    UNDO = "v1"

    def __init__(self, constants: Mapping[str, object], undo: ExitStack) -> None:
        self._scope: dict[str, Any] = {
            "same": _same,
            "ExitStack": ExitStack,
            self.CONSTANTS: constants,
            self.UNDO: undo,
        }
        self._has_writes = self._has_given_up = False
        self._lines: list[str] = []
        self._known: dict[int, str] = {}
        self._variables: dict[int, str] = {}

    def known(self, value: object) -> str:
        """The name under which the guard has this very object."""
        name = self._known.setdefault(id(value), f"c{len(self._scope)}")
        self._scope[name] = value
        return name

    def give_up(self) -> NoReturn:
        """Abandon the guard. A flag keeps it abandoned even if the kernel catches the exception."""
        self._has_given_up = True
        raise Unguardable

    def save(self, function: Callable[..., bool], *arguments: str) -> None:
        """Call one of the functions of `undo`, before a write."""
        self._has_writes = True
        variable, is_saved = self.evaluate(f"{self.known(function)}({self.UNDO}, {', '.join(arguments)})")
        if not is_saved:
            self.give_up()
        self.require_value(variable)

    def evaluate(self, source: str) -> tuple[str, Any]:
        """The variable that holds an expression's result, and that result. If it raises, it must raise again."""
        if len(self._lines) > _MOST_LINES:
            self.give_up()
        try:
            value = eval(source, self._scope)
        except Exception as error:
            self._lines += [f"try: {source}", f"except {self.known(type(error))}: pass", "else: return False"]
            raise
        variable = f"v{len(self._scope)}"
        self._scope[variable] = value
        self._lines.append(f"{variable} = {source}")
        return variable, value

    def require_value(self, variable: str) -> None:
        seen = self.known(self._scope[variable])
        self._lines.append(f"if {variable} is not {seen} and not same({variable}, {seen}): return False")

    def require_identity(self, variable: str) -> str:
        """Make the guard require this very object. Returns its name in the guard."""
        seen = self.known(self._scope[variable])
        self._lines.append(f"if {variable} is not {seen}: return False")
        return seen

    def require_type(self, variable: str) -> str:
        """Make the guard require an object of this type; its reads are checked separately. Returns its name."""
        value = self._scope[variable]
        first = self._variables.setdefault(id(value), variable)
        if first == variable:
            self._lines.append(f"if type({variable}) is not {self.known(type(value))}: return False")
        else:
            self._lines.append(f"if {variable} is not {first}: return False")
        return first

    def _distinctions(self) -> list[str]:
        """Checks that distinct objects stay distinct, since a kernel can compare them with `is` without a read."""
        by_type = defaultdict(list)
        for variable in self._variables.values():
            by_type[type(self._scope[variable])].append(f"id({variable})")
        return [f"if len({{{', '.join(ids)}}}) < {len(ids)}: return False" for ids in by_type.values() if len(ids) > 1]

    def finish(self) -> Guard:
        if self._has_given_up:
            raise Unguardable
        lines = [*self._lines, *self._distinctions(), "return True"]
        if self._has_writes:
            lines = [f"with ExitStack() as {self.UNDO}:", *(f"    {line}" for line in lines)]
        body = "".join(f"\n        {line}" for line in lines)
        source = f"def guard({self.CONSTANTS}):\n    try:{body}\n    except Exception:\n        return False"
        scope = {name: value for name, value in self._scope.items() if not name.startswith("v")}
        exec(compile(source, "<guard of a kernel>", "exec"), scope)
        guard: Guard = scope["guard"]
        return guard

    def clear(self) -> None:
        self._scope.clear()
