"""The errors that a user can fix."""


class TricoreError(Exception):
    """Base of every error that the user can fix. The message names the cause and what to do."""


class KernelError(TricoreError):
    """A kernel that cannot be right. The message names its file and line."""


class NumericalError(TricoreError):
    """A computation that diverged, or did not converge. A command exits with status 1, and not 2."""
