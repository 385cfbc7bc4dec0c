"""Messages for the person at the terminal. Rank 0 alone shows them, on standard error."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from time import monotonic
from typing import TYPE_CHECKING, Any, TextIO

from tricore.cluster import world
from tricore_instrumentation.record import notices

if TYPE_CHECKING:
    from rich.progress import Progress

#: A launcher gives its ranks pipes. This tells them that there is a terminal at the far end.
TERMINAL = "TRICORE_TERMINAL"
_REDRAW, _LOG = 0.1, 10.0


def is_first_rank() -> bool:
    return world.rank() == 0


def inform(message: str) -> None:
    """Show a message once, however many ranks call this."""
    if is_first_rank():
        print(f"tricore: {message}", file=sys.stderr, flush=True)


def warn(message: str) -> None:
    """Warn of something that may be a mistake. It is shown once, and is kept for --json and the record."""
    notices.warn(message, is_shown=is_first_rank())


def warnings_given() -> list[str]:
    """This process's warnings so far, each of them once."""
    return notices.given()


def print_json(document: Mapping[str, Any], file: TextIO | None = None) -> None:
    """Print a command's --json object. The warnings that were given join any that it holds under `warnings`."""
    warnings = list(dict.fromkeys([*document.get("warnings", ()), *warnings_given()]))
    print(json.dumps({**document, "warnings": warnings}), file=file, flush=True)


def progress(count: int, label: str) -> Iterator[int]:
    """`range(count)`, with a progress bar on a terminal, and a line every ten seconds in a log."""
    if not is_first_rank():
        return iter(range(count))
    if not sys.stderr.isatty() and TERMINAL not in os.environ:
        return _log(count, label)
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    # With no thread of its own, the bar takes no core from the computation.
    console = Console(stderr=True, force_terminal=True)
    return _bar(
        Progress(console=console, auto_refresh=False, transient=True, redirect_stdout=False), count, escape(label)
    )


def _bar(bar: "Progress", count: int, label: str) -> Iterator[int]:
    with bar:
        task, due = bar.add_task(label, total=count), 0.0
        for step in range(count):
            if monotonic() >= due:
                bar.update(task, completed=step, refresh=True)
                due = monotonic() + _REDRAW
            yield step


def _log(count: int, label: str) -> Iterator[int]:
    due = monotonic() + _LOG
    for step in range(count):
        if monotonic() >= due:
            print(f"{label}: {step:,} of {count:,} ({step / count:.0%})", file=sys.stderr, flush=True)
            due = monotonic() + _LOG
        yield step
