"""Check parsed JSON against a schema.

A schema is a type; a range of integers; a frozenset of strings; `[schema]` for a list of any length; a tuple for a list
of fixed length; `{str: schema}` for any keys; a dictionary whose keys end in "?" if optional; `OrNone`; or `Between`.
"""

from dataclasses import dataclass
from typing import Any

from tricore_instrumentation.formatting import plain

COUNT = range(1 << 63)


@dataclass(frozen=True)
class OrNone:
    schema: Any


@dataclass(frozen=True)
class Between:
    """Any number from `least` to `most`."""

    least: float
    most: float


AMOUNT, POSITIVE = Between(0, 1e30), Between(1e-30, 1e30)


class SchemaError(ValueError):
    """A value does not fit its schema. The message says which value."""


def check(value: Any, schema: Any, where: str) -> None:
    match schema:
        case OrNone(inner):
            return None if value is None else check(value, inner, where)
        case range():
            fits = type(value) is int and value in schema
        case Between(least, most):
            fits = type(value) in (int, float) and least <= value <= most
        case frozenset():
            fits = type(value) is str and value in schema
        case list() | tuple():
            fits = type(value) is list and (type(schema) is list or len(value) == len(schema))
            for k, item in enumerate(value if fits else ()):
                check(item, schema[0 if type(schema) is list else k], f"{where}[{k}]")
        case dict():
            if fits := type(value) is dict:
                _check_keys(value, schema, where)
        case _ if schema is float:  # Any number, even NaN.
            fits = type(value) is float or (type(value) is int and abs(value) < 1e300)
        case _:
            fits = isinstance(value, schema)
    if not fits:
        found = f"a {type(value).__name__}" if type(value) in (list, dict) else repr(value)
        raise SchemaError(f"{plain(where):.200} is {found:.60}")


def _check_keys(value: dict[str, Any], schema: dict[Any, Any], where: str) -> None:
    for key, inner in schema.items():
        for name in value if key is str else [key.removesuffix("?")]:
            if name in value:
                check(value[name], inner, f"{where}.{name}")
            elif name == key:
                raise SchemaError(f"{where} has no {name}")
