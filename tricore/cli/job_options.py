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
from tricore_instrumentation.record.options import check_free

_PANEL, _MEASURING = "Where and how to run", "Measuring"


def _option(*names: str, help: str, metavar: str | None = None, panel: str = _PANEL) -> object:
    return Option(*names, help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


def start(
    ranks: Annotated[
        int | None,
        _option("--ranks", "-n", metavar="N", help="Start this many MPI ranks. Under mpiexec or srun, leave it out."),
    ] = None,
    threads: Annotated[
        int | None,
        _option("--threads", metavar="N", help="Threads per rank. By default, the ranks share out the cores."),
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
    record: Annotated[
        str | None, _option("--record", metavar="DIR", help="Keep a record in this new folder.", panel=_MEASURING)
    ] = None,
    record_mode: Annotated[
        str | None,
        _option("--record-mode", metavar="timeline|summary", help="summary keeps only totals.", panel=_MEASURING),
    ] = None,
    record_functions: Annotated[
        str | None,
        _option(
            "--record-functions",
            metavar="PATTERNS",
            help="Record Python functions too, as in '__main__.*,solver.*,!*.tiny'.",
            panel=_MEASURING,
        ),
    ] = None,
    record_allocations: Annotated[
        bool, _option("--record-allocations", help="Record each region's allocations. It is slow.", panel=_MEASURING)
    ] = False,
    record_stacks: Annotated[
        str | None,
        _option("--record-stacks", metavar="on|off", help="off takes no samples of the stack.", panel=_MEASURING),
    ] = None,
    model_watts: Annotated[
        str | None,
        _option(
            "--model-watts",
            metavar="CORE+IDLE",
            help="Model the energy from CPU time, in place of sensors: watts per busy core, and per idle node.",
            panel=_MEASURING,
        ),
    ] = None,
    as_json: Annotated[bool, _option("--json", help="Print one JSON object, and nothing else.")] = False,
) -> None:
    """Put the settings where every grid will find them. If ranks must be started, this does not return."""
    # A bad setting is refused here, before any rank starts.
    settings.threads(threads)
    settings.device(device)
    settings.strategy(strategy)
    settings.model_watts(model_watts)
    settings.knobs()
    given = {"THREADS": threads, "DEVICE": device, "STRATEGY": strategy, "MODEL_WATTS": model_watts, "RECORD": record}
    details = {"MODE": record_mode, "FUNCTIONS": record_functions, "ALLOCATIONS": 1 if record_allocations else None}
    details["STACKS"] = record_stacks
    given |= {f"RECORD_{name}": value for name, value in details.items()}
    os.environ.update({f"TRICORE_{name}": str(value) for name, value in given.items() if value is not None})
    if (recording := settings.recording()) is None and (record is not None or any(details.values())):
        raise TricoreError("A record needs a folder: add --record DIR.")
    if recording and launcher.rank() is None:
        check_free(recording.folder)

    if ranks is None and launcher.rank() is None and not settings.threads() and (entry := settings.run.entry(None)):
        ranks = settings.knobs(entry).get("ranks")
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
        launcher.launch(ranks, ["-P", "-c", f"from tricore.commands.main import main; main({sys.argv[1:]!a})"])
