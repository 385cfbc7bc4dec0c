"""The first guess at a tiling, from the cache sizes, and the others that the tuner may try."""

from collections.abc import Collection

from tricore.axes import widest
from tricore.compiler.stencil import RING_COLUMNS, RING_ROWS
from tricore.device.device import Device
from tricore.device.machine import cache_sizes
from tricore.knobs import Knobs
from tricore.schedule.actions import Action, KernelAction
from tricore.schedule.tiles import Tiling, tile_axis

_MOST_STEPS, _WIDEST = 32, 1 << 14
#: Tiles are narrowed to fit this many steps in the cache, but not below so many rows or, in a plane, columns.
_ENOUGH_STEPS, _NARROWEST = 8, {1: 32, 2: 512}
#: A wave of fewer values, over all its arrays, is dominated by the driver's own work.
_SMALLEST_WAVE = 3 << 14
#: Waves are multiples of four planes, which may be computed at once; but not if a plane alone has so many arrays.
_MANY_ARRAYS = 24


def fixed(knobs: Knobs) -> dict[str, int]:
    """The parts of a tiling that have been set, and so are neither guessed nor tuned."""
    values = knobs.get("round_steps"), *(knobs.get("tile") or (None, None))
    return {part: value for part, value in zip(Tiling._fields, values, strict=True) if value}


def first_guess(device: Device, actions: Collection[Action], batched: bool) -> Tiling:
    second_level, last_level = cache_sizes()
    block, axis = device.layout.block, tile_axis(device.layout.block)
    ring_planes = max((action.ring_planes for action in actions if isinstance(action, KernelAction)), default=0)
    ring_width = RING_ROWS if axis == 1 else RING_COLUMNS
    if ring_planes > 1:
        # Rings are warmed up again for each wave, so waves are deep, and too large to tile in time.
        return Tiling(steps=1, width=ring_width, depth=128)

    reach, arrays, row = widest(action.reach for action in actions), _arrays(actions), block[3 - axis]
    row_bytes = row * device.layout.itemsize

    def wave(width: int) -> int:
        planes = int(_SMALLEST_WAVE / max(3, arrays)) // (min(width, block[axis]) * row)
        return max(8 if ring_planes else 4, planes // 4 * 4) if arrays < _MANY_ARRAYS else max(1, planes)

    def fits(steps: int, width: int) -> bool:
        planes = min(block[0], (steps + 2) * reach[0] + wave(width))
        across = min(block[axis], width + steps * reach[axis])
        edges = max((steps * reach[a] / block[a] for a in range(3) if device.has_halos[a]), default=0)
        # Edges are not tiled in time, but a few steps always repay the cost of starting a round.
        most_edges = 1 if steps <= 4 else 1 / 8 if steps <= _ENOUGH_STEPS else 1 / 32
        if device.threads > 1 and steps > 4 and 2 * steps * reach[0] > block[0]:
            return False  # A thread would be nearly through before the next could follow it.
        room = last_level * (1.25 if steps <= _ENOUGH_STEPS else 1 / 3)  # More steps gain little, and may lose it.
        return planes * across * row_bytes * arrays <= room and min(edges, 1) <= most_edges

    # The planes that a stencil spans stay in the second level as it marches. Time tiles also pay for their
    # slanted sides, and measure best when wider.
    span = min(block[0], 2 * reach[0] + 4) * row_bytes
    width = min(_WIDEST, max(4 if axis == 1 else 64, (4 if batched else 1) * second_level // 2 // span))
    if ring_planes:  # It takes a plane at a time, so all that it reads should stay there. Narrow rings are mostly rim.
        held = max(sum(2 * r[0] + 1 for r in action.footprint.reaches.values()) for action in actions)
        width = min(ring_width, max(ring_width // 2, 3 * second_level // 4 // (held * row_bytes) - 2 * reach[axis]))
    if not batched:
        return Tiling(1, width, 16 * wave(width))

    widths = [width, *(w for k in range(1, 8) if (w := min(width, block[axis]) >> k) >= _NARROWEST[axis])]
    options = [Tiling(max((s for s in range(1, _MOST_STEPS + 1) if fits(s, w)), default=1), w, wave(w)) for w in widths]
    return max(options, key=lambda tiling: min(tiling.steps, _ENOUGH_STEPS))


def _arrays(actions: Collection[Action]) -> float:
    """The most that a call touches. One on a thin layer has few of its arrays' points in the cache."""
    footprints = [action.footprint for action in actions]
    largest = max(1, *(footprint.box.size for footprint in footprints))
    return max(len(own.writes | own.reaches.keys()) * own.box.size / largest for own in footprints)


def neighbours(tiling: Tiling, extent: int) -> list[Tiling]:
    """Other tilings to try, each differing in one way. `extent` is the block's, across the tiles."""
    steps, width, depth = tiling
    width = min(width, extent)
    options = [
        *(tiling._replace(width=w) for w in (2 * width, width // 2) if 4 <= w < 2 * extent),
        *(tiling._replace(steps=s) for s in (steps + -(-steps // 2), 2 * steps // 3) if 1 <= s <= _MOST_STEPS),
        *(tiling._replace(depth=d) for d in (2 * depth, depth // 8 * 4 or depth // 2) if d),
    ]
    return [option for option in options if option != tiling]
