"""The dimensions along which two programs can differ, and how much of a difference counts."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from tricore_instrumentation.formatting import size
from tricore_instrumentation.profile.stored import CLASSES

Profile = Mapping[str, Any]
_CACHES = {"32 KiB": 1 << 15, "1 MiB": 1 << 20, "32 MiB": 1 << 25}


@dataclass(frozen=True)
class Trait:
    """Two values differ if they are `gap` apart, and the greater is `factor` times the less."""

    area: str
    name: str
    read: Callable[[Profile], float]
    """It raises LookupError, TypeError or ZeroDivisionError, or gives None, where the profile lacks the figure."""
    words: Callable[[float], str]
    gap: float = 0
    factor: float = 1


def _percent(value: float) -> str:
    return f"{value:.1f}%"


def _miss_rate(capacity: int, profile: Profile) -> float:
    """A curve ends where its samples do, and says nothing of larger caches."""
    rates: dict[int, float] = {own["bytes"]: own["rate"] for own in profile["memory"]["reuse"]["miss_rate"]}
    return 100 * rates[capacity]


def _ranks(profile: Profile) -> int:
    return profile["layout"].get("ranks") or 1


def _total(key: str, profile: Profile) -> float:
    return float(sum(profile["communication"][kind][key] for kind in ("point_to_point", "collective")))


def _partners(profile: Profile) -> float:
    rows = profile["communication"]["bytes"]
    return sum(bool(sent) and a != b for a, row in enumerate(rows) for b, sent in enumerate(row)) / len(rows)


def _mix(kind: str, profile: Profile) -> float:
    return float(profile["mix"][kind])


def _memory() -> Iterator[Trait]:
    trait = partial(Trait, "memory")
    yield trait(
        "bandwidth of a rank",
        lambda own: own["memory"]["bandwidth"]["value"] / _ranks(own),
        lambda value: f"{size(value)}/s",
        factor=1.5,
    )
    yield trait("footprint of a rank", lambda own: own["memory"]["footprint"]["value"] / _ranks(own), size, factor=2)
    for name, capacity in _CACHES.items():
        yield trait(f"miss rate at {name}", partial(_miss_rate, capacity), _percent, gap=1, factor=1.5)


def _communication() -> Iterator[Trait]:
    trait = partial(Trait, "communication")
    yield trait(
        "time in MPI", lambda own: 100 * _total("seconds", own) / _ranks(own) / own["seconds"], _percent, gap=10
    )
    yield trait(
        "traffic of a million operations",
        lambda own: 1e6 * _total("bytes", own) / own["instructions"]["operations"],
        size,
        factor=2,
    )
    yield trait("mean message", lambda own: _total("bytes", own) / _total("count", own), size, factor=4)
    yield trait(
        "share of bytes in collectives",
        lambda own: 100 * own["communication"]["collective"]["bytes"] / _total("bytes", own),
        _percent,
        gap=20,
    )
    yield trait("number of a rank's partners", _partners, "{:.3g}".format, gap=1, factor=1.5)


TRAITS = (
    *(Trait("instruction mix", kind, partial(_mix, kind), _percent, gap=5) for kind in CLASSES),
    *_memory(),
    *_communication(),
    Trait("source", "mean complexity", lambda own: own["source"]["complexity"]["mean"], "{:.3g}".format, factor=2),
)
