"""Refuse memory that could never fit, before the system kills the job for it."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from tricore.cluster.communicator import Communicator
from tricore.errors import TricoreError
from tricore.machine import Limit, memory_limits

_sharers: WeakKeyDictionary[Communicator, dict[str, list[int]]] = WeakKeyDictionary()


def amount(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.1f} MiB"


class MemoryBudget:
    """The limits on a rank's memory, and how many ranks share each. Making one is collective."""

    def __init__(self, ranks: Communicator, card: Limit | None = None) -> None:
        self._limits = [card] if card else memory_limits()
        known, kind = _sharers.setdefault(ranks, {}), "card" if card else "host"
        if kind not in known:
            node = ranks.on_node([limit.owner for limit in self._limits])
            known[kind] = [sum(limit.owner in owners for owners in node) for limit in self._limits]
        self._sharers: Sequence[int] = known[kind]

    def check(
        self, what: str, each: float, extra: float = 0, remedy: str = "Use a smaller grid or more nodes."
    ) -> None:
        """Raise unless `each` bytes fit on every rank, with `extra` more on this one."""
        for limit, sharers in sorted(zip(self._limits, self._sharers, strict=False), key=lambda pair: pair[0].size):
            if (needed := sharers * each + extra) > limit.size:
                shares = f", {amount(each)} for each of {sharers} ranks" * (sharers > 1)
                raise TricoreError(
                    f"{what} need at least {amount(needed)} of memory{shares}, but {limit.name} {amount(limit.size)}. "
                    f"{remedy}"
                )
