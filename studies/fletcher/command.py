"""`tricore fletcher`, which the TTI study registers for its own runs."""

from typing import Annotated, Literal, get_args

from typer import Option

from tricore.cli import Report, Stopwatch, app

Code, Form = Literal["portable", "by-hand"], Literal["direct", "staged"]
CODES, FORMS = get_args(Code), get_args(Form)


@app
def fletcher(
    size: Annotated[int, Option(min=1, help="Points along each side of the cube.")] = 120,
    steps: Annotated[int, Option(min=1, help="The steps that are timed.")] = 10,
    code: Annotated[Code, Option(help="tricore's kernel, or plain Numba or CUDA.")] = "portable",
    cross_derivatives: Annotated[Form, Option(help="From 64 points, or from stored first derivatives.")] = "staged",
) -> Report:
    """Step Fletcher's TTI equations on a cube."""
    from studies.fletcher.by_hand import ByHand
    from studies.fletcher.portable import Portable

    waves = (Portable if code == "portable" else ByHand)(size, cross_derivatives)
    waves.advance(1)  # It compiles, and touches all the memory.
    with Stopwatch() as watch:
        waves.advance(steps)
    lines = [f"{size}³ points for {steps} steps: {code}, {cross_derivatives}"]
    return Report(waves.layout, watch.seconds, size**3 * steps / watch.seconds / 1e9, "GPts/s", {"steps": steps}, lines)
