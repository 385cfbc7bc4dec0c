"""tricore's side of the Darcy benchmark. It prints one JSON object.

    python tricore_darcy.py SIZE NDIM BLOCK

`seconds` runs from the first mention of `tc.Solver`, and so has all its imports, tracing, loading of code and memory.
"""

import json
import sys
from time import perf_counter

from darcy_model import TOLERANCE, permeability
from peak_memory import peak_megabytes

import tricore as tc

size, ndim, block = map(int, sys.argv[1:])
sides = [tuple(step * (a == axis) for a in range(ndim)) for axis in range(ndim) for step in (1, -1)]


@tc.kernel
def darcy(out, u, k):
    out[...] = sum(2 * k * k[side] / (k + k[side]) * (u - u[side]) for side in sides) * size**2


grid = tc.Grid((size,) * ndim, spacing=1 / size, cells=True)
u = grid.field("u", outside={"x": tc.Dirichlet(0.0)} | dict.fromkeys("yz"[: ndim - 1], tc.Neumann(0.0)))
k = grid.field("k", outside="edge")
k.set(permeability(size, ndim, block))
tc.summary()  # All ranks are here.

start = perf_counter()
solver = tc.Solver(darcy, u, k)
found = solver.solve(u, 1.0, tol=TOLERANCE)
figures = {"seconds": perf_counter() - start, "megabytes": peak_megabytes() * grid.ranks, "largest": u.max()}

u.set(0)
start = perf_counter()
solver.refresh()
figures["refresh"] = perf_counter() - start
solver.solve(u, 1.0, tol=TOLERANCE)
figures["again"] = perf_counter() - start
if grid.rank == 0:
    print(json.dumps(figures | vars(found)))
