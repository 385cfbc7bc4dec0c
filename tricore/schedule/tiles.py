r"""Cut a task into tiles for threads: cache blocks for one call, wavefront time tiles for several.

Each call is *skewed*: it lags the calls that it depends on by their reach. In the skewed coordinates every
dependence points backwards, so a tile is a plain box, and it is enough to run the calls in order within it.

    call ^   \  0   \  1   \  2   \        A tile is swept along axis 0, a *wave* of a few planes at a time.
         |    \      \      \      \       Tile 1 may run a call on a wave as soon as tile 0 has done so,
         |     \      \      \      \      so threads follow each other with no barrier.
         +---------------------------> axis 1 (axis 2 where there is no axis 1)

If rows are too short to cut, threads form a *pipeline*: each tile has all the points, but only some of the calls.

A wave of long rows may be cut into *patches*. All the calls run on one before the next is begun, so it stays in L1.

A tile that leads is slower than one that follows it closely, and finds its edge in the cache. So threads that share the
last cache may take single waves in turn, from a *group* of tiles that outnumbers them.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from tricore.axes import ZERO, Vector, plus, widest
from tricore.box import Box, hull
from tricore.language.graph import Array
from tricore.schedule.plan import Footprint

#: A thread is given at least the work of a small stencil on this many points.
_SMALLEST_SHARE = 8192
#: Bounds on the contiguous axis fall on multiples of this, so that they split no vector or cache line.
ALIGNMENT = 16
#: Spare tiles let threads make up for a slow one. A tile of fewer shares would lose more by changing caches.
_TILES_PER_THREAD, _SHARES_PER_SPARE_TILE = 4, 32
#: Threads form a pipeline if their parts of a row would be shorter than this, and each gets at least so many calls.
_SHORTEST_PART, _FEWEST_PIPELINED = 1024, 4


class Tiling(NamedTuple):
    """The sizes of a round and of its tiles. On a GPU, `width` and `depth` are a block's columns and rows."""

    steps: int
    """Time steps in a round."""
    width: int
    """The most points across a tile."""
    depth: int
    """Planes in a wave."""
    strips: bool = False
    """Whether CPU kernels cut long rows into strips that stay in the L1 cache."""
    in_time: bool = True
    """Whether a round's steps are tiled together. If the fields stay in the cache anyway, they run one by one."""
    lanes: int = 1
    """On a GPU, the most neighbouring points that a thread computes."""
    async_copies: bool = False
    """On a GPU, whether tiles are copied to shared memory without passing through registers."""
    splits: int = 1
    """On a GPU, how many times as many blocks to launch as would best fill its multiprocessors."""
    patch: int = 0
    """On the CPU, about how many columns a patch has, or 0 to leave waves whole."""
    in_groups: bool = False
    """Whether CPU threads take waves from a group of tiles. The group is then as wide as a tile for each thread."""

    def group(self, threads: int) -> int:
        """How many tiles a group has, or 0 if threads take whole tiles."""
        return threads + threads // 2 if self.in_groups and threads > 1 else 0


class TilingSearch(NamedTuple):
    """The tilings that a device offers the tuner, for one set of kernels."""

    key: str
    """The key of the result in the disk cache. It covers everything that the best tiling depends on."""
    guess: Tiling
    neighbours: Callable[[Tiling], Sequence[Tiling]]
    is_worthwhile: bool
    """Whether a round is long enough to be timed, and repays the planning of another tiling."""
    patience: int = 1
    """By how many pairs of rounds a challenger may fall behind. It must get twice as far ahead."""


class Tile(NamedTuple):
    box: Box
    """The tile's points, in skewed coordinates."""
    follows: bool
    """Whether it must stay behind the tile before it."""
    entries: range
    """The numbers of the boxes that the tile works on."""


def skews(calls: Sequence[Footprint], unit: int) -> list[Vector]:
    """The least lag of each call that keeps its reads after earlier writes, and its writes after all else.

    Along the rows, it is a multiple of `unit`.
    """
    written: dict[Array, Vector] = {}
    released: dict[Array, Vector] = {}
    found: list[Vector] = []
    for call in calls:
        inputs = [plus(written[array], reach) for array, reach in call.reaches.items() if array in written]
        x, y, z = widest(inputs + [released.get(array, ZERO) for array in call.writes])
        skew = x, y, z + -z % unit
        for array, reach in call.reaches.items():
            released[array] = widest([released.get(array, ZERO), plus(skew, reach)])
        for array in call.writes:
            written[array], released[array] = skew, widest([released.get(array, ZERO), skew])
        found.append(skew)
    return found


def tile_axis(shape: Vector) -> int:
    return 1 if shape[1] >= 8 or shape[1] > shape[2] else 2


def _cuts(lo: int, hi: int, count: int, unit: int) -> list[tuple[int, int]]:
    inner = {(lo + (hi - lo) * k // count) // unit * unit for k in range(1, count)}
    return list(pairwise([lo, *sorted(cut for cut in inner if cut > lo), hi]))


def tiles(
    boxes: Sequence[Box], lags: Sequence[Vector], axis: int, width: int, threads: int, weight: int = 1
) -> list[Tile]:
    """Tiles, at most `width` across `axis`, that cover boxes with the given skews. They start in this order.

    A point is `weight` times the work of a small stencil's.
    """
    whole = hull(box.moved(lag) for box, lag in zip(boxes, lags, strict=True))
    skewed = [len({lag[a] for lag in lags}) > 1 for a in range(3)]
    done = list(accumulate(box.size for box in boxes))
    shares = max(1, weight * done[-1] // _SMALLEST_SHARE)
    threads = min(threads, shares)

    across = -(-whole.shape[axis] // width)
    is_narrow = axis == 2 and across == 1 and whole.shape[2] < _SHORTEST_PART * threads
    if is_narrow and skewed[0] and len(boxes) >= _FEWEST_PIPELINED * threads:
        ends = {bisect_left(done, done[-1] * (k + 1) // threads) + 1 for k in range(threads)}
        return [Tile(whole, first > 0, range(first, end)) for first, end in pairwise([0, *sorted(ends)])]
    if skewed[0] or whole.shape[0] == 1:
        # These are all the tiles that there can be, so give each thread as many.
        across, along = -(-across // threads) * threads, 1
    else:
        each = min(_TILES_PER_THREAD, max(1, shares // (_SHARES_PER_SPARE_TILE * threads)))
        along = 1 if threads == 1 else -(-each * threads // across)
        if each < _TILES_PER_THREAD:  # So few tiles must be shared out evenly.
            along = -(-along // threads) * threads
    rows = _cuts(whole.lo[axis], whole.hi[axis], across, ALIGNMENT if axis == 2 else 1)
    return [
        Tile(whole.between(0, *planes).between(axis, *row), skewed[axis] and k > 0, range(len(boxes)))
        for planes in _cuts(whole.lo[0], whole.hi[0], along, 4)
        for k, row in enumerate(rows)
    ]


def patches(cut: Sequence[Tile], columns: int) -> tuple[int, int]:
    """How many patches of about so many columns cover a wave of any of these tiles, and their common width."""
    widest_tile = max(tile.box.hi[2] - tile.box.lo[2] // ALIGNMENT * ALIGNMENT for tile in cut)
    count = max(1, round(widest_tile / columns)) if columns else 1
    return count, -(-widest_tile // (count * ALIGNMENT)) * ALIGNMENT


def turns(cut: Sequence[Tile], depth: int, group: int) -> list[tuple[int, int, int]]:
    """What threads take, in order: a tile's number, a first wave and the wave after the last.

    In a group, each tile is a wave behind the one before it, so turns seldom wait for each other.
    """
    waves = [-(-tile.box.shape[0] // depth) for tile in cut]
    if not group:
        return [(k, 0, count) for k, count in enumerate(waves)]
    single = [(k, wave, wave + 1) for k, count in enumerate(waves) for wave in range(count)]
    return sorted(single, key=lambda turn: (turn[0] // group, turn[0] + turn[1]))
