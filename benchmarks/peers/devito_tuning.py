"""Build and run Devito's operators with the settings that the benchmarks try."""

import numpy as np
from devito import Operator, configuration

configuration["language"], configuration["log-level"] = "openmp", "ERROR"
#: For the C compiler, after Devito's own.
FLAGS = {"512": "-mprefer-vector-width=512", "256": "-mprefer-vector-width=256", "avx2": "-mno-avx512f"}


def operator(equations: list, grid, vectors: str, **options: object) -> Operator:
    """Its name keeps it apart from the others in Devito's cache, which does not look at flags."""
    built = Operator(equations, name=f"with_{vectors}", subs=grid.spacing_map, opt=("advanced", options))
    built._compiler.cflags = [*built._compiler.cflags, FLAGS[vectors]]
    return built


def rate(built: Operator, grid, block: str, steps: int, **arguments: object) -> float:
    """GPts/s, by Devito's own timers around the generated loops. `block` is "rows", or a shape such as 16x32."""
    if block != "rows":
        sizes = dict(zip("xy", map(int, block.split("x")), strict=True))
        arguments |= {own.name: sizes[own.name[0]] for own in built.parameters if own.name.endswith("_blk0_size")}
    summary = built.apply(time_m=0, time_M=steps - 1, **arguments)
    return float(np.prod(grid.shape) * steps / sum(section.time for section in summary.values()) / 1e9)
