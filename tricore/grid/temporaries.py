"""Tell whether an argument is a temporary, which the caller cannot use again.

In `u += dt * u`, the right side need not survive the write to `u`, but a named one must. As for NumPy's own reuse of
temporaries, the reference count tells the two apart. It depends on the interpreter, so it is measured here. Where both
have the same count, no argument counts as a temporary, which is slower but still right.
"""

import sys

#: From this version on, a local variable lends its reference to a call, so the count alone cannot show that it exists.
_LENDS_LOCALS = sys.version_info >= (3, 14)


def references(argument: object) -> int:
    """The count of references to an argument of the calling function. Compare it with the counts below."""
    count = sys.getrefcount(argument)
    if _LENDS_LOCALS and (caller := sys._getframe(1).f_back):
        count += id(argument) in map(id, caller.f_locals.values())
    return count


class _Probe:
    def __init__(self, counts: list[int]) -> None:
        self._counts = counts

    def method(self, value: object) -> None:
        self._counts.extend((references(value), references(self)))

    def __iadd__(self, value: object) -> "_Probe":
        self._counts.append(references(value))
        return self

    def __setitem__(self, key: object, value: object) -> None:
        self._counts.extend((references(value), references(self)))


def _measure() -> list[int]:
    temporary, named, value = list[int](), list[int](), object()
    probe = _Probe(temporary)
    _Probe(temporary).method(object())
    probe += object()
    _Probe(temporary)[0] = object()
    probe = _Probe(named)
    probe.method(value)
    probe += value
    probe[0] = value
    return [count * (count < other) for count, other in zip(temporary, named, strict=True)]


#: What `references` gives for a temporary: `y` and `x` in `x.method(y)`, `y` in `x += y`, `y` and `x` in `x[key] = y`.
IN_METHOD, AS_OWNER, IN_OPERATOR, IN_ASSIGNMENT, AS_TARGET = _measure()
