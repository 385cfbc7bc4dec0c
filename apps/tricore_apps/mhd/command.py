"""The options of `tricore mhd`, and the outline of a run."""

from pathlib import Path
from typing import Annotated

from typer import Option

from tricore import TricoreError
from tricore.cli import CheckpointEvery, CheckpointFile, Report, Resume, app, checkpointing

_PROBLEM, _LATTICE, _OUTPUT = "Problem", "Lattice", "Output"


def _option(panel: str, metavar: str, help: str) -> object:
    return Option(help=help, metavar=metavar, rich_help_panel=panel)


@app
def mhd(
    case: Annotated[str, _option(_PROBLEM, "NAME", "orszag-tang or alfven.")] = "orszag-tang",
    time: Annotated[
        float | None, _option(_PROBLEM, "T", "When to stop. By default 0.5, or one period of the Alfvén wave.")
    ] = None,
    steps: Annotated[int | None, _option(_PROBLEM, "N", "Time steps, in place of --time.")] = None,
    viscosity: Annotated[float, _option(_PROBLEM, "NU", "The fluid's kinematic viscosity.")] = 0.02,
    resistivity: Annotated[float, _option(_PROBLEM, "ETA", "The magnetic diffusivity.")] = 0.02,
    size: Annotated[
        int | None, _option(_LATTICE, "N", "Points along each side. By default 256, or 64 for the Alfvén wave.")
    ] = None,
    lattice_speed: Annotated[
        float, _option(_LATTICE, "X", "The flow's amplitude in cells a step. Lower is more accurate, and slower.")
    ] = 0.05,
    max_divergence: Annotated[
        float, _option(_LATTICE, "X", "Fail if div B exceeds this share of the peak current, which is then unresolved.")
    ] = 0.05,
    storage_order: Annotated[
        str | None, _option(_LATTICE, "NAME", "planar, the default, or interleaved. Only the speed depends on it.")
    ] = None,
    dtype: Annotated[str, _option(_LATTICE, "TYPE", "float32 or float64.")] = "float64",
    output: Annotated[Path | None, _option(_OUTPUT, "FILE.h5", "Write the final fields as HDF5.")] = None,
    plot: Annotated[Path | None, _option(_OUTPUT, "FILE.png", "Draw the current and the vorticity.")] = None,
    checkpoint: CheckpointFile = None,
    checkpoint_every: CheckpointEvery = None,
    resume: Resume = False,
) -> Report:
    """Magnetohydrodynamics by lattice Boltzmann, in a periodic box of side 2π. By default, the Orszag–Tang vortex."""
    if not max_divergence > 0:
        raise TricoreError(f"--max-divergence is {max_divergence:g}, but must be positive.")
    # NumPy and LLVM load here, and not for --help.
    from tricore.io import check_output, check_plot
    from tricore_apps.mhd import files, run
    from tricore_apps.mhd.plasma import Plasma
    from tricore_apps.mhd.problem import check_precision, pose

    if output:
        check_output(output, "--output", (".h5", ".hdf5"))
    if plot:
        check_plot(plot)
    problem = pose(case, size, steps, time, viscosity, resistivity, lattice_speed)
    with checkpointing(checkpoint, checkpoint_every, resume, [output, plot]) as saver:
        plasma = Plasma(problem, dtype, storage_order)
        check_precision(problem, lattice_speed, plasma.grid.dtype)
        outcome = run.advance(problem, plasma, saver, max_divergence)
        files.write(output, plot, problem, plasma)
    return run.describe(problem, plasma, outcome, [path for path in (output, plot) if path])
