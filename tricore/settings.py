"""Settings come from the argument, else the environment, else a default."""

import os
from numbers import Integral
from pathlib import Path

from tricore.errors import TricoreError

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
    value, source = _given(name, argument)
    choice = "auto" if value is None else str(value).lower()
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


def cache() -> Path:
    """The folder for compiled kernels and tuned tiles."""
    value, _ = _given("cache", None)
    folder = value or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tricore")
    # Unlike Path.expanduser, this does not raise for a user with no home, as in some containers.
    return Path(os.path.expanduser(str(folder)))  # noqa: PTH111
