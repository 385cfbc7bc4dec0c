"""Choose tiles: start from the cache sizes, refine by timing real rounds, and remember the answer.

Tiles never change a field's bits, so the rounds that are timed are the program's own.
"""

import json
from collections.abc import Collection
from math import prod
from typing import Any

from tricore.axes import widest
from tricore.compiler import cache
from tricore.compiler.stencil import RING_COLUMNS, RING_ROWS
from tricore.compiler.target import host
from tricore.cpu.device import Device
from tricore.cpu.machine import cache_sizes
from tricore.schedule.actions import Action, KernelAction
from tricore.schedule.tiles import Tiling

_FOLDER = "tiles-1"
_MOST_STEPS, _WIDEST = 32, 1 << 14
#: A wave of fewer points is dominated by the driver's own work.
_SMALLEST_WAVE = 1 << 14
#: A round of fewer points, per thread, is too short to time, or to repay the planning of another tiling.
_SMALLEST_TRIAL = 1 << 24
#: A challenger must be this much faster than the best so far, in each of this many pairs of rounds.
_MARGIN, _PAIRS = 0.98, 2
_MOST_DUELS = 12


def first_guess(device: Device, actions: Collection[Action], batched: bool) -> Tiling:
    second_level, last_level = cache_sizes()
    block, axis = device.layout.block, device.tile_axis
    if any(isinstance(action, KernelAction) and action.has_rings for action in actions):
        # Rings are warmed up again for each wave, so waves are deep, and too large to tile in time.
        return Tiling(steps=1, width=RING_ROWS if axis == 1 else RING_COLUMNS, depth=128)

    reach = widest(action.reach for action in actions)
    row = block[3 - axis]
    row_bytes = row * device.layout.itemsize
    # The planes that a stencil spans stay in the second level as it marches. Time tiles also pay for their
    # slanted sides, and measure best when wider.
    span = min(block[0], 2 * reach[0] + 4) * row_bytes
    width = min(_WIDEST, max(4 if axis == 1 else 64, (4 if batched else 1) * second_level // 2 // span))
    width_used = min(width, block[axis])
    depth = max(4, _SMALLEST_WAVE // (width_used * row) // 2 * 2)
    if not batched:
        return Tiling(1, width, 16 * depth)

    arrays = max(len(action.footprint.writes | action.footprint.reaches.keys()) for action in actions)

    def fits(steps: int) -> bool:
        planes = min(block[0], (steps + 2) * reach[0] + depth)
        across = min(block[axis], width_used + steps * reach[axis])
        edges = max((steps * reach[a] / block[a] for a in range(3) if device.has_halos[a]), default=0)
        # Edges are not tiled in time, but a few steps always repay the cost of starting a round.
        return planes * across * row_bytes * arrays <= 1.25 * last_level and (edges <= 1 / 8 or steps <= 4)

    return Tiling(max(filter(fits, range(1, _MOST_STEPS + 1)), default=1), width, depth)


def neighbours(tiling: Tiling, extent: int) -> list[Tiling]:
    """Other tilings to try, each differing in one way. `extent` is the block's, across the tiles."""
    steps, width, depth = tiling
    width = min(width, extent)
    options = [
        *(tiling._replace(width=w) for w in (2 * width, width // 2) if 4 <= w < 2 * extent),
        *(tiling._replace(steps=s) for s in (steps + -(-steps // 2), 2 * steps // 3) if 1 <= s <= _MOST_STEPS),
        *(tiling._replace(depth=d) for d in (2 * depth, depth // 4 * 2) if d >= 2),
    ]
    return [option for option in options if option != tiling]


class Tuner:
    """Climbs by duels. The two tilings take turns, so that a drift in the machine's speed favours neither.

    The steps in a round shape its messages. So every rank starts from rank 0's state and judges by the
    slowest rank's times, and all reach the same verdicts.
    """

    def __init__(self, device: Device, actions: Collection[Action], strategy: str) -> None:
        self._ranks, self._extent = device.communicator, device.layout.block[device.tile_axis]
        kernels = sorted({(action.name, action.reach, len(action.fields)) for action in actions})
        job = (device.layout, device.has_halos, device.threads, self._ranks.ranks_on_node, strategy)
        self._key = repr((host(), cache_sizes(), job, kernels))

        guess = first_guess(device, actions, batched=True)
        long_enough = guess.steps * prod(device.layout.block) >= _SMALLEST_TRIAL * device.threads
        saved = cache.load(_FOLDER, self._key)
        state: dict[str, Any] = json.loads(saved) if saved else {"best": guess, "beaten": [], "done": not long_enough}
        state = self._ranks.broadcast(state)
        self._best, self._beaten = Tiling(*state["best"]), [Tiling(*tiling) for tiling in state["beaten"]]
        self._challenger = None if state["done"] else self._next_challenger()
        self._times: list[float] = []

    @property
    def tiling(self) -> Tiling:
        """What the next round should use."""
        return self._challenger if self._challenger and len(self._times) % 2 else self._best

    def observe(self, nanoseconds: int) -> None:
        """Take the time of a full round that used `tiling`."""
        if self._challenger is None:
            return
        self._times += self._ranks.reduce(["maximum"], [nanoseconds / self.tiling.steps])
        if len(self._times) % 2:
            return
        ahead = self._times[-1] < _MARGIN * self._times[-2]
        if ahead and len(self._times) < 2 * _PAIRS:
            return
        self._best, loser = (self._challenger, self._best) if ahead else (self._best, self._challenger)
        self._beaten.append(loser)
        self._challenger, self._times = self._next_challenger(), []
        if self._ranks.rank == 0:
            state = {"best": self._best, "beaten": self._beaten, "done": self._challenger is None}
            cache.save(_FOLDER, self._key, json.dumps(state).encode())

    def _next_challenger(self) -> Tiling | None:
        untried = [tiling for tiling in neighbours(self._best, self._extent) if tiling not in self._beaten]
        return untried[0] if untried and len(self._beaten) < _MOST_DUELS else None
