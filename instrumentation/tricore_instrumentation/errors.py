"""The base of errors that a user can fix. It lives in the lowest package, so that all three can raise it."""


class TricoreError(Exception):
    """Base of every error that the user can fix. The message names the cause and what to do."""
