"""The decorators that declare a command: `app` for one that runs on ranks, and `tool` for one that runs alone."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any, ParamSpec, Protocol, get_type_hints

from typer import Option
from typer.models import ParameterInfo

from tricore.cluster import launcher
from tricore.errors import TricoreError

P = ParamSpec("P")
#: What Typer calls with the parsed options. It returns the work, which runs outside Typer: Typer swallows some errors.
Command = Callable[..., Callable[[], None]]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else.")]


class HasLayout(Protocol):
    ranks: int
    threads: int
    device: str
    strategy: str


@dataclass(frozen=True)
class Report:
    """What an app returns, on every rank. The command prints rank 0's."""

    grid: HasLayout
    """The grid that the app ran on. Only its `ranks`, `threads`, `device` and `strategy` are read."""
    seconds: float
    """The time of the solve, without start-up, compiling and files: usually `Stopwatch.seconds`."""
    rate: float
    """The work done in a second, in `unit`."""
    unit: str
    """Any label. "GPts/s" and "MLUPS" also give the energy per point, and "GFLOP/s" the share of the peak."""
    result: Mapping[str, object]
    """The app's figures, which --json prints under the key `result`."""
    lines: Sequence[str]
    """What the command prints for people, above the rate."""


def app(function: Callable[P, Report]) -> Callable[P, Report]:
    """Declare an app: a function whose parameters are Typer options, which runs on every rank and returns a `Report`.

    As a command it gains -n, --threads, --device, --strategy, --record and --json, and prints its report. Called from
    Python, it runs on the ranks of the calling program and returns the report.

    Examples
    --------
    >>> from tricore_apps.mhd.command import mhd
    >>> mhd(size=64, steps=10).result["steps"]
    10
    """

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> Report:
        given, types = inspect.signature(function).bind(*args, **kwargs), get_type_hints(function)
        given.apply_defaults()
        given.arguments.update({name: _as_parsed(name, v, types.get(name)) for name, v in given.arguments.items()})
        return function(*given.args, **given.kwargs)

    return call


def _as_parsed(name: str, value: Any, annotation: object) -> Any:
    """An argument as Typer would pass it: the default inside `= Option(...)`, and a `Path` for a file's name."""
    if isinstance(value, ParameterInfo):
        value = value.default_factory() if value.default_factory else value.default
        if value is ...:
            raise TypeError(f"missing a required argument: {name!r}")
    return Path(value) if isinstance(value, str) and annotation in (Path, Path | None) else value


def tool(function: Callable[..., None]) -> Command:
    """Make a command of a function that runs in one process, and refuses to run under an MPI launcher."""

    def alone(options: dict[str, Any]) -> None:
        if (launcher.size() or 1) > 1:
            raise TricoreError(f"`tricore {function.__name__}` is one process. Run it without the launcher before it.")
        function(**options)

    return wraps(function)(lambda **options: partial(alone, options))
