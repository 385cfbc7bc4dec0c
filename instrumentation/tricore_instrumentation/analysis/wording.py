"""How the analysis, the advice and the report name regions and source lines."""

from pathlib import PurePath

from tricore_instrumentation.analysis.results import LineCost, ProfileEntry, RootCause, StuckRank
from tricore_instrumentation.analysis.source_lines import SourceLine
from tricore_instrumentation.reader.model import Site

OUTSIDE = "(outside any region)"
#: Names a root cause that lies in a Wait or Test. Its waiting is passed on to other causes, which leaves the transfer.
MOVING_DATA = "(moving data)"


def site_name(site: Site) -> str:
    return site.path[-1] if site.path else OUTSIDE


def short_source(file: str, line: int) -> str:
    """As in "solver.py:12", or empty if the file is not known."""
    return f"{PurePath(file).name}:{line}" if file else ""


def named(name: str, place: ProfileEntry | RootCause | Site | StuckRank) -> str:
    if name == OUTSIDE:
        return "the code outside any region"
    return f"'{name}' ({short_source(place.file, place.line)})" if place.file else f"'{name}'"


def line_named(line: LineCost | SourceLine) -> str:
    function = "the script's top level" if line.function == "<module>" else f"'{line.function}'"
    return f"{function} ({short_source(line.file, line.line)})"
