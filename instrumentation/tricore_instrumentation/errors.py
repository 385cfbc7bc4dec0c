"""The base class of errors that a user can fix. It is in the lowest package, so that every package can raise it."""

from collections.abc import Iterator
from contextlib import contextmanager


class TricoreError(Exception):
    """Base of every error that the user can fix. The message names the cause and what to do."""


@contextmanager
def explaining_os_errors(complaint: str, hint: str = "") -> Iterator[None]:
    """Turn an OSError in the block into a `TricoreError`, such as "Cannot read x.toml: Permission denied."."""
    try:
        yield
    except OSError as error:
        raise TricoreError(f"{complaint}: {error.strerror}. {hint}".rstrip()) from None
