"""Undo what a twin or a guard writes into the user's objects, so that only a real trace leaves side effects.

A guard stops at its first failed check. Without this, a value that a kernel sets and later resets could stay set.
"""

from collections import deque
from contextlib import ExitStack, suppress
from inspect import getattr_static, isdatadescriptor, ismemberdescriptor
from types import BuiltinMethodType, MappingProxyType
from typing import Any

import numpy as np

#: Each container, with a type that has only those of its methods that change nothing.
_READ_ONLY = {list: tuple, deque: tuple, dict: MappingProxyType, set: frozenset}


def changes_its_container(method: object) -> bool:
    """Whether it is a bound method such as a list's `append`."""
    return type(method) is BuiltinMethodType and any(
        isinstance(method.__self__, kind) and not hasattr(read_only, method.__name__)
        for kind, read_only in _READ_ONLY.items()
    )


def save_attribute(undo: ExitStack, target: object, name: str) -> bool:
    """Have `undo` restore an attribute, and say whether it can. What a property's setter does is unknown."""
    descriptor = getattr_static(type(target), name, None)
    if isdatadescriptor(descriptor) and not ismemberdescriptor(descriptor):
        return False
    if hasattr(target, name):
        undo.callback(setattr, target, name, getattr(target, name))
    else:
        undo.callback(_remove_attribute, target, name)
    return True


def save_contents(undo: ExitStack, target: object) -> bool:
    """Have `undo` restore what a container holds, and say whether it can."""
    if type(target) is np.ndarray:
        undo.callback(np.copyto, target, target.copy())
    elif isinstance(target, dict):
        undo.callback(_restore_items, target, dict(target))
    elif isinstance(target, list | deque | set):
        undo.callback(target.update if isinstance(target, set) else target.extend, list(target))
        undo.callback(target.clear)  # The callbacks run last to first.
    else:
        return False
    return True


def _remove_attribute(target: object, name: str) -> None:
    with suppress(AttributeError):
        delattr(target, name)


def _restore_items(target: dict[Any, Any], saved: dict[Any, Any]) -> None:
    for key in target.keys() - saved.keys():
        del target[key]
    for key, value in saved.items():
        target[key] = value
