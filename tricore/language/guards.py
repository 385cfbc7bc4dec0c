"""A guard: a few lines of generated Python that repeat what a trace read, and say whether all is as it was.

For a kernel that reads `params["alpha"]`, where the names that start with `c` stand for known objects, it is:

    def guard(v0):                           # v0 holds the call's keyword-only constants
        v1 = c1(c2, c3)                      # the global `params`
        if type(v1) is not c4: return False  # still a dict
        v2 = c5(v1, c6)                      # its item "alpha"
        if v2 is not c7 and not same(v2, c7): return False
        return True

What else the dict holds is never looked at.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from types import EllipsisType, NoneType, NotImplementedType
from typing import Any

import numpy as np

from tricore.language.expression import Expression

Guard = Callable[[Mapping[str, object]], bool]

#: A longer guard would take more time to compile than it is likely to save.
_MOST_LINES = 20_000
_IMMUTABLE = {NoneType, EllipsisType, NotImplementedType, bool, int, float, complex, str, bytes, range}


class Unguardable(BaseException):
    """A trace did something that no guard can repeat. It is no `Exception`, so that kernels do not catch it."""


def is_value(value: Any) -> bool:
    """Whether nothing in an object can ever change."""
    kind = type(value)
    if kind is tuple:
        return all(map(is_value, value))
    if kind is slice:
        return is_value((value.start, value.stop, value.step))
    is_numpys = kind.__module__.startswith("numpy") and issubclass(kind, np.number | np.bool_ | np.dtype)
    return kind in _IMMUTABLE or is_numpys or issubclass(kind, Expression)


def _same(now: Any, seen: Any) -> bool:
    if now is seen:
        return True
    if type(now) is not type(seen) or isinstance(seen, Expression):
        return False
    if type(seen) is tuple:
        return len(now) == len(seen) and all(map(_same, now, seen))
    return bool(now == seen and (seen != 0 or str(now) == str(seen)))  # The zeros of two signs are equal.


class GuardWriter:
    """Evaluates each read of a trace once, and writes the line that repeats it and the check of its result."""

    #: The name of the guard's one parameter.
    CONSTANTS = "v0"

    def __init__(self, constants: Mapping[str, object]) -> None:
        self._scope: dict[str, Any] = {"same": _same, self.CONSTANTS: constants}
        self._lines: list[str] = []
        self._known: dict[int, str] = {}
        self._variables: dict[int, str] = {}

    def known(self, value: object) -> str:
        """The name under which the guard has this very object."""
        name = self._known.setdefault(id(value), f"c{len(self._scope)}")
        self._scope[name] = value
        return name

    def evaluate(self, source: str) -> tuple[str, Any]:
        """The variable that holds an expression's result, and that result. If it raises, it must raise again."""
        if len(self._lines) > _MOST_LINES:
            raise Unguardable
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
        """Returns the object's name."""
        seen = self.known(self._scope[variable])
        self._lines.append(f"if {variable} is not {seen}: return False")
        return seen

    def require_type(self, variable: str) -> str:
        """Any object of its type will do, as what is read from it is checked too. Returns the object's name."""
        value = self._scope[variable]
        first = self._variables.setdefault(id(value), variable)
        if first == variable:
            self._lines.append(f"if type({variable}) is not {self.known(type(value))}: return False")
        else:
            self._lines.append(f"if {variable} is not {first}: return False")
        return first

    def _distinctions(self) -> list[str]:
        """A kernel can tell two objects apart with `is`, which leaves no read behind. So they must stay two."""
        by_type = defaultdict(list)
        for variable in self._variables.values():
            by_type[type(self._scope[variable])].append(f"id({variable})")
        return [f"if len({{{', '.join(ids)}}}) < {len(ids)}: return False" for ids in by_type.values() if len(ids) > 1]

    def finish(self) -> Guard:
        body = "".join(f"\n        {line}" for line in [*self._lines, *self._distinctions(), "return True"])
        source = f"def guard({self.CONSTANTS}):\n    try:{body}\n    except Exception:\n        return False"
        scope = {name: value for name, value in self._scope.items() if not name.startswith("v")}
        exec(compile(source, "<guard of a kernel>", "exec"), scope)
        guard: Guard = scope["guard"]
        return guard
