"""Where the engine shows the routines that it has compiled, so that a profile can count their instructions."""

from collections.abc import Callable

#: While a profile is counting, this takes a routine's address, its site's name and whatever keeps it loaded.
counted: Callable[[int, str, object], int] | None = None


def entry(address: int, name: str, library: object) -> int:
    """The address at which to call a routine. One without a name is not counted."""
    return counted(address, name, library) if counted and name else address
