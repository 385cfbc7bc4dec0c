"""Tell the libraries' pure functions, the user's own, and all others apart. A guard treats the three differently."""

import builtins
import sys
import sysconfig
from inspect import isclass, isroutine
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

#: The functions of these packages give results that follow from their arguments alone, but for those named below.
_PURE_PACKAGES = (
    *("builtins", "math", "cmath", "fractions", "functools", "_functools", "itertools", "operator", "_operator"),
    *("numpy", "scipy", "sympy", "tricore.language"),
)
_IMPURE_PACKAGES = ("numpy.random", "scipy.io", "scipy.stats")
_IMPURE_NAMES = {
    *("callable", "eval", "exec", "globals", "id", "input", "open", "type", "__import__"),
    *("fromfile", "fromregex", "genfromtxt", "load", "load_npz", "loadtxt", "memmap", "open_memmap"),
}
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def _is_in(module: object, packages: tuple[str, ...]) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def is_pure(value: Any) -> bool:
    """Whether it is a function or a class whose calls need no watching."""
    if type(value) is np.ufunc:
        return True
    if not (isclass(value) or (isroutine(value) and isinstance(getattr(value, "__self__", sys), ModuleType))):
        return False
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if type(value) is FunctionType:  # A decorator may have copied another function's `__module__`.
        module = value.__globals__.get("__name__")
    if module == "builtins" and vars(builtins).get(str(name)) is not value:  # Any class with no module says this.
        return False
    return _is_in(module, _PURE_PACKAGES) and not _is_in(module, _IMPURE_PACKAGES) and name not in _IMPURE_NAMES


def is_users(value: object) -> bool:
    """Whether it is a function written in Python, outside the standard library and the pure packages."""
    if type(value) is not FunctionType:
        return False
    module, file = value.__globals__.get("__name__", ""), value.__globals__.get("__file__") or _STANDARD_LIBRARY
    is_standard = module.partition(".")[0] in sys.stdlib_module_names and file.startswith(_STANDARD_LIBRARY)
    return not is_standard and not _is_in(module, _PURE_PACKAGES)
