"""The peers' side of the Jacobi benchmark. It runs in a peer's own environment, and prints one JSON object.

Each does float64 sweeps of new = (north + south + east + west) / 4 on the interior, between two arrays, as
`tricore laplace --method jacobi` does. For each size and setting it gives GPts/s, and a sum that checks the result.
"""

import argparse
import json
from time import perf_counter

import numpy as np


def start(u) -> None:
    u[:] = 0
    u[:, -1] = np.sin(np.linspace(0, np.pi, len(u)))


def alternating(step, u, new):
    start(u), start(new)

    def run(sweeps):
        for _ in range(sweeps // 2):
            step(new, u), step(u, new)
        return u

    return run


def with_numba(size, setting):
    import numba

    @numba.njit(parallel=True, fastmath=True, cache=True)
    def sweep(new, u):
        for i in numba.prange(1, len(u) - 1):
            above, here, below, out = u[i - 1], u[i], u[i + 1], new[i]
            for j in range(len(here) - 2):  # From zero, so that Numba need not allow for negative indices.
                out[j + 1] = 0.25 * (above[j + 1] + below[j + 1] + here[j] + here[j + 2])

    return alternating(sweep, np.empty((size, size)), np.empty((size, size)))


def with_pystencils(size, setting):
    """The setting is "streaming", for non-temporal stores, or "cached"."""
    import pystencils as ps
    from pystencils.alignedarray import aligned_zeros
    from pystencils.backends.simd_instruction_sets import get_supported_instruction_sets

    arrays = [aligned_zeros((size, size), byte_alignment=64, byte_offset=8) for _ in range(2)]
    u, new = ps.fields("u, new: [2D]", u=arrays[0], new=arrays[1])
    vectors = {
        "instruction_set": get_supported_instruction_sets()[-1],
        "assume_aligned": True,
        "assume_inner_stride_one": True,
        "assume_sufficient_line_padding": False,  # Or it writes over the boundary.
        "nontemporal": setting == "streaming",
    }
    rule = ps.Assignment(new[0, 0], 0.25 * (u[1, 0] + u[-1, 0] + u[0, 1] + u[0, -1]))
    sweep = ps.create_kernel(
        [rule], config=ps.CreateKernelConfig(cpu_openmp=True, cpu_vectorize_info=vectors)
    ).compile()
    return alternating(lambda new, u: sweep(new=new, u=u), *arrays)


def with_devito(size, setting):
    """The setting is "rows", its default in 2-D, or a block shape such as 32x512."""
    from devito import Eq, Grid, Operator, TimeFunction, configuration

    configuration["language"], configuration["log-level"] = "openmp", "ERROR"
    grid = Grid(shape=(size, size), dtype=np.float64)
    u, (x, y), t = TimeFunction(name="u", grid=grid), grid.dimensions, grid.stepping_dim
    start(u.data[0]), start(u.data[1])
    rule = Eq(u.forward, 0.25 * (u[t, x + 1, y] + u[t, x - 1, y] + u[t, x, y + 1] + u[t, x, y - 1]))
    sizes = [] if setting == "rows" else [min(int(n), size - 2) for n in setting.split("x")]
    block = dict(zip(("x0_blk0_size", "y0_blk0_size"), sizes, strict=False))
    operator = Operator(rule, opt=("advanced", {"openmp": True, "blockinner": bool(block)}))

    def run(sweeps):
        operator.apply(time_M=sweeps - 1, x_m=1, x_M=size - 2, y_m=1, y_M=size - 2, **block)
        return u.data[0]

    return run


def main() -> None:
    peers = {"numba": with_numba, "pystencils": with_pystencils, "devito": with_devito}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("--size", type=int, required=True)
    parser.add_argument("--sweeps", type=int, required=True, help="an even number; two more come first, untimed")
    parser.add_argument("--settings", nargs="+", required=True)
    options = parser.parse_args()

    def measure(setting):
        run = peers[options.peer](options.size, setting)
        run(2)  # Compile, and touch the pages.
        before = perf_counter()
        u = run(options.sweeps)
        rate = (options.size - 2) ** 2 * options.sweeps / (perf_counter() - before) / 1e9
        return {"rate": rate, "sum": float(np.asarray(u).sum())}

    print(json.dumps({setting: measure(setting) for setting in options.settings}))


if __name__ == "__main__":
    main()
