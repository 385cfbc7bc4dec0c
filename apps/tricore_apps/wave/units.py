"""Units: taken from the user, else from the file, else from the values where they leave no doubt, else asked for."""

from collections.abc import Sequence
from math import degrees, pi

from tricore import TricoreError
from tricore.cli import inform, warn
from tricore_apps.wave.parameters import Contents, Parameter

_ANGLES = {"deg": 1.0, "rad": degrees(1)}
#: For each parameter, the size of each unit in the first, which is the model's.
_SIZES = {
    "vp": {"m/s": 1.0, "km/s": 1000.0, "ft/s": 0.3048},
    "rho": {"kg/m3": 1.0, "g/cm3": 1000.0},
    "theta": _ANGLES,
    "phi": _ANGLES,
}
#: The values that the earth's crust, water and air have in a unit. Most rocks are above 8500 in ft/s.
_USUAL = {"m/s": (20, 8500), "km/s": (0.02, 15), "ft/s": (60, 30000), "kg/m3": (0.5, 2e4), "g/cm3": (0.0005, 20)}
_LEAST, _MOST = 1e-6, 1e8
_RECOGNISED = {"vp": ("km/s", "m/s"), "rho": ("g/cm3", "kg/m3")}
_SPELLINGS = {"g/cc": "g/cm3", "degree": "deg", "degrees": "deg", "radian": "rad", "radians": "rad"}
_METRES = {"m": 1.0, "km": 1000.0, "ft": 0.3048, "cm": 0.01, "mm": 0.001}
_METRES |= {"meter": 1.0, "metre": 1.0, "meters": 1.0, "metres": 1.0, "feet": 0.3048, "kft": 304.8}
_SECONDS = {"s": 1.0, "sec": 1.0, "ms": 0.001}


def _plain(unit: str) -> str:
    plain = unit.lower().replace("³", "3").replace("^", "").replace(" ", "").replace("/sec", "/s")
    return _SPELLINGS.get(plain, plain)


def check_units(units: Sequence[str]) -> None:
    known = dict.fromkeys(unit for sizes in _SIZES.values() for unit in sizes)
    for unit in units:
        if _plain(unit) not in known:
            raise TricoreError(f"--units has {unit!r}, but may have {', '.join(known)}. Lengths are always in metres.")
    for name, sizes in _SIZES.items():
        if len(sizes.keys() & set(map(_plain, units))) > 1:
            raise TricoreError(f"--units is {','.join(units)}, which gives {name} more than one unit.")


def given_size(name: str, units: Sequence[str]) -> float | None:
    """What --units says that a parameter must be multiplied by."""
    return next((size for unit, size in _SIZES.get(name, {}).items() if unit in map(_plain, units)), None)


def recognised_size(name: str, parameter: Parameter, contents: Contents) -> float:
    """What a file's values must be multiplied by."""
    sizes, file, least, most = _SIZES.get(name, {}), parameter.array.name, contents.least, contents.most
    stated, span = _plain(parameter.array.unit), f"runs from {least:.5g} to {most:.5g}"
    if not sizes or least > most:
        return 1.0
    if sizes is _ANGLES:
        if stated not in sizes and max(-least, most) < 1.001 * pi:
            warn(f"{file} {span}, and is taken as degrees. If it is in radians, give --units rad.")
        unit = stated if stated in sizes else "deg"
    elif least < _LEAST or most > _MOST:  # That is wrong in any unit, and is refused later with its place.
        return 1.0
    else:
        candidates = [stated] if stated in sizes else _RECOGNISED[name]
        unit = next((unit for unit in candidates if _USUAL[unit][0] <= least <= most <= _USUAL[unit][1]), "")
    if not unit:
        doubt = f"is unusual for the {stated} that it claims" if stated in sizes else "leaves its unit in doubt"
        raise TricoreError(f"{file} {span}, which {doubt}. Give --units {' or '.join(sizes)}.")
    if sizes[unit] != 1:
        inform(f"{file} {span}, in {unit}: converted to {next(iter(sizes))}.")
    return sizes[unit]


def metres(unit: str) -> float | None:
    return _METRES.get(_plain(unit))


def seconds(unit: str) -> float | None:
    return _SECONDS.get(_plain(unit))
