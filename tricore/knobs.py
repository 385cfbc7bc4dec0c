"""The settings that change only a run's speed, or at most its rounding, and the values that each may have."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

from tricore.errors import TricoreError

_SHORT_NAMES = {"s1": "plain", "s2": "edges-first", "s3": "streams"}
#: For each name that users may give, the strategy that it stands for.
STRATEGIES = {name: name for name in ("auto", *_SHORT_NAMES.values())} | _SHORT_NAMES
MOST_THREADS = 1024
#: In place of the name of a kernel or a field, it stands for all of them.
ALL = "*"

Values = Mapping[str, Mapping[str, Any]]
"""By setting, and then by the name of a kernel or a field."""


class Knob(NamedTuple):
    read: Callable[[Any], Any]
    """Parses a value, and returns None if it is not allowed."""
    allowed: str
    named: str = ""
    """Set to "kernel" or "field" if each of those may have a value of its own."""


def _count(most: int, named: str = "") -> Knob:
    def read(value: Any) -> int | None:
        is_whole = isinstance(value, Integral | str) and re.fullmatch(r"\d{1,9}", str(value))
        return int(value) if is_whole and 1 <= int(value) <= most else None

    return Knob(read, f"a whole number from 1 to {most}", named)


def _word(meanings: Mapping[str, Any], named: str = "") -> Knob:
    return Knob(lambda value: meanings.get(str(value).lower()), f"one of: {', '.join(meanings)}", named)


def _sizes(repeats: str, allowed: str) -> Knob:
    def read(value: Any) -> tuple[int, ...] | None:
        matches = re.fullmatch(rf"[1-9]\d{{0,5}}(x[1-9]\d{{0,5}}){repeats}", str(value))
        return tuple(map(int, str(value).split("x"))) if matches else None

    return Knob(read, allowed)


_SWITCH = {"on": True, "off": False, "true": True, "false": False}
KNOBS = {
    "ranks": _count(1 << 24),
    "threads": _count(MOST_THREADS),
    "strategy": _word(STRATEGIES),
    "topology": _sizes("{0,2}", "the blocks along each axis, as in 4x2"),
    "tile": _sizes("", "a width and a depth, as in 32x4"),
    "round_steps": _count(64),
    "unroll": _count(8, "kernel"),
    "jam": _count(8, "kernel"),
    "stage": _word(_SWITCH, "kernel"),
    "reciprocals": _word(_SWITCH, "kernel"),
    "storage_order": _word({order: order for order in ("planar", "interleaved")}, "field"),
}


def checked(setting: str, given: Any, source: str) -> dict[str, Any]:
    """Parse a setting: one value, or a table or `NAME=VALUE,…` by name. `source` names it in messages."""
    if setting not in KNOBS:
        raise TricoreError(f"{source} is not a setting. The settings are: {', '.join(KNOBS)}.")
    knob, table = KNOBS[setting], {ALL: given}
    if knob.named and isinstance(given, Mapping):
        table = dict(given)
    elif knob.named and isinstance(given, str):
        parts = (part.rpartition("=") for part in given.split(","))
        table = {name.strip() or ALL: value.strip() for name, _, value in parts}
    values = {name: knob.read(value) for name, value in table.items()}
    if None in values.values():
        by_name = f" It may be given for each {knob.named}, by name." if knob.named else ""
        raise TricoreError(f"{source} is {given!r}, but must be {knob.allowed}.{by_name}")
    return values


@dataclass(frozen=True)
class Knobs:
    """The values of the settings, by where they come from. A grid takes rank 0's, so that all ranks agree."""

    environment: Values = field(default_factory=dict)
    tuned: Values = field(default_factory=dict)
    on_trial: Values = field(default_factory=dict)
    """What `tricore tune` is trying. It alone wins over an argument."""

    def get(self, setting: str, argument: Any = None, name: str = ALL) -> Any:
        """A setting's value from a trial, else the argument, the environment or the tuned file; or None."""
        for values in (self.on_trial, {setting: {ALL: argument}}, self.environment, self.tuned):
            table = values.get(setting, {})
            if (value := table.get(name, table.get(ALL))) is not None:
                return value
        return None
