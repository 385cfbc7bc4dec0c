"""Settings come from the argument, else the environment, else a default."""

import os
from contextlib import suppress
from math import inf
from numbers import Integral
from pathlib import Path

from tricore.errors import TricoreError
from tricore_instrumentation.record.options import Options

STRATEGIES = {
    "auto": "auto",
    "plain": "plain",
    "edges-first": "edges-first",
    "streams": "streams",
    "s1": "plain",
    "s2": "edges-first",
    "s3": "streams",
}
MOST_THREADS = 1024


def _given(name: str, argument: object) -> tuple[object, str]:
    """A setting's value, or None, and what to call it in a message."""
    if argument is not None:
        return argument, name
    variable = f"TRICORE_{name.upper()}"
    return os.environ.get(variable, "").strip() or None, variable


def _choice(name: str, argument: str | None, choices: list[str]) -> str:
    """The first choice is the default."""
    value, source = _given(name, argument)
    choice = choices[0] if value is None else str(value).lower()
    if choice not in choices:
        raise TricoreError(f"{source} is {value!r}, but must be one of: {', '.join(choices)}.")
    return choice


def strategy(argument: str | None = None) -> str:
    return STRATEGIES[_choice("strategy", argument, list(STRATEGIES))]


def device(argument: str | None = None) -> str:
    return _choice("device", argument, ["auto", "cpu", "cuda"])


def threads(argument: int | None = None) -> int | None:
    """Threads per rank, or None to share out the cores."""
    value, source = _given("threads", argument)
    if value is None:
        return None
    count = int(value) if isinstance(value, Integral | str) and str(value).isdecimal() else 0
    if not 1 <= count <= MOST_THREADS:
        raise TricoreError(f"{source} is {value!r}, but must be a whole number from 1 to {MOST_THREADS}.")
    return count


def part() -> tuple[str, str] | None:
    """What `tricore overlap` wants run, as PART:REGION. Tiles are then not tuned, so that its runs compare."""
    value, source = _given("part", None)
    if value is None:
        return None
    name, _, region = str(value).partition(":")
    if name not in ("both", "communication", "computation"):
        raise TricoreError(f"{source} is {value!r}, but must start with both, communication or computation.")
    return name, region


def recording() -> Options | None:
    folder, functions = _given("record", None)[0], str(_given("record_functions", None)[0] or "")
    has_timeline = _choice("record_mode", None, ["timeline", "summary"]) == "timeline"
    allocations = _choice("record_allocations", None, ["0", "1"]) == "1"
    if allocations and not has_timeline:
        raise TricoreError("Allocations are part of the timeline, which the record mode 'summary' does not keep.")
    patterns = [pattern.strip() for pattern in functions.split(",") if pattern.strip()]
    return Options(Path(str(folder)).expanduser(), has_timeline, patterns, allocations) if folder else None


def sensors() -> Path:
    """Where the node's /sys, /dev and /proc are, which in a container may not be /."""
    return Path(str(_given("sensors", None)[0] or "/"))


def model_watts(argument: str | None = None) -> tuple[float, float] | None:
    """Watts for each busy core, and for the node at idle, if energy is to be modelled."""
    value, source = _given("model_watts", argument)
    if value is None:
        return None
    core, _, idle = str(value).partition("+")
    with suppress(ValueError):
        if 0 < float(core) < inf and 0 <= float(idle or 0) < inf:
            return float(core), float(idle or 0)
    raise TricoreError(f"{source} is {value!r}, but must be watts per busy core, or those + idle watts, as in 7.5+60.")


def cache() -> Path:
    """The folder for compiled kernels and tuned tiles."""
    value, _ = _given("cache", None)
    folder = value or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tricore")
    # Unlike Path.expanduser, this does not raise for a user with no home, as in some containers.
    return Path(os.path.expanduser(str(folder)))  # noqa: PTH111
