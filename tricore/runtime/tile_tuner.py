"""Refine a first guess at tiles by timing real rounds, and remember the answer.

Tiles never change a field's bits, so the rounds that are timed are the program's own.
"""

import json
from typing import Any

from tricore import settings
from tricore.cluster.communicator import Communicator
from tricore.compiler import cache
from tricore.schedule.tiles import Tiling, TilingSearch
from tricore_instrumentation.record import profile_hook

_FOLDER = "tiles-2"
#: A challenger wins a pair of rounds if it is this much faster.
_MARGIN = 0.98
_MOST_TRIALS = 12


class TileTuner:
    """Hill climbing by paired trials. Two tilings take turns, so that a drift in the machine's speed favours neither.

    A tiling determines a round's messages, so all ranks must choose alike. They start from rank 0's state and
    patience, and judge by the slowest rank's times.
    """

    def __init__(self, ranks: Communicator, search: TilingSearch) -> None:
        self._ranks, self._key, self._neighbours = ranks, search.key, search.neighbours
        saved, tunes = (None, False) if settings.part() else (cache.load(_FOLDER, search.key), search.is_worthwhile)
        state: dict[str, Any] = json.loads(saved) if saved else {"best": search.guess, "beaten": [], "done": not tunes}
        state, self._patience = ranks.broadcast((state, search.patience))
        self.best, self._beaten = Tiling(*state["best"]), [Tiling(*tiling) for tiling in state["beaten"]]
        self._challenger = None if state["done"] else self._next_challenger()
        self._times: list[float] = []

    @property
    def is_timing(self) -> bool:
        return self._challenger is not None

    @property
    def tiling(self) -> Tiling:
        """What the next round should use."""
        return self._challenger if self._challenger and len(self._times) % 2 else self.best

    def observe(self, nanoseconds: int) -> None:
        """Take the time of a full round that used `tiling`."""
        if self._challenger is None:
            return
        self._times += self._ranks.reduce(["maximum"], [nanoseconds / self.tiling.steps])
        if len(self._times) % 2:
            return
        pairs = zip(self._times[::2], self._times[1::2], strict=True)
        lead = sum(1 if challenger < _MARGIN * best else -1 for best, challenger in pairs)
        is_faster = lead >= 2 * self._patience
        is_overdue = len(self._times) // 2 >= 2 * self._patience**2  # Equals take so many pairs to part, on average.
        if not (is_faster or is_overdue or lead <= -self._patience):
            return
        self.best, loser = (self._challenger, self.best) if is_faster else (self.best, self._challenger)
        self._beaten.append(loser)
        self._challenger, self._times = self._next_challenger(), []
        if self._ranks.rank == 0 and not profile_hook.counted:  # A profile's counters and stops distort the times.
            state = {"best": self.best, "beaten": self._beaten, "done": self._challenger is None}
            cache.save(_FOLDER, self._key, json.dumps(state).encode())

    def _next_challenger(self) -> Tiling | None:
        untried = [tiling for tiling in self._neighbours(self.best) if tiling not in self._beaten]
        return untried[0] if untried and len(self._beaten) < _MOST_TRIALS else None
