"""Devito's side of the acoustic benchmark. It runs in Devito's own environment, and prints one JSON object.

The equation, order, precision, source and receivers are those of `tricore wave --absorb 0`.
"""

import argparse
import json

import numpy as np
from devito import Buffer, Eq, Function, Grid, Operator, SparseTimeFunction, TimeFunction, configuration

SPACING, VELOCITY, DT, FREQUENCY = 10.0, 2000.0, 0.002, 20.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, required=True)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--blocks", nargs="+", required=True, help="block shapes to time, such as 16x32")
    parser.add_argument("--buffers", type=int, default=2, help="time levels kept: 2 updates in place")
    options = parser.parse_args()
    configuration["language"], configuration["log-level"] = "openmp", "ERROR"

    size, steps = options.size, options.steps
    grid = Grid(shape=(size,) * 3, extent=((size - 1) * SPACING,) * 3, dtype=np.float32)
    p = TimeFunction(name="p", grid=grid, time_order=2, space_order=8, save=Buffer(options.buffers))
    v2dt2 = Function(name="v2dt2", grid=grid, space_order=8)
    v2dt2.data[:] = (VELOCITY * DT) ** 2

    middle = size // 2 * SPACING
    source = SparseTimeFunction(name="source", grid=grid, npoint=1, nt=steps + 1)
    source.coordinates.data[:] = middle
    a = np.pi * FREQUENCY * (np.arange(steps + 1) * DT - 1.5 / FREQUENCY)
    source.data[:, 0] = (1 - 2 * a**2) * np.exp(-(a**2)) / SPACING**3
    receivers = SparseTimeFunction(name="receivers", grid=grid, npoint=size, nt=steps + 1)
    receivers.coordinates.data[:] = [(k * SPACING, middle, 2 * SPACING) for k in range(size)]

    equations = [Eq(p.forward, 2 * p - p.backward + v2dt2 * p.laplace)]
    equations += source.inject(p.forward, expr=source * v2dt2) + receivers.interpolate(p)
    operator = Operator(equations, subs=grid.spacing_map, opt=("advanced", {"openmp": True}))

    def rate(block: str, count: int) -> float:
        x, y = map(int, block.split("x"))
        summary = operator.apply(time_m=0, time_M=count - 1, x0_blk0_size=x, y0_blk0_size=y)
        return size**3 * count / sum(section.time for section in summary.values()) / 1e9

    rate(options.blocks[0], 2)  # Compile, and touch the pages.
    print(json.dumps({block: rate(block, steps) for block in options.blocks}))


if __name__ == "__main__":
    main()
