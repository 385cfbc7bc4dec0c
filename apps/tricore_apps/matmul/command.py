"""The options of `tricore matmul`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tricore.cli import Report, app


@app
def matmul(
    a: Annotated[
        str | None, Argument(metavar="A", help="A .npy or HDF5 file, as FILE.h5:DATASET if it has several.")
    ] = None,
    b: Annotated[str | None, Argument(metavar="B", help="The second factor.")] = None,
    size: Annotated[
        str | None,
        Option(metavar="N|M,K,N", help="Multiply built-in matrices, N × N or M × K by K × N. 2048 by default."),
    ] = None,
    dtype: Annotated[str, Option(metavar="TYPE", help="float32 or float64.")] = "float64",
    output: Annotated[Path | None, Option(metavar="FILE", help="Write the product as .npy or .h5.")] = None,
) -> Report:
    """Multiply two dense matrices, by SUMMA on a grid of ranks. With no files, two built-in ones."""
    # NumPy and LLVM load here, and not for --help.
    from tricore_apps.matmul.product import run

    return run(a, b, None if size is None else str(size), dtype, output)
