"""Write the final fields and their picture."""

from dataclasses import asdict
from pathlib import Path

import tricore as tc
from tricore.io import once, replacing, write_arrays
from tricore_apps.mhd.plasma import Plasma
from tricore_apps.mhd.problem import Problem

FORMAT_VERSION = 1
#: The most points along a side that are gathered for the picture.
_MOST_DRAWN = 1024


def write(output: Path | None, plot: Path | None, problem: Problem, plasma: Plasma) -> None:
    if output:
        attrs = {"format": "tricore mhd", "version": FORMAT_VERSION, "spacing": problem.dx, **asdict(problem)}
        write_arrays(output, plasma.fields, attrs)
    if plot:
        panels = {name: _coarsened(plasma.fields[name]).gather(root=0) for name in ("current", "vorticity")}

        def save() -> None:
            from tricore_apps.mhd.picture import draw

            with replacing(plot) as draft:
                draw(panels, problem).savefig(draft)

        once(save)


def _coarsened(field: tc.Field) -> tc.Field:
    while field.shape[0] > _MOST_DRAWN:
        fine, field = field, field.grid.coarsen().field(field.name)
        tc.restrict(field, fine)
    return field
