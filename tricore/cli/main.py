"""The `tricore` command."""

import os
import sys
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Annotated

import typer
from typer.main import get_command

import tricore
from tricore.cli import store
from tricore.cli.advise import advise
from tricore.cli.doctor import doctor
from tricore.cli.experiments import measure, overlap
from tricore.cli.predict import predict, sustained
from tricore.cli.probe import probe
from tricore.cli.profile import profile
from tricore.cli.records import analyze, export
from tricore.cli.report import report
from tricore.cli.run import run
from tricore.cli.serve import serve
from tricore.cli.tune import tune
from tricore.cluster import failure
from tricore.errors import NumericalError, TricoreError
from tricore_instrumentation.experiments.runs import RunFailed

_TOOLS = {
    "Measure and explain": (analyze, advise, tune, report, export, overlap, measure, profile, predict),
    "This machine": (probe, sustained),
}


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"tricore {tricore.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Run stencil programs across MPI ranks and threads, and see where the time went."""


def _parse(arguments: list[str]) -> Callable[[], None] | int:
    """The job that the arguments ask for, or the exit status of something like --help."""
    commands = typer.Typer(add_completion=False)
    commands.callback()(_root)
    commands.command("run", context_settings={"allow_interspersed_args": False})(run)
    for panel, tools in _TOOLS.items():
        for function in tools:
            commands.command(rich_help_panel=panel)(function)
    commands.add_typer(store.commands, name="store", rich_help_panel="Keep and share")
    commands.command(rich_help_panel="Keep and share")(serve)
    commands.command("doctor", rich_help_panel="This machine")(doctor)
    record = os.environ.pop("TRICORE_RECORD", None)  # Loading an app must not begin it.
    for entry in entry_points(group="tricore.apps"):
        commands.command(entry.name)(entry.load())
    os.environ.update({"TRICORE_RECORD": record} if record else {})
    try:
        job: Callable[[], None] | int = get_command(commands)(arguments, "tricore", standalone_mode=False)
    except typer.TyperException as error:
        raise TricoreError(f"{error.format_message()} (--help lists the options.)") from None
    return job


def main(arguments: list[str] | None = None) -> None:
    sys.argv[1:] = sys.argv[1:] if arguments is None else arguments
    try:
        job = _parse(sys.argv[1:] or ["--help"])
        if not callable(job):
            sys.exit(job)
        job()
        sys.stdout.flush()
    except BrokenPipeError:  # As after `| head`. Python would complain again as it ends.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(failure.FAILED)
    except RunFailed as error:
        failure.fail((TricoreError if error.status == failure.BAD_INPUT else NumericalError)(str(error)))
    except MemoryError as error:
        failure.fail(TricoreError(f"There is too little memory for this input. {error}"))
    except (Exception, KeyboardInterrupt) as error:
        failure.fail(error)
