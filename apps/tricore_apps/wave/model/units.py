"""Units: taken from the user, else from the file, else from the values where they leave no doubt, else asked for."""

import re
from collections.abc import Sequence
from math import degrees

from tricore import TricoreError
from tricore.cli import inform
from tricore_apps.wave.model.parameter_file import Contents, Parameter
from tricore_apps.wave.physics.checks import FASTEST, RADIANS, SLOWEST, check_angle, check_units
from tricore_apps.wave.physics.speeds import Speeds

FOOT = 0.3048
_ANGLES = {"deg": 1.0, "rad": degrees(1)}
#: For each parameter, the size of each unit in the first, which is the model's.
_SIZES = {
    "vp": {"m/s": 1.0, "km/s": 1000.0, "ft/s": FOOT, "kft/s": 1000 * FOOT},
    "rho": {"kg/m3": 1.0, "g/cm3": 1000.0},
    "theta": _ANGLES,
    "phi": _ANGLES,
}
#: In the model's units, the values that any material may have.
_POSSIBLE = {"vp": (SLOWEST, 20_000), "rho": (0.5, 25_000), "theta": (-361, 361), "phi": (-361, 361)}
#: In m/s: the most for water, and for the crust.
_WATER, _CRUST = 1600, 7000
#: Water is faster than this in ft/s, and few models are so fast everywhere in m/s.
_WATER_IN_FEET = 4600
#: A model with nothing faster may hold slownesses, in s/km or µs/ft.
_SLOWNESS = 700
#: Values beyond these are wrong in any unit, and are refused later with their place.
_LEAST, _MOST = 1e-6, 1e8
_SPELLINGS = {
    r"[\s^*.]": "",
    "³": "3",
    "met(er|re)s?": "m",
    "kilo": "k",
    "feet|foot": "ft",
    "sec(onds?)?": "s",
    "per": "/",
    "gr(ams?)?(?=/)|gm": "g",
    "cc": "cm3",
    "degrees?|°": "deg",
    "radians?": "rad",
    r"(s|c?m)-(\d)$": r"/\1\2",
    "s1$": "s",
}
_METRES = {"m": 1.0, "km": 1000.0, "ft": FOOT, "kft": 1000 * FOOT, "cm": 0.01, "mm": 0.001}
_SECONDS = {"s": 1.0, "ms": 0.001}


def _plain(unit: str) -> str:
    plain = unit.lower()
    for pattern, usual in _SPELLINGS.items():
        plain = re.sub(pattern, usual, plain)
    return plain


def check_names(units: Sequence[str]) -> None:
    known = dict.fromkeys([*(unit for sizes in _SIZES.values() for unit in sizes), "m"])
    for unit in units:
        if _plain(unit) not in known:
            raise TricoreError(f"--units has {unit!r}, but may have {', '.join(known)}. Lengths are always in metres.")
    for name, sizes in _SIZES.items():
        if len(sizes.keys() & set(map(_plain, units))) > 1:
            raise TricoreError(f"--units is {','.join(units)}, which gives {name} more than one unit.")


def are_lengths_confirmed(units: Sequence[str]) -> bool:
    return "m" in map(_plain, units)


def size(name: str, unit: str) -> float:
    """What a parameter in this unit must be multiplied by. Thomsen's have none."""
    return _SIZES[name][unit] if name in _SIZES else 1.0


def unit_of_number(name: str, value: float, units: Sequence[str]) -> str:
    """It is the model's, unless --units has another or the number suggests one. A uniform density has no effect."""
    if name not in _SIZES:
        return ""
    subject = f"--{name} is {value:g}"
    if given := _given_unit(name, units, value, value, subject):
        return given
    if name == "vp" and _LEAST < value < _MOST:
        check_units(Speeds(value, value), subject, _ask_for_unit(name))
    if name in RADIANS:
        check_angle(name, value, value, subject, _ask_for_unit(name))
    return next(iter(_SIZES[name]))


def unit_of_file(name: str, parameter: Parameter, contents: Contents, units: Sequence[str]) -> str:
    if name not in _SIZES:
        return ""
    least, most, own = contents.least, contents.most, next(iter(_SIZES[name]))
    if least > most or (name not in RADIANS and (least < _LEAST or most > _MOST)):
        return own
    subject, stated = f"{parameter.array.name} runs from {least:.5g} to {most:.5g}", _plain(parameter.array.unit)
    if given := _given_unit(name, units, least, most, subject):
        return given
    if stated and stated not in _SIZES[name]:
        raise _in_doubt(name, f"{subject} in {parameter.array.unit!r}, which is not known as a unit of {name}")
    if stated and not _is_possible(name, stated, least, most):
        raise _in_doubt(name, f"{subject}, which is unusual for the {stated} that it claims")
    if not stated and name == "vp" and any(_plain(axis.unit) in ("ft", "kft") for axis in parameter.axes):
        raise _in_doubt(name, f"{subject}, and its lengths are in feet, which leaves its unit in doubt")
    if not stated and name in RADIANS:
        # A file's range leaves out its zeros, so it is never taken for one whole number.
        check_angle(name, min(least, 0), max(most, 0), subject, _ask_for_unit(name))
    unit = stated or _evident_unit(name, least, most)
    if not unit:
        raise _in_doubt(name, f"{subject}, which leaves its unit in doubt")
    if unit != own:
        inform(f"{subject}, in {unit}: converted to {own}.")
    return unit


def _given_unit(name: str, units: Sequence[str], least: float, most: float, subject: str) -> str | None:
    """One flag serves all the parameters and outlasts a change of file, so a conversion must give possible values."""
    unit = next((unit for unit in _SIZES[name] if unit in map(_plain, units)), None)
    if unit and size(name, unit) != 1 and most * least != 0 and not _is_possible(name, unit, least, most):
        raise TricoreError(f"{subject}, which cannot be in the {unit} that --units gives it.")
    return unit


def _is_possible(name: str, unit: str, least: float, most: float) -> bool:
    low, high = _POSSIBLE[name]
    return low <= least * size(name, unit) and most * size(name, unit) <= high


def _evident_unit(name: str, least: float, most: float) -> str | None:
    if name in RADIANS:
        return "deg"
    if name == "rho":
        return next((unit for unit in ("g/cm3", "kg/m3") if _is_possible(name, unit, least, most)), None)
    return next(
        (unit for unit in ("km/s", "m/s") if _is_metric(least * size(name, unit), most * size(name, unit))), None
    )


def _is_metric(least: float, most: float) -> bool:
    """Whether these speeds suit an earth in m/s, and not one in ft/s. Under water, it may reach down to the mantle."""
    fastest = FASTEST if least <= _WATER else _CRUST
    return SLOWEST <= least <= _WATER_IN_FEET and _SLOWNESS < most <= fastest


def _in_doubt(name: str, cause: str) -> TricoreError:
    return TricoreError(f"{cause}. {_ask_for_unit(name)}.")


def _ask_for_unit(name: str) -> str:
    return f"Give --units {' or '.join(_SIZES[name])}"


def metres(unit: str) -> float | None:
    return _METRES.get(_plain(unit))


def seconds(unit: str) -> float | None:
    return _SECONDS.get(_plain(unit))
