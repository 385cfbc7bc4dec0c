"""Devito's side of the TTI benchmark. It runs in Devito's own environment.

The equations, unknowns and six coefficient arrays are those of `tricore wave --physics tti --absorb 0`. Building
the operator takes long, so the process stays: for each line "BLOCK STEPS" that it reads, it runs a shot from rest
and prints GPts/s.
"""

import argparse
import sys
from itertools import combinations

import numpy as np
import tti_model
from devito import Buffer, Eq, Function, Grid, Operator, SparseTimeFunction, TimeFunction, configuration
from tti_model import DT, SPACING

MOST_STEPS = 200
OPTIONS = {
    "default": {},
    "uncollected": {"deriv-collect": False},
    "rotating": {"deriv-collect": False, "cire-rotate": True},
}


def fields(size: int) -> dict[str, Function]:
    grid = Grid(shape=(size,) * 3, extent=((size - 1) * SPACING,) * 3, dtype=np.float32)
    found = {name: TimeFunction(name=name, grid=grid, time_order=2, space_order=8, save=Buffer(2)) for name in "pr"}
    vp, epsilon, delta, theta, phi = tti_model.parameters(size).values()
    theta, phi = np.radians(theta), np.radians(phi)
    arrays = {"v2dt2": (vp * DT) ** 2, "across": 1 + 2 * epsilon, "anellipticity": 2 * (epsilon - delta)}
    arrays |= {"nx": np.sin(theta) * np.cos(phi), "ny": np.sin(theta) * np.sin(phi), "nz": np.cos(theta)}
    for name, values in arrays.items():
        found[name] = Function(name=name, grid=grid, space_order=8)
        found[name].data[:] = values
    found["source"] = SparseTimeFunction(name="source", grid=grid, npoint=1, nt=MOST_STEPS)
    found["source"].coordinates.data[:] = tti_model.source(size)
    found["source"].data[:, 0] = tti_model.wavelet(MOST_STEPS) / SPACING**3
    return found


def operator(given: dict[str, Function], options: str, inner: str) -> Operator:
    p, r, v2dt2, across, anellipticity, *n, source = given.values()

    def h1_and_laplacian(f: TimeFunction) -> tuple[object, object]:
        seconds = [getattr(f, f"d{axis}2") for axis in "xyz"]
        h1 = sum(n[a] * n[a] * seconds[a] for a in range(3))
        for a, b in combinations(range(3), 2):
            first, second = (a, b) if inner == "slower" else (b, a)
            h1 += 2 * n[a] * n[b] * getattr(getattr(f, f"d{'xyz'[first]}"), f"d{'xyz'[second]}")
        return h1, sum(seconds)

    (h1_p, laplacian_p), (h1_r, laplacian_r) = h1_and_laplacian(p), h1_and_laplacian(r)
    shear = abs(anellipticity) * (0.5 / 0.75)
    change_p = across * laplacian_p + (1 - across) * h1_p + (shear - 1) * h1_r
    change_r = anellipticity * (laplacian_p - h1_p) + shear * laplacian_r
    equations = [Eq(f.forward, 2 * f - f.backward + v2dt2 * change) for f, change in ((p, change_p), (r, change_r))]
    equations += source.inject(p.forward, expr=source * v2dt2)
    return Operator(equations, subs=p.grid.spacing_map, opt=("advanced", {"openmp": True, **OPTIONS[options]}))


def shoot(built: Operator, given: dict[str, Function], block: str, steps: int) -> float:
    """GPts/s, by Devito's own timers around the generated loops."""
    given["p"].data[:] = given["r"].data[:] = 0
    x, y = map(int, block.split("x"))
    summary = built.apply(time_m=0, time_M=steps - 1, x0_blk0_size=x, y0_blk0_size=y, **given)
    return float(np.prod(given["p"].grid.shape) * steps / sum(section.time for section in summary.values()) / 1e9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, required=True)
    parser.add_argument("--options", choices=OPTIONS, default="rotating")
    parser.add_argument("--inner", choices=["slower", "faster"], default="slower", help="of a cross derivative")
    parser.add_argument("--output", help="a .npy file for the pressure after the last shot")
    options = parser.parse_args()
    configuration["language"], configuration["log-level"] = "openmp", "ERROR"
    given = fields(options.size)
    built = operator(given, options.options, options.inner)
    for line in sys.stdin:
        block, steps = line.split()
        print(shoot(built, given, block, int(steps)), flush=True)
    if options.output:
        np.save(options.output, given["p"].data[int(steps) % 2])


if __name__ == "__main__":
    main()
