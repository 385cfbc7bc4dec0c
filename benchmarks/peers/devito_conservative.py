"""Devito's side of the benchmark of the conservative TTI. It runs in Devito's own environment.

The equations and unknowns are those of `tricore wave --physics tti --absorb 0`, with no source. Devito is also given
the stiffness against short waves, and finds the pressure only after its last step; tricore computes both at every
step. Only the stresses are stored, since storing the other inner differences too is no faster. For each line
"VECTORS BLOCK STEPS", it runs from the same first displacement and prints GPts/s.
"""

import argparse
import sys
from functools import cache, partial
from itertools import combinations

import devito_tuning
import numpy as np
import tti_model
from devito import Buffer, Derivative, Eq, Function, Grid, Operator, TimeFunction
from tti_model import DT, SPACING

#: The weights of the nine points from −4 to 4. Those of a staggered difference are for half a cell ahead.
CENTRED = np.array([1 / 280, -4 / 105, 1 / 5, -4 / 5, 0, 4 / 5, -1 / 5, 4 / 105, -1 / 280]) / SPACING
STAGGERED = np.array([0, 75, -1029, 8575, -128625, 128625, -8575, 1029, -75]) / 107520 / SPACING
BETWEEN = np.array([0, -5, 49, -245, 1225, 1225, -245, 49, -5]) / 2048
FIFTH = np.array([0, 1, -5, 10, -10, 5, -1.0])


def fields(size: int) -> dict[str, Function]:
    """The grid has a spacing of 1, since the weights include the true one."""
    grid = Grid(shape=(size,) * 3, extent=(size - 1.0,) * 3, dtype=np.float32)
    found = {f"u{a}": TimeFunction(name=f"u{a}", grid=grid, time_order=2, space_order=8, save=Buffer(2)) for a in "xyz"}
    vp, epsilon, delta, theta, phi = tti_model.parameters(size).values()
    theta, phi, mu = np.radians(theta), np.radians(phi), abs(epsilon - delta) / 0.75
    lame, c13 = 1 + 2 * epsilon - 2 * mu, np.sqrt((1 - mu) * (1 + 2 * delta - mu)) - mu
    arrays = {"p": 0, "c33": (vp * DT) ** 2, "mu": mu, "lame": lame, "alpha": c13 - lame}
    arrays["stiffness"] = -100 / 1024 / SPACING**2 / 2 * arrays["c33"] * np.minimum(mu, 0.03)
    arrays |= {"nx": np.sin(theta) * np.cos(phi), "ny": np.sin(theta) * np.sin(phi), "nz": np.cos(theta)}
    for name, values in arrays.items():
        found[name] = Function(name=name, grid=grid, space_order=8)
        found[name].data[:] = values
    return found


def operator(given: dict[str, Function], vectors: str) -> Operator:
    *u, p, c33, mu, lame, alpha, stiffness, nx, ny, nz = given.values()
    grid, n, pairs, equations = p.grid, (nx, ny, nz), list(combinations(range(3), 2)), []
    others = [[b for b in range(3) if b != a] for a in range(3)]

    def apply(weights: np.ndarray, value: object, axis: int) -> object:
        return Derivative(value, grid.dimensions[axis], fd_order=len(weights) - 1, weights=weights.tolist())

    def stored(value: object) -> Function:
        equations.append(Eq(Function(name=f"kept{len(equations)}", grid=grid, space_order=8), value))
        return equations[-1].lhs

    def against_short_waves(a: int, b: int) -> object:
        x = grid.dimensions[b]
        mean = stiffness + stiffness.subs(x, x + x.spacing)
        return apply(FIFTH[::-1], mean * apply(FIFTH, u[a], b), b)

    centred = [apply(BETWEEN[::-1], u[a], a) for a in range(3)]
    normal = [apply(-STAGGERED[::-1], u[a], a) for a in range(3)]
    sliding = {(a, b): apply(CENTRED, centred[a], b) + apply(CENTRED, centred[b], a) for a, b in pairs}
    volume = sum(normal)
    axial = sum(n[a] * n[a] * normal[a] for a in range(3)) + sum(n[a] * n[b] * sliding[a, b] for a, b in pairs)
    even, on_axis = lame * volume + alpha * axial, alpha * volume + (1 - lame - 2 * (mu + alpha)) * axial
    normal = [stored(c33 * (2 * mu * normal[a] + even + n[a] * n[a] * on_axis)) for a in range(3)]
    sliding = {(a, b): stored(c33 * (mu * sliding[a, b] + n[a] * n[b] * on_axis)) for a, b in pairs}
    equations.append(Eq(p, sum(normal) / 3))
    short = [sum(against_short_waves(a, b) for b in others[a]) for a in range(3)]
    across = [sum(apply(CENTRED, sliding[min(a, b), max(a, b)], b) for b in others[a]) for a in range(3)]
    for a in range(3):
        force = apply(BETWEEN, across[a], a) + apply(STAGGERED, normal[a], a) + short[a]
        equations.append(Eq(u[a].forward, 2 * u[a] - u[a].backward + force))
    return devito_tuning.operator(equations, grid, vectors, **{"deriv-collect": False, "min-storage": True})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, required=True)
    parser.add_argument("--output", help="a .npy file for the pressure after the last run")
    options = parser.parse_args()
    given, first = fields(options.size), tti_model.displacement(options.size)
    built = cache(partial(operator, given))
    for vectors, block, steps in map(str.split, sys.stdin):
        given["ux"].data[:] = given["uy"].data[:] = given["uz"].data[:] = first
        print(devito_tuning.rate(built(vectors), given["p"].grid, block, int(steps)), flush=True)
    if options.output:
        np.save(options.output, given["p"].data)


if __name__ == "__main__":
    main()
