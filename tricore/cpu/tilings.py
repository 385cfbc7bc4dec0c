"""The first guess at a tiling, from the cache sizes, and the others that the tuner may try."""

from collections.abc import Collection
from math import prod
from typing import Any

from tricore.axes import widest
from tricore.box import hull
from tricore.compiler.llvm.emitter import RING_COLUMNS, RING_ROWS
from tricore.device.device import Device
from tricore.knobs import Knobs
from tricore.machine import cache_sizes, first_cache_size, last_cache_size
from tricore.schedule.actions import Action, KernelAction
from tricore.schedule.tiles import Tiling, tile_axis

_MOST_STEPS, _WIDEST = 32, 1 << 14
#: Tiles are narrowed to fit this many steps in the cache, but not below so many rows or, in a plane, columns.
_ENOUGH_STEPS, _NARROWEST = 8, {1: 24, 2: 512}
#: A wave of fewer values, over all its arrays, is dominated by the driver's own work.
_SMALLEST_WAVE = 3 << 14
#: A wave is a multiple of four planes, for unroll-and-jam, unless a call touches at least this many arrays.
_MANY_ARRAYS = 24
#: Arrays of up to this many times the second cache still run at nearly its speed.
_CACHED = 2
#: Time tiles lie mostly in the last cache if a thread's share of it is so many times the second.
_LARGE_LAST_CACHE = 4
#: On such arrays, a round of so many steps and points makes the cost of starting it small.
_FEWEST_STEPS, _POINTS_OF_A_ROUND = 4, 1 << 19
#: A patch has so many rows, and is not worth its calls if they are shorter than so many bytes.
_PATCH_DEPTH, _NARROWEST_PATCH = 4, 1536
#: Steps on patches are so quick that a round needs more of them to make up for its first, which waits for memory.
_MOST_PATCHED_STEPS, _PATCHES_PER_TILE = 64, 4


def fixed(knobs: Knobs) -> dict[str, Any]:
    """The parts of a tiling that the user has set, which are neither guessed nor tuned."""
    values = knobs.get("round_steps"), *(knobs.get("tile") or (None, None))
    return {part: value for part, value in zip(("steps", "width", "depth"), values, strict=True) if value}


def first_guess(device: Device, actions: Collection[Action], batched: bool) -> Tiling:
    model = _CacheModel(device, actions)
    if model.ring_planes > 1:
        # Each wave must refill the rings, so waves are made deep. They are then too large to tile in time.
        return Tiling(steps=1, width=model.ring_width, depth=128)
    width = model.width(batched)
    if not batched:
        return Tiling(1, width, 16 * model.wave(width))
    if model.stays_in_cache and not fixed(device.knobs):
        steps = model.most_steps(width)
        if device.threads == 1 and not any(device.has_halos):  # One tile has no slanted sides, and no edges.
            return Tiling(min(steps, model.steps_to_repay_a_round), width, model.wave(width))
        return Tiling(steps, width, 16 * model.wave(width), in_time=False)
    if patch := model.patch:
        width = _PATCHES_PER_TILE * patch
        return Tiling(model.most_steps(width, _MOST_PATCHED_STEPS), width, _PATCH_DEPTH, patch=patch)
    narrower = [w for k in range(1, 8) if (w := min(width, model.block[model.axis]) >> k) >= _NARROWEST[model.axis]]
    options = [Tiling(model.most_steps(w), w, model.wave(w), in_groups=model.has_groups) for w in (width, *narrower)]
    return max(options, key=lambda tiling: min(tiling.steps, _ENOUGH_STEPS))


class _CacheModel:
    """Estimates how much cache some actions need on a rank's block."""

    def __init__(self, device: Device, actions: Collection[Action]) -> None:
        self._device, self._actions = device, actions
        self._second_level, self._last_level = cache_sizes()
        self.block, self.axis = device.layout.block, tile_axis(device.layout.block)
        self.ring_planes = max((a.ring_planes for a in actions if isinstance(a, KernelAction)), default=0)
        self.ring_width = RING_ROWS if self.axis == 1 else RING_COLUMNS
        self._reach, self._arrays = widest(action.reach for action in actions), _arrays(actions)
        self._row = self.block[3 - self.axis]
        self._row_bytes = self._row * device.layout.itemsize

    @property
    def stays_in_cache(self) -> bool:
        """Whether the arrays are so small that tiling in time costs more, in slanted sides and edges, than it saves."""
        size = self.block[0] * self.block[self.axis] * self._row_bytes * self._arrays
        return size <= _CACHED * self._second_level * self._device.threads

    @property
    def steps_to_repay_a_round(self) -> int:
        """More steps would only take longer to plan, and widen a time tile beyond the second cache."""
        return max(_FEWEST_STEPS, _POINTS_OF_A_ROUND // prod(self.block))

    @property
    def patch(self) -> int:
        """The columns of a patch that stays in L1 from step to step, or 0 if a plane's steps would gain too little."""
        rows = self._arrays * (_PATCH_DEPTH + 2 * self._reach[0])
        row_bytes = int(2 * first_cache_size() / 3 / max(1, rows))
        columns = row_bytes // self._device.layout.itemsize
        is_plain = self.block[1] == 1 and all(isinstance(a, KernelAction) and a.weight == 1 for a in self._actions)
        is_worthwhile = self._reach[0] > 0 and row_bytes >= _NARROWEST_PATCH and columns < self.block[2]
        return columns if is_plain and is_worthwhile else 0

    @property
    def has_groups(self) -> bool:
        """Whether a tile can pass between threads at no cost, since it lies in a last cache that they share."""
        threads = self._device.threads
        is_shared = threads > 1 and last_cache_size(threads) == last_cache_size(1)
        return self.axis == 1 and is_shared and self._last_level >= _LARGE_LAST_CACHE * self._second_level

    def width(self, batched: bool) -> int:
        """The widest tile for which the planes that a stencil spans stay in L2."""
        if self.ring_planes:
            # A staged kernel needs all its inputs in L2, but narrow rings waste work on their margins.
            held = max(sum(2 * r[0] + 1 for r in action.footprint.reaches.values()) for action in self._actions)
            rows = 3 * self._second_level // 4 // (held * self._row_bytes) - 2 * self._reach[self.axis]
            return min(self.ring_width, max(self.ring_width // 2, rows))
        # Time tiles lose work at their slanted sides, so they are made wider.
        span = min(self.block[0], 2 * self._reach[0] + 4) * self._row_bytes
        return min(_WIDEST, max(4 if self.axis == 1 else 64, (4 if batched else 1) * self._second_level // 2 // span))

    def wave(self, width: int) -> int:
        planes = int(_SMALLEST_WAVE / max(3, self._arrays)) // (min(width, self.block[self.axis]) * self._row)
        return max(8 if self.ring_planes else 4, planes // 4 * 4) if self._arrays < _MANY_ARRAYS else max(1, planes)

    def most_steps(self, width: int, limit: int = _MOST_STEPS) -> int:
        return next((n for n in range(limit, 1, -1) if self._suits(n) and self._fits(n, width)), 1)

    def _suits(self, steps: int) -> bool:
        """Whether the block is large enough for so many time steps. Up to four always repay starting a round."""
        device, reach, block = self._device, self._reach, self.block
        edges = max((steps * reach[a] / block[a] for a in range(3) if device.has_halos[a]), default=0)
        few_edges = edges <= (1 / 8 if steps <= _ENOUGH_STEPS else 1 / 32)  # Edges are not tiled in time.
        can_follow = device.threads == 1 or 2 * steps * reach[0] <= block[0]  # Or the threads could not overlap.
        return steps <= 4 or (few_edges and can_follow)

    def _fits(self, steps: int, width: int) -> bool:
        """Whether a tile stays in the last-level cache. Many steps gain little more, so they get a wide margin."""
        planes = min(self.block[0], (steps + 2) * self._reach[0] + self.wave(width))
        across = min(self.block[self.axis], width + steps * self._reach[self.axis])
        room = self._last_level * (0.8 if steps <= _ENOUGH_STEPS else 1 / 3)
        return planes * across * self._row_bytes * self._arrays <= room


def _full_arrays(action: Action) -> int:
    """How many arrays a call touches, leaving out profiles, which take next to no room."""
    arrays = action.footprint.writes | action.footprint.reaches.keys()
    ranks = [sum(action.fields[array.slot].axes) for array in arrays]
    return ranks.count(max(ranks, default=0))


def _arrays(actions: Collection[Action]) -> float:
    """The most arrays that a call touches. A call on a thin layer counts in proportion to its box.

    Fields that lie on a box, such as those of an absorbing layer, are all in the cache at once, and so are added.
    """
    footprints = [action.footprint for action in actions]
    largest = max(1, *(footprint.box.size for footprint in footprints))
    most = max(_full_arrays(action) * action.footprint.box.size / largest for action in actions)
    covered = hull(footprint.box for footprint in footprints)
    boxed = {(field.box, field.components or 1) for action in actions for field in action.fields if field.box}
    return most + sum(count * (box & covered).size for box, count in boxed) / max(1, covered.size)


def neighbours(tiling: Tiling, extent: int, may_gain_from_strips: bool) -> list[Tiling]:
    """The tilings that differ from this one in one choice. `extent` is the block's length across the tiles.

    Strips gain nothing while the tiles overflow the last cache, so they are tried again after each change.
    """
    steps, width, depth = tiling[:3]
    width, most_steps = min(width, extent), _MOST_PATCHED_STEPS if tiling.patch else _MOST_STEPS
    options = [
        tiling._replace(patch=0),
        *(tiling._replace(width=w) for w in (width // 2, 2 * width) if 4 <= w < 2 * extent),
        tiling._replace(strips=tiling.strips or may_gain_from_strips),
        *(tiling._replace(steps=s) for s in (steps + -(-steps // 2), 2 * steps // 3) if 1 <= s <= most_steps),
        *(tiling._replace(depth=d) for d in (2 * depth, depth // 8 * 4 or depth // 2) if d),
        tiling._replace(in_groups=False),
    ]
    return [option for option in options if option != tiling]
