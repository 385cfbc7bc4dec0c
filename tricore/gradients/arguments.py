"""Walk through arguments that are nested in tuples, lists and dictionaries, and copy their fields."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tricore.errors import TricoreError
from tricore.grid.field import Field


def mapped(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Apply a function to the leaves of nested tuples, lists and dictionaries, with the others' in the same places."""
    if not isinstance(tree, tuple | list | dict):
        return function(tree, *others)
    keys = list(tree) if isinstance(tree, dict) else range(len(tree))
    for other in others:
        is_alike = set(other) == set(keys) if isinstance(other, dict) else isinstance(other, tuple | list)
        if not is_alike or len(other) != len(tree):
            raise TricoreError(
                f"A derivative for a {type(tree).__name__} of {len(tree)} must be one too, not {other!r:.80}."
            )
    values = [mapped(function, tree[key], *(other[key] for other in others)) for key in keys]
    if isinstance(tree, dict):
        return dict(zip(keys, values, strict=True))
    return type(tree)(*values) if hasattr(tree, "_fields") else type(tree)(values)


def leaves(tree: Any) -> Iterator[Any]:
    found: list[Any] = []
    mapped(found.append, tree)
    return iter(found)


class Copies:
    """Some arguments, with copies for their fields. A wall that reads another argument reads that one's copy."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        fields = [x for x in leaves(tuple(arguments)) if isinstance(x, Field)]
        self._walls = {id(g) for field in fields for g in field.wall_fields} & set(map(id, fields))
        self._copies: dict[int, Field] = {}
        self.arguments = [mapped(self._copy, x) for x in arguments]

    def _copy(self, value: Any) -> Any:
        if not isinstance(value, Field):
            return value
        if id(value) not in self._copies or id(value) not in self._walls:
            walls = [self._copy(g) if id(g) in self._walls else g for g in value.wall_fields]
            self._copies[id(value)] = Field(value.grid, value.name, value.type, walls)
            self._copies[id(value)].set(value)
        return self._copies[id(value)]
