"""Keep a cache to a size. Caches stay plain dictionaries, since every call of a kernel looks into some."""

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def remember(cache: dict[K, V], key: K, value: V, most: int) -> V:
    """Store a value and return it. The oldest keys are dropped, so that the cache has at most `most`."""
    cache[key] = value
    while len(cache) > most:
        del cache[next(iter(cache))]
    return value
