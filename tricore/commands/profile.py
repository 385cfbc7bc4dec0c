"""`tricore profile`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tricore.cli.console import print_result
from tricore.cli.decorators import AsJson, tool
from tricore.commands.experiments import Unprotected
from tricore_instrumentation.drafts import check_writable, replacing


@tool
def profile(
    words: Annotated[
        list[str] | None, Argument(metavar="-- COMMAND…", help="An app, a script or any program, with its options.")
    ] = None,
    output: Annotated[Path | None, Option(metavar="FILE.json", help="Write the profile.")] = None,
    region: Annotated[
        str | None, Option(metavar="NAME", help="Profile only this region of a script. An app's is its solve.")
    ] = None,
    source: Annotated[
        list[Path] | None, Option(metavar="PATH", help="A file or folder of its source. Repeatable.")
    ] = None,
    trace: Annotated[
        Path | None, Option(metavar="FILE.otf2", help="An executable's trace, for its communication.")
    ] = None,
    method: Annotated[
        str, Option(metavar="auto|sample|count", help="For an executable's mix. count is exact and slow, by Valgrind.")
    ] = "auto",
    unprotected: Unprotected = False,
    as_json: AsJson = False,
) -> None:
    """Profile a program's instruction mix, memory, communication, source and system. It runs twice."""
    from tricore_instrumentation import make_profile
    from tricore_instrumentation.profile.terminal import as_text

    if output:
        check_writable(output)
    words, source = words or [], source or []
    found = make_profile(
        words, method=method, region=region, sources=source, trace=trace, quiet=False, unprotected=unprotected
    )
    if output:
        with replacing(output) as draft:
            draft.write_text(json.dumps(found, indent=1) + "\n")
    print_result(found if as_json else as_text(found))
