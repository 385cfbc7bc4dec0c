"""What the user asked for: the flags, laid over the job file. Each key of the file is the name of a flag."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from tricore import TricoreError
from tricore.cli import warn
from tricore_apps.wave.job import parsers
from tricore_apps.wave.job.positions import Layout, layout
from tricore_apps.wave.job.toml_file import read_job_file
from tricore_apps.wave.physics.medium import PARAMETERS

PARAMETER_NAMES = tuple(dict.fromkeys(name for names in PARAMETERS.values() for name in names))
#: Two ways to say one thing. A flag for either overrides both in the job file.
_RIVALS = [("time", "steps"), ("source", "sources"), ("receivers", "streamer"), ("frequency", "wavelet")]


def _line_bytes(value: Any) -> tuple[int, ...]:
    wanted = parsers.Unfit("two byte numbers in the trace header, of the inline and the crossline, such as 9,21")
    try:
        numbers = tuple(map(parsers.count, value if isinstance(value, list) else str(value).split(",")))
    except parsers.Unfit:
        raise wanted from None
    if len(numbers) != 2:
        raise wanted
    return numbers


@dataclass(frozen=True)
class Job:
    """Each setting, with the function that reads it. None leaves a choice to the app."""

    physics: Annotated[str | None, parsers.word] = None
    vp: Annotated[float | Path | None, parsers.number_or_path] = None
    rho: Annotated[float | Path | None, parsers.number_or_path] = None
    epsilon: Annotated[float | Path | None, parsers.number_or_path] = None
    delta: Annotated[float | Path | None, parsers.number_or_path] = None
    theta: Annotated[float | Path | None, parsers.number_or_path] = None
    phi: Annotated[float | Path | None, parsers.number_or_path] = None
    shape: Annotated[tuple[int, ...] | None, parsers.shape] = None
    spacing: Annotated[tuple[float, ...] | None, parsers.spacing] = None
    origin: Annotated[tuple[float, ...] | None, parsers.position] = None
    units: Annotated[tuple[str, ...], parsers.words] = ()
    byte_order: Annotated[str | None, parsers.word] = None
    transpose: Annotated[bool | None, parsers.switch] = None
    line_bytes: Annotated[tuple[int, ...] | None, _line_bytes] = None
    ignore_coordinates: Annotated[bool, parsers.switch] = False

    source: Annotated[tuple[float, ...] | None, parsers.position] = None
    sources: Annotated[Layout | None, layout] = None
    receivers: Annotated[Layout | None, layout] = None
    streamer: Annotated[Layout | None, layout] = None
    max_offset: Annotated[float | None, parsers.positive] = None
    aperture: Annotated[float | None, parsers.not_negative] = None
    groups: Annotated[int | None, parsers.count] = None

    frequency: Annotated[float | None, parsers.positive] = None
    delay: Annotated[float | None, parsers.not_negative] = None
    wavelet: Annotated[Path | None, parsers.path] = None
    wavelet_dt: Annotated[float | None, parsers.positive] = None
    time: Annotated[float | None, parsers.positive] = None
    steps: Annotated[int | None, parsers.count] = None
    interval: Annotated[float | None, parsers.positive] = None

    dt: Annotated[float | None, parsers.positive] = None
    order: Annotated[int, parsers.whole] = 8
    absorb: Annotated[int | None, parsers.thickness] = None
    boundary: Annotated[str, parsers.word] = "absorbing"
    free_surface: Annotated[bool, parsers.switch] = False
    cross_derivatives: Annotated[str, parsers.word] = "staged"
    dtype: Annotated[str, parsers.word] = "float32"
    allow_dispersion: Annotated[bool, parsers.switch] = False

    output: Annotated[tuple[Path, ...], parsers.paths] = ()
    plot: Annotated[Path | None, parsers.path] = None
    animation: Annotated[Path | None, parsers.path] = None
    snapshots: Annotated[Path | None, parsers.path] = None
    snapshot_interval: Annotated[float | None, parsers.positive] = None
    snapshot_shot: Annotated[int | None, parsers.count] = None
    checkpoint: Annotated[Path | None, parsers.path] = None
    checkpoint_every: Annotated[int | None, parsers.count] = None


_READERS = {name: hint.__metadata__[0] for name, hint in Job.__annotations__.items()}


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def read_job(file: Path | None, flags: Mapping[str, Any]) -> Job:
    """Flags that were not given are None."""
    given = {name: _read(name, value, flag(name)) for name, value in flags.items() if value not in (None, [])}
    written = {}
    if file:
        for name, value in read_job_file(file, [*_READERS]).items():
            written[name] = _beside(file, _read(name, value, f"In {file}, {name}"))
    if ("frequency" if "wavelet" in written else "wavelet") in given:  # These were meant for the other kind of wavelet.
        written = {name: value for name, value in written.items() if name not in ("delay", "wavelet_dt")}
    for rivals in _RIVALS:
        if given.keys() >= {*rivals}:
            raise TricoreError(f"Give {' or '.join(map(flag, rivals))}, not both.")
        if given.keys() & {*rivals}:
            written = {name: value for name, value in written.items() if name not in rivals}
        if written.keys() >= {*rivals}:
            raise TricoreError(f"In {file}, give {' or '.join(rivals)}, not both.")
    for name in PARAMETER_NAMES:
        if name in written and name not in PARAMETERS.get(given.get("physics", ""), [name]):
            warn(f"--physics {given['physics']} has no {name}, so the one in {file} is not used.")
            del written[name]
    return Job(**written | given)


def _read(name: str, value: Any, called: str) -> Any:
    try:
        return _READERS[name](value)
    except parsers.Unfit as wanted:
        raise TricoreError(f"{called} is {value!r:.200}, but must be {wanted}.") from None


def _beside(file: Path, value: Any) -> Any:
    """A job file's paths start from its own folder."""
    if isinstance(value, tuple):
        return tuple(_beside(file, part) for part in value)
    return file.parent / value if isinstance(value, Path) else value
