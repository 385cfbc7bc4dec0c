"""lbmpy's D2Q9 with one relaxation time, float64, streaming in place by the AA pattern.

For each line "VECTORS LOOPS STEPS", it prints millions of lattice updates a second. LOOPS is "whole", or "split" for
several inner loops. Its periodic boundaries, which would take time, are left out.
"""

import argparse
import sys
from collections.abc import Callable
from functools import cache
from time import perf_counter

import pystencils as ps
from lbmpy import LBMConfig, LBMOptimisation, LBStencil, Method, Stencil, create_lb_function
from lbmpy.advanced_streaming import Timestep

SETS = {"512": "avx512", "256": "avx"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, required=True)
    size, stencil = parser.parse_args().size, LBStencil(Stencil.D2Q9)
    data = ps.create_data_handling((size, size), default_layout="fzyx")
    field = data.add_array("f", values_per_cell=len(stencil), alignment=64)
    data.fill("f", 0.0, ghost_layers=True)  # Populations are stored less their values at rest.

    @cache
    def kernel(vectors: str, loops: str, timestep: Timestep) -> Callable[..., None]:
        vectorising = {"instruction_set": SETS[vectors], "assume_aligned": True, "assume_inner_stride_one": True}
        return create_lb_function(
            lbm_config=LBMConfig(stencil, Method.SRT, relaxation_rate=1.8, streaming_pattern="aa", timestep=timestep),
            lbm_optimisation=LBMOptimisation(symbolic_field=field, cse_global=True, split=loops == "split"),
            config=ps.CreateKernelConfig(cpu_openmp=True, cpu_vectorize_info=vectorising),
        )

    for vectors, loops, steps in map(str.split, sys.stdin):
        pair = [kernel(vectors, loops, timestep) for timestep in (Timestep.EVEN, Timestep.ODD)]
        start = perf_counter()
        for step in range(int(steps)):
            data.run_kernel(pair[step % 2])
        print(size**2 * int(steps) / (perf_counter() - start) / 1e6, flush=True)


if __name__ == "__main__":
    main()
