"""Find the halo exchanges of a round. Nothing here depends on the rank, so all ranks agree on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tricore.axes import Vector, only, widest
from tricore.language.graph import Array
from tricore.schedule.halo import Halo, missing, union
from tricore.schedule.plan import Footprint, Round

_NONE: Halo = frozenset()


@dataclass
class Phase:
    """A halo exchange, which may be empty, and the calls that can then run with no further communication."""

    exchange: dict[Array, Halo]
    calls: list[int] = field(default_factory=list)


def distances(earlier: Footprint, later: Footprint) -> Iterator[Vector]:
    """For each dependence between two calls, the distance over which it acts."""
    yield from (reach for array, reach in later.reaches.items() if array in earlier.writes)
    yield from (reach for array, reach in earlier.reaches.items() if array in later.writes)
    if earlier.writes & later.writes:
        yield (0, 0, 0)


def _stale(calls: Sequence[Footprint], fresh: dict[Array, Halo]) -> dict[Array, Halo]:
    """The halos that the calls need of the arrays' present values, and that are not up to date."""
    needed: dict[Array, Halo] = {}
    written: set[Array] = set()
    for call in calls:
        for array in call.halos.keys() - written:
            needed[array] = needed.get(array, _NONE) | call.halos[array]
        written |= call.writes
    return {a: lack for a, halo in needed.items() if (lack := missing(halo, fresh.get(a, _NONE)))}


def exchanges(round: Round, look_ahead: bool) -> tuple[dict[int, dict[Array, Halo]], dict[Array, Halo]]:
    """The exchanges, by the call that each comes before, and the halos that are fresh at the end.

    An exchange is delayed until a call needs it, and then also carries every halo that later calls will need.
    """
    fresh = dict(round.fresh)
    found = {}
    known = round.calls + round.ahead

    def exchange(position: int) -> None:
        found[position] = _stale(known[position:], fresh)
        fresh.update({a: union(halo | fresh.get(a, _NONE)) for a, halo in found[position].items()})

    for position, call in enumerate(round.calls):
        if _stale([call], fresh):
            exchange(position)
        for array in call.writes:
            fresh.pop(array, None)
    if look_ahead and _stale(round.ahead, fresh):
        exchange(len(round.calls))
    return found, fresh


def depth(exchange: dict[Array, Halo]) -> Vector:
    return widest(extent for halo in exchange.values() for extent in halo)


def phases(round: Round, exchanges: dict[int, dict[Array, Halo]], open_axes: Sequence[bool]) -> list[Phase]:
    """Cut a round so that, within a phase, no call depends on another at a distance along an open axis.

    The edges of a phase can then be computed in any order.
    """
    found: list[Phase] = []
    for position, call in enumerate(round.calls):
        earlier = [round.calls[other] for other in found[-1].calls] if found and any(open_axes) else []
        apart = widest(distance for other in earlier for distance in distances(other, call))
        if not found or position in exchanges or any(only(apart, open_axes)):
            found.append(Phase(exchanges.get(position, {})))
        found[-1].calls.append(position)
    if len(round.calls) in exchanges:
        found.append(Phase(exchanges[len(round.calls)]))
    return found
