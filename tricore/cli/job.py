"""The options that every app and `run` share, and starting or joining the ranks that they ask for."""

import os
import sys
from contextlib import suppress
from typing import Annotated

from typer import Option

from tricore import settings
from tricore.cli.console import TERMINAL
from tricore.cluster import launcher
from tricore.errors import TricoreError

_PANEL = "Where and how to run"


def _option(*names: str, help: str, metavar: str | None = None) -> object:
    return Option(*names, help=help, metavar=metavar, rich_help_panel=_PANEL, show_default=False)


def start(
    ranks: Annotated[
        int | None,
        _option("--ranks", "-n", help="Start this many MPI ranks. Under mpiexec or srun, leave it out."),
    ] = None,
    threads: Annotated[
        int | None, _option("--threads", help="Threads per rank. By default, the ranks share out the cores.")
    ] = None,
    device: Annotated[
        str | None, _option("--device", metavar="auto|cpu|cuda", help="Where kernels run. auto takes a usable GPU.")
    ] = None,
    strategy: Annotated[
        str | None,
        _option(
            "--strategy",
            metavar="NAME",
            help="How messages and computation overlap: auto, plain (s1), edges-first (s2) or streams (s3).",
        ),
    ] = None,
    as_json: Annotated[bool, _option("--json", help="Print one JSON object, and nothing else.")] = False,
) -> None:
    """Put the settings where every grid will find them. If ranks must be started, this does not return."""
    # A bad setting is refused here, before any rank starts.
    settings.threads(threads)
    settings.device(device)
    settings.strategy(strategy)
    for name, value in (("THREADS", threads), ("DEVICE", device), ("STRATEGY", strategy)):
        if value is not None:
            os.environ[f"TRICORE_{name}"] = str(value)

    if ranks is not None and ranks < 1:
        raise TricoreError(f"--ranks is {ranks}, but must be at least 1.")
    if launcher.rank() is not None:
        if ranks is not None and launcher.size() not in (None, ranks):
            raise TricoreError(
                f"--ranks is {ranks}, but the launcher started {launcher.size()}. Leave out one of them."
            )
    elif ranks is not None and ranks > 1:
        if sys.stderr.isatty():
            os.environ[TERMINAL] = "1"
            with suppress(OSError):
                os.environ.setdefault("COLUMNS", str(os.get_terminal_size(2).columns or 80))
        # The arguments travel as one word, since mpiexec would take a ":" among them as its own.
        # -P keeps the working folder, and any tricore.py or numpy.py in it, off the module path.
        launcher.launch(ranks, ["-P", "-c", f"from tricore.cli.main import main; main({sys.argv[1:]!a})"])
