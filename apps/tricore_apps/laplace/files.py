"""Write the solution and its picture."""

from pathlib import Path

import tricore as tc
from tricore.io import once, replacing, write_arrays
from tricore_apps.laplace.solver import Solution

FORMAT_VERSION = 1
#: By the number of axes, the most points along one that are gathered for the picture.
_MOST_DRAWN = {2: 1025, 3: 201}


def write(output: Path | None, plot: Path | None, solution: Solution) -> None:
    if output:
        attrs = {
            "format": "tricore laplace",
            "version": FORMAT_VERSION,
            "method": solution.method,
            "iterations": solution.iterations,
            "residual": solution.residual,
            "neumann": ",".join(solution.neumann),
        }
        write_arrays(output, {"u": solution.u}, attrs)
    if plot:
        values = _coarsened(solution.u).gather(root=0)

        def save() -> None:
            from tricore_apps.laplace.picture import draw

            with replacing(plot) as draft:
                draw(values, solution).savefig(draft)

        once(save)


def _coarsened(u: tc.Field) -> tc.Field:
    while long := [axis for axis, points in enumerate(u.shape) if points > _MOST_DRAWN[u.grid.ndim]]:
        fine, u = u, u.grid.coarsen(long).field("u")
        tc.restrict(u, fine)
    return u
