"""PyAMG's side of the Poisson benchmark: `python pyamg_poisson.py RHS.npy` prints one JSON object.

Classical coarsening under CG. `seconds` leaves out the matrix's assembly.
"""

import json
import sys
from time import perf_counter

import numpy as np
import pyamg


def main() -> None:
    rhs = np.load(sys.argv[1])
    b = rhs[1:-1, 1:-1].ravel() / (len(rhs) - 1) ** 2
    matrix = pyamg.gallery.poisson((len(rhs) - 2,) * 2, format="csr")
    start = perf_counter()
    u = pyamg.ruge_stuben_solver(matrix).solve(b, tol=1e-8, accel="cg")
    seconds = perf_counter() - start
    residual = np.linalg.norm(b - matrix @ u) / np.linalg.norm(b)
    print(json.dumps({"seconds": seconds, "residual": residual, "largest": u.max()}))


if __name__ == "__main__":
    main()
