"""The Matplotlib style and layout that all plots share. Importing this module needs the extra `plot`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from tricore_instrumentation.drafts import replacing

GREY, BLUE = "#a0a6ad", "#2b6cb0"
_STYLE = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "savefig.dpi": 130}
#: Journals want fonts embedded as text, and not as Type 3 drawings.
_FOR_PRINT = {"savefig.dpi": 200, "pdf.fonttype": 42}


def row_of_panels(count: int, title: str, height: float, **options: Any) -> tuple[Figure, Any]:
    figure = Figure((max(6, 3.6 * count), height), layout="constrained")
    figure.suptitle(title, fontsize="medium", wrap=True)
    return figure, figure.subplots(1, count, squeeze=False, **options)[0]


def save(path: Path, draw: Callable[[], Figure], for_print: bool = False) -> None:
    """Call `draw` with the shared style in force, and write its figure whole or not at all."""
    style: Any = _STYLE | _FOR_PRINT if for_print else _STYLE
    with matplotlib.rc_context(style), replacing(path) as draft:
        draw().savefig(draft)
