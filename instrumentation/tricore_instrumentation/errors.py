"""The base class of errors that a user can fix. It is in the lowest package, so that every package can raise it."""


class TricoreError(Exception):
    """Base of every error that the user can fix. The message names the cause and what to do."""
