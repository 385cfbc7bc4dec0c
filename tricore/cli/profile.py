"""`tricore profile`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from tricore.cli.commands import AsJson, tool

#: The bundled apps, at sizes that show their character within a second or so.
BENCHMARKS = {
    "wave-acoustic": ("wave", "--vp", "2000", "--shape", "96,96,96", "--spacing", "10", "--steps", "40"),
    "wave-tti": (
        *("wave", "--physics", "tti", "--vp", "2000", "--epsilon", "0.2", "--delta", "0.1", "--theta", "30"),
        *("--shape", "64,64,64", "--spacing", "10", "--steps", "12"),
    ),
    "laplace-multigrid": ("laplace", "--size", "1025"),
    "laplace-jacobi": ("laplace", "--size", "1025", "--method", "jacobi", "--iterations", "500"),
    "matmul": ("matmul", "--size", "1536"),
    "cg": ("cg", "--poisson", "64", "--iterations", "100"),
    "mhd": ("mhd", "--size", "256", "--steps", "400"),
}


def profile_of(words: Sequence[str]) -> dict[str, Any]:
    from tricore_instrumentation import make_profile

    return make_profile(words)


@tool
def profile(
    words: Annotated[
        list[str] | None,
        Argument(metavar="-- COMMAND…", help="An app, a script or any program, with its options.", show_default=False),
    ] = None,
    output: Annotated[Path | None, Option(metavar="FILE.json", help="Write the profile.")] = None,
    region: Annotated[
        str | None, Option(metavar="NAME", help="Profile only this region of a script. An app's is its solve.")
    ] = None,
    source: Annotated[
        list[Path] | None, Option(metavar="PATH", help="A file or folder of its source. Repeat it for more.")
    ] = None,
    trace: Annotated[
        Path | None, Option(metavar="FILE.otf2", help="An executable's trace, for its communication.")
    ] = None,
    method: Annotated[
        str, Option(metavar="auto|sample|count", help="For an executable's mix. count is exact and slow, by Valgrind.")
    ] = "auto",
    as_json: AsJson = False,
) -> None:
    """Give a program's signature: instruction mix, memory, communication, source and system. It runs twice."""
    from tricore.io import check_writable, replacing
    from tricore_instrumentation import make_profile
    from tricore_instrumentation.profile.tables import as_text

    if output:
        check_writable(output)
    found = make_profile(words or [], method=method, region=region, sources=source or [], trace=trace, quiet=False)
    if output:
        with replacing(output) as draft:
            draft.write_text(json.dumps(found, indent=1) + "\n")
    print(json.dumps(found) if as_json else as_text(found))
