"""Run a small problem on the CPU and on a GPU, and fail if they differ. `cuda/first_use.py` starts this module."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tricore as tc
from tricore.cuda import first_use, tilings
from tricore.cuda.device import CudaDevice
from tricore.schedule.tiles import Tiling

#: No size is a multiple of a tile or a pack, and both axes of a plane need more than one tile.
_SHAPE, _STEPS = (7, 19, 70), 40
#: Sums are added in another order on a card, and they feed back into the field.
_TOLERANCES = {"float32": 1e-4, "float64": 1e-11}
#: The tuner's kinds of code: the points of a thread, and whether copies are asynchronous.
_KINDS = {"float32": [(1, False), (2, True), (4, False)], "float64": [(2, False)]}


@tc.kernel
def _smooth(new: Any, u: Any, rate: Any) -> Any:
    new[...] = u + rate * tc.laplacian(u, order=4) + 0.01 * tc.d(tc.d(u, 1, 2), 2, 2)
    return tc.sum(u * u)


def _results(device: str, dtype: str, tiling: Tiling | None = None) -> dict[str, NDArray[Any]]:
    """The problem has halos, walls, a stage, a reduction, sources that overlap, receivers, and a loop."""
    grid = tc.Grid(_SHAPE, periodic=(True, False, True), dtype=dtype, device=device)
    if tiling:
        assert isinstance(grid.runtime.device, CudaDevice)
        grid.runtime.device.guess = tiling
    u = grid.field("u", outside={"y0": tc.Dirichlet(1.0), "y1": tc.Neumann(0.1)})
    u.set(np.random.default_rng(0).random(_SHAPE))
    points = grid.points([(3.2, 9.5, 30.3), (3.7, 10.1, 33.9), (0.4, 5.0, 63.5)])

    def step(k: Any, u: Any, new: Any, energy: Any) -> Any:
        energy = _smooth(new, u, 0.05 / (1 + 1e-4 * energy))
        points.inject(new, 0.5)
        points.record(new)
        return new, u, energy

    u, _, energy = tc.loop(step, (u, u.copy(), 0.0), _STEPS)
    return {"field": u.gather(), "traces": points.traces(), "sum": np.array(energy)}


def differences(dtype: str) -> dict[str, float]:
    """The largest difference of each result, relative to its largest value, with each of the tuner's kinds of code."""
    expected, found = _results("cpu", dtype), {}
    for lanes, async_copies in _KINDS[dtype]:
        tiling = Tiling(1, *tilings.SHAPES[True][0], lanes=lanes, async_copies=async_copies)
        for name, values in _results("cuda", dtype, tiling).items():
            error = np.abs(values - expected[name]).max() / np.abs(expected[name]).max()
            found[f"the {name} in {dtype} with {lanes} point(s) a thread"] = float(error)
    return found


def main() -> None:
    try:
        tc.Grid(1, device="cuda")
    except tc.TricoreError as refusal:
        print(refusal, file=sys.stderr)
        sys.exit(first_use.UNUSABLE)
    for dtype, tolerance in _TOLERANCES.items():
        found = differences(dtype)
        print(*(f"{name} differs by {error:.1e}" for name, error in found.items()), sep="\n")
        for name, error in found.items():
            if not error <= tolerance:
                sys.exit(f"{name} differs by {error:.1e} of its size")


if __name__ == "__main__":
    main()
