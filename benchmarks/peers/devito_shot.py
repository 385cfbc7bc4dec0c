"""Devito's side of the whole shot, from a raw 2-D model to an HDF5 file of traces.

It has tricore's grid, layer width, order and time step. Its layer is a sponge, which is less work than a matched one.
"""

import argparse

import devito_tuning
import h5py
import numpy as np
from devito import Buffer, Eq, Function, Grid, SparseTimeFunction, TimeFunction

LAYER = 20


def sponge(shape: tuple[int, ...], strongest: float) -> np.ndarray:
    depths = [(abs(np.arange(n) - (n - 1) / 2) - ((n - 1) / 2 - LAYER)).clip(0) / LAYER for n in shape]
    return strongest * np.add.outer(*(depth**2 for depth in depths))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("vp", "receivers", "output", "vectors"):
        parser.add_argument(f"--{name}", required=True)
    for name in ("spacing", "dt", "frequency", "delay"):
        parser.add_argument(f"--{name}", type=float, required=True)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--shape", type=int, nargs=2, required=True)
    parser.add_argument("--source", type=float, nargs=2, required=True)
    options = parser.parse_args()
    spacing, dt, steps = options.spacing, options.dt, options.steps

    vp = np.pad(np.fromfile(options.vp, np.float32).reshape(options.shape), LAYER, "edge")
    extent = tuple((n - 1) * spacing for n in vp.shape)
    grid = Grid(shape=vp.shape, extent=extent, origin=(-LAYER * spacing,) * 2, dtype=np.float32)
    p = TimeFunction(name="p", grid=grid, time_order=2, space_order=8, save=Buffer(2))
    v2dt2, kept = (Function(name=name, grid=grid, space_order=8) for name in ("v2dt2", "kept"))
    v2dt2.data[:] = (vp * dt) ** 2
    kept.data[:] = 1 / (1 + sponge(vp.shape, 0.25 * vp.max() / spacing) * dt)

    source = SparseTimeFunction(name="source", grid=grid, npoint=1, nt=steps + 1)
    source.coordinates.data[:] = options.source
    a = np.pi * options.frequency * (np.arange(steps + 1) * dt - options.delay)
    source.data[:, 0] = (1 - 2 * a**2) * np.exp(-(a**2)) / spacing**2
    places = np.loadtxt(options.receivers, delimiter=",")
    receivers = SparseTimeFunction(name="receivers", grid=grid, npoint=len(places), nt=steps + 1)
    receivers.coordinates.data[:] = places

    equations = [Eq(p.forward, p.backward + kept * (2 * (p - p.backward) + v2dt2 * p.laplace))]
    equations += source.inject(p.forward, expr=source * v2dt2) + receivers.interpolate(p)
    devito_tuning.rate(devito_tuning.operator(equations, grid, options.vectors), grid, "rows", steps + 1)
    with h5py.File(options.output, "w") as file:
        file["traces"] = np.array(receivers.data).T[np.newaxis]


if __name__ == "__main__":
    main()
