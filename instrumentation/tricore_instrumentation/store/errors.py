"""The refusals that a caller may want to tell apart. Each has its own status over HTTP."""

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.formatting import size


class NotFound(TricoreError):
    """No entry has this id."""


class TooLarge(TricoreError):
    """Something is over a limit of size."""


class Unavailable(TricoreError):
    """The database or the portal cannot be used at present. Any operation may safely be repeated."""


STATUS: dict[type[TricoreError], int] = {NotFound: 404, TooLarge: 413, Unavailable: 503, TricoreError: 400}


def check_size(called: str, count: int, most: int) -> None:
    if count > most:
        raise TooLarge(f"{called} is too large: the limit is {size(most)}.")


def check_version(called: str, version: object, newest: int, form: str) -> None:
    if version not in range(1, newest + 1):
        raise TricoreError(f"{called} has version {version!r:.20} of the {form} format. Read it with a newer tricore.")
