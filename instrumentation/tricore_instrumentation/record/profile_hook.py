"""The hook through which a profile sees the engine's compiled routines, so that it can count their instructions."""

from collections.abc import Callable

#: Set while profiling. Given a routine's address, site name and library, it returns the address to call instead.
counted: Callable[[int, str, object], int] | None = None


def entry(address: int, name: str, library: object) -> int:
    """The address at which to call a routine. One without a name is not counted."""
    return counted(address, name, library) if counted and name else address
