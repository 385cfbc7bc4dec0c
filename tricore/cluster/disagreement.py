"""Put into words how ranks that should be at the same call differ."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tricore.cluster.waits import SAME_CALLS


class Position(NamedTuple):
    """A rank at a collective."""

    rank: int
    what: str
    place: str
    facts: Mapping[str, object]
    """What all ranks must have alike there."""
    history: int
    """A checksum of the calls that it has run."""
    calls: int
    latest: str


def explained(positions: Sequence[Position]) -> str:
    a = positions[0]
    for b in positions:
        if b.what != a.what:
            where = f"rank {a.rank} is at {a.what}{a.place}, but rank {b.rank} at {b.what}{b.place}"
            return f"The ranks are out of step: {where}. {SAME_CALLS}"
    for b in positions:
        for name in (name for name in a.facts if repr(a.facts[name]) != repr(b.facts.get(name))):
            return (
                f"The ranks disagree at {a.what}: {name} is {a.facts[name]} on rank {a.rank}, but "
                f"{b.facts.get(name)} on rank {b.rank}. Nothing that defines a grid or a kernel may depend on the rank."
            )
    b = next((b for b in positions if b.history != a.history), positions[-1])
    ran = [f"rank {p.rank} has run {p.calls:,} call(s){f', the last of {p.latest}' * bool(p.calls)}" for p in (a, b)]
    return f"Before {a.what}, the ranks have run different kernels: {ran[0]}, and {ran[1]}. {SAME_CALLS}"
