"""The errors that a caller may want to tell apart. Each has its own HTTP status."""

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.formatting import size


class NotFound(TricoreError):
    """No entry has this id."""


class TooLarge(TricoreError):
    """A file or an upload is over a size limit."""


class Unavailable(TricoreError):
    """The database or the server cannot be reached at present. The operation may safely be repeated."""


HTTP_STATUS: dict[type[TricoreError], int] = {NotFound: 404, TooLarge: 413, Unavailable: 503, TricoreError: 400}


def check_size(subject: str, count: int, max_bytes: int) -> None:
    if count > max_bytes:
        raise TooLarge(f"{subject} is too large: the limit is {size(max_bytes)}.")


def check_version(subject: str, version: object, newest: int, form: str) -> None:
    if version not in range(1, newest + 1):
        raise TricoreError(f"{subject} has version {version!r:.20} of the {form} format. Read it with a newer tricore.")
