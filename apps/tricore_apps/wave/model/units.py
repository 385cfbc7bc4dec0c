"""Find a parameter's unit: from --units, else the header, else the values. If it is still in doubt, raise an error."""

import re
from collections.abc import Sequence
from math import degrees

from tricore import TricoreError
from tricore.cli import inform
from tricore_apps.wave.model.parameter_file import ParameterFile, ValueSummary
from tricore_apps.wave.physics.checks import FASTEST, RADIANS, SLOWEST, check_angle, check_units
from tricore_apps.wave.physics.speeds import Speeds

FOOT = 0.3048
_ANGLES = {"deg": 1.0, "rad": degrees(1)}
#: For each parameter, the factor from each of its units to the first one, in which the model is computed.
_FACTORS = {
    "vp": {"m/s": 1.0, "km/s": 1000.0, "ft/s": FOOT, "kft/s": 1000 * FOOT},
    "rho": {"kg/m3": 1.0, "g/cm3": 1000.0},
    "theta": _ANGLES,
    "phi": _ANGLES,
}
#: The range of values, in the model's units, that a real material can have.
_POSSIBLE = {"vp": (SLOWEST, 20_000), "rho": (0.5, 25_000), "theta": (-361, 361), "phi": (-361, 361)}
#: The highest velocities of water and of the crust, in m/s.
_WATER, _CRUST = 1600, 7000
#: Water is faster than this in ft/s, and few models are so fast everywhere in m/s.
_WATER_IN_FEET = 4600
#: A model with nothing faster may hold slownesses, in s/km or µs/ft.
_SLOWNESS = 700
#: Values outside these limits are wrong in any unit. `examine` refuses them later, and gives their index.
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


def _normalise(unit: str) -> str:
    plain = unit.lower()
    for pattern, usual in _SPELLINGS.items():
        plain = re.sub(pattern, usual, plain)
    return plain


def check_names(units: Sequence[str]) -> None:
    known = dict.fromkeys([*(unit for factors in _FACTORS.values() for unit in factors), "m"])
    for unit in units:
        if _normalise(unit) not in known:
            raise TricoreError(f"--units has {unit!r}, but may have {', '.join(known)}. Lengths are always in metres.")
    for name, factors in _FACTORS.items():
        if len(factors.keys() & set(map(_normalise, units))) > 1:
            raise TricoreError(f"--units is {','.join(units)}, which gives {name} more than one unit.")


def are_lengths_confirmed(units: Sequence[str]) -> bool:
    return "m" in map(_normalise, units)


def factor(name: str, unit: str) -> float:
    """Return the factor that converts a parameter from `unit` to the model's unit. ε and δ have no unit."""
    return _FACTORS[name][unit] if name in _FACTORS else 1.0


def unit_of_number(name: str, value: float, units: Sequence[str]) -> str:
    """Return the unit of a uniform parameter. A uniform density is not checked, since it has no effect."""
    if name not in _FACTORS:
        return ""
    subject = f"--{name} is {value:g}"
    if given := _given_unit(name, units, value, value, subject):
        return given
    if name == "vp" and _LEAST < value < _MOST:
        check_units(Speeds(value, value), subject, _ask_for_unit(name))
    if name in RADIANS:
        check_angle(name, value, value, subject, _ask_for_unit(name))
    return next(iter(_FACTORS[name]))


def unit_of_file(name: str, parameter: ParameterFile, summary: ValueSummary, units: Sequence[str]) -> str:
    if name not in _FACTORS:
        return ""
    least, most, model_unit = summary.least, summary.most, next(iter(_FACTORS[name]))
    if least > most or (name not in RADIANS and (least < _LEAST or most > _MOST)):
        return model_unit
    subject, stated = f"{parameter.array.name} runs from {least:.5g} to {most:.5g}", _normalise(parameter.array.unit)
    if given := _given_unit(name, units, least, most, subject):
        return given
    if stated and stated not in _FACTORS[name]:
        raise _unit_error(name, f"{subject} in {parameter.array.unit!r}, which is not known as a unit of {name}")
    if stated and not _is_possible(name, stated, least, most):
        raise _unit_error(name, f"{subject}, which is unusual for the {stated} that it claims")
    if not stated and name == "vp" and any(_normalise(axis.unit) in ("ft", "kft") for axis in parameter.axes):
        raise _unit_error(name, f"{subject}, and its lengths are in feet, which leaves its unit in doubt")
    if not stated and name in RADIANS:
        # Put zero back in the range, or a file of zeros and one whole number would pass as degrees.
        check_angle(name, min(least, 0), max(most, 0), subject, _ask_for_unit(name))
    unit = stated or _evident_unit(name, least, most)
    if not unit:
        raise _unit_error(name, f"{subject}, which leaves its unit in doubt")
    if unit != model_unit:
        inform(f"{subject}, in {unit}: converted to {model_unit}.")
    return unit


def _given_unit(name: str, units: Sequence[str], least: float, most: float, subject: str) -> str | None:
    """Return the unit that --units gives. It may be left over from another file, so the result must be possible."""
    unit = next((unit for unit in _FACTORS[name] if unit in map(_normalise, units)), None)
    if unit and factor(name, unit) != 1 and most * least != 0 and not _is_possible(name, unit, least, most):
        raise TricoreError(f"{subject}, which cannot be in the {unit} that --units gives it.")
    return unit


def _is_possible(name: str, unit: str, least: float, most: float) -> bool:
    low, high = _POSSIBLE[name]
    return low <= least * factor(name, unit) and most * factor(name, unit) <= high


def _evident_unit(name: str, least: float, most: float) -> str | None:
    if name in RADIANS:
        return "deg"
    if name == "rho":
        return next((unit for unit in ("g/cm3", "kg/m3") if _is_possible(name, unit, least, most)), None)
    return next(
        (unit for unit in ("km/s", "m/s") if _suits_metres(least * factor(name, unit), most * factor(name, unit))), None
    )


def _suits_metres(least: float, most: float) -> bool:
    """Whether these speeds suit an earth in m/s and not in ft/s. A marine model may reach down to the mantle."""
    fastest = FASTEST if least <= _WATER else _CRUST
    return SLOWEST <= least <= _WATER_IN_FEET and _SLOWNESS < most <= fastest


def _unit_error(name: str, cause: str) -> TricoreError:
    return TricoreError(f"{cause}. {_ask_for_unit(name)}.")


def _ask_for_unit(name: str) -> str:
    return f"Give --units {' or '.join(_FACTORS[name])}"


def metres(unit: str) -> float | None:
    return _METRES.get(_normalise(unit))


def seconds(unit: str) -> float | None:
    return _SECONDS.get(_normalise(unit))
