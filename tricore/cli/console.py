"""Messages, warnings and progress bars, which rank 0 alone prints on standard error; and the output of --json."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from time import monotonic
from typing import TYPE_CHECKING, Any, TextIO

from tricore.cluster import world
from tricore_instrumentation.record import warning_log

if TYPE_CHECKING:
    from rich.progress import Progress

#: This variable tells ranks that their output ends on a terminal. They cannot see that through the launcher's pipes.
TERMINAL = "TRICORE_TERMINAL"
_REDRAW_SECONDS, _LOG_SECONDS = 0.1, 10.0


def is_first_rank() -> bool:
    return world.rank() == 0


def inform(message: str) -> None:
    """Print a message on standard error. Only rank 0 prints, so every rank may call it."""
    if is_first_rank():
        print(f"tricore: {message}", file=sys.stderr, flush=True)


def warn(message: str) -> None:
    """Warn of a likely mistake, from any rank. Each warning is printed once, and kept for --json and the record."""
    warning_log.warn(message, is_shown=is_first_rank())


def print_json(document: Mapping[str, Any], file: TextIO | None = None) -> None:
    """Print a command's --json object, with this process's warnings added to its key `warnings`."""
    warnings = list(dict.fromkeys([*document.get("warnings", ()), *warning_log.given()]))
    print(json.dumps({**document, "warnings": warnings}), file=file, flush=True)


def print_result(result: object) -> None:
    """Print what a command has found: a mapping as its --json object, and anything else as text for people."""
    if isinstance(result, Mapping):
        print_json(result)
    else:
        print(result, flush=True)


def progress(count: int, label: str) -> Iterator[int]:
    """`range(count)`, with a progress bar on a terminal, and a line every ten seconds in a log."""
    if not is_first_rank():
        return iter(range(count))
    if not sys.stderr.isatty() and TERMINAL not in os.environ:
        return _log(count, label)
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    # The bar is redrawn from the loop, because a refresh thread would compete with the computation for a core.
    console = Console(stderr=True, force_terminal=True)
    bar = Progress(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
    return _bar(bar, count, escape(label))


def _bar(bar: "Progress", count: int, label: str) -> Iterator[int]:
    with bar:
        task, due = bar.add_task(label, total=count), 0.0
        for done in range(count):
            if monotonic() >= due:
                bar.update(task, completed=done, refresh=True)
                due = monotonic() + _REDRAW_SECONDS
            yield done


def _log(count: int, label: str) -> Iterator[int]:
    due = monotonic() + _LOG_SECONDS
    for done in range(count):
        if monotonic() >= due:
            print(f"{label}: {done:,} of {count:,} ({done / count:.0%})", file=sys.stderr, flush=True)
            due = monotonic() + _LOG_SECONDS
        yield done
