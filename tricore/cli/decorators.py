"""Make a function into a command with the shared options, and report its run."""

import inspect
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial, wraps
from typing import Annotated, Any, Protocol

from typer import Option

import tricore
from tricore import settings
from tricore.cli import job_options, run_cost, trial_run
from tricore.cli.console import is_first_rank, print_json, warn
from tricore.cluster import instruments, launcher
from tricore.errors import TricoreError
from tricore.recorder import start_recording
from tricore_instrumentation.record import notices

Command = Callable[..., Callable[[], None]]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else.")]


class Placed(Protocol):
    """A grid or a matrix, which knows where it runs."""

    ranks: int
    threads: int
    device: str
    strategy: str


@dataclass(frozen=True)
class Report:
    """What an app returns."""

    grid: Placed
    seconds: float
    """The solve, without start-up, compiling and files."""
    rate: float
    unit: str
    result: Mapping[str, object]
    """The app's own figures, for --json."""
    lines: Sequence[str]
    """The same, for people."""


def with_job_options(command: Callable[..., None], own: Callable[..., object]) -> Command:
    """Give `command` the help and parameters of `own`, and the shared ones. It gets `as_json` and its own.

    The result only parses, and returns the job. That then runs outside Typer, which would swallow some exceptions.
    """
    shared = inspect.signature(job_options.start).parameters

    def start_and_run(options: dict[str, Any]) -> None:
        if script := options.get("script"):
            settings.run = settings.Run(str(script.absolute()), options["args"] or [])
        else:
            settings.run = settings.Run("".join(sys.argv[1:2]), sys.argv[2:], is_app=True)
        job_options.start(**{name: options[name] for name in shared})
        trial_run.join()
        start_recording(["tricore", *sys.argv[1:]])
        command(options["as_json"], **{name: value for name, value in options.items() if name not in shared})

    def parsed(**options: Any) -> Callable[[], None]:
        return partial(start_and_run, options)

    parameters = [*inspect.signature(own, eval_str=True).parameters.values(), *shared.values()]
    parsed.__doc__, parsed.__annotations__ = own.__doc__, {p.name: p.annotation for p in parameters}
    parsed.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return parsed


def tool(function: Callable[..., None]) -> Command:
    """Make a command of a function that runs in one process. Like any command, it only parses, and returns the job."""

    def alone(options: dict[str, Any]) -> None:
        if (launcher.size() or 1) > 1:
            raise TricoreError(f"`tricore {function.__name__}` is one process. Run it without the launcher before it.")
        function(**options)

    return wraps(function)(lambda **options: partial(alone, options))


@contextmanager
def _naming_flags(options: Mapping[str, Any]) -> Iterator[None]:
    """Where an app hands an option on to the library, which refuses it by its argument's name, name the flag."""
    try:
        yield
    except TricoreError as error:
        for name, value in options.items():
            if str(error).startswith(f"{name} is {value!r}, but "):
                error.args = (f"--{name.replace('_', '-')}{str(error).removeprefix(name)}",)
        raise


def warnings_of_job() -> list[str]:
    """Collective over the whole job. The warnings that any rank has given."""
    return [message for messages in instruments.job().everyone(notices.given()) for message in messages]


def app(function: Callable[..., Report]) -> Command:
    """Make an app of a function whose parameters are Typer options, and which runs on every rank.

    The command gains -n, --threads, --device, --strategy, --record and --json, and ends with the run's summary.
    """

    def command(as_json: bool, **options: Any) -> None:
        warnings.showwarning = lambda message, *_: warn(str(message))
        instruments.start_meter()
        with _naming_flags(options):
            report = function(**options)
        instruments.end_recording()
        summary, grid = tricore.summary(), report.grid
        cost = run_cost.of_solve(report.seconds, report.rate, report.unit, summary)
        layout = {
            "ranks": grid.ranks,
            "threads": grid.threads,
            "device": grid.device,
            "strategy": grid.strategy,
        }
        for message in warnings_of_job():  # Some may have come on other ranks alone.
            warn(message)
        if not is_first_rank():
            return
        if as_json:
            figures = {"seconds": report.seconds, "rate": report.rate, "unit": report.unit, "layout": layout}
            figures["tuned"] = settings.run.tuning()
            print_json(figures | cost.keys() | {"result": report.result, "summary": asdict(summary)})
            return
        where = f"{grid.ranks} rank{'s' * (grid.ranks > 1)} × {grid.threads} thread{'s' * (grid.threads > 1)}"
        rate = f"{report.rate:.3g} {report.unit} for {report.seconds:.3g} s on {where} ({grid.device}, {grid.strategy})"
        rate += ", with tuned settings" if settings.run.used else ""
        print(*report.lines, rate, cost, "", summary, sep="\n")

    return with_job_options(command, function)
