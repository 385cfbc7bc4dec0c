"""The errors that a user can fix."""

from tricore_instrumentation.errors import TricoreError

__all__ = ["KernelError", "NumericalError", "TricoreError"]


class KernelError(TricoreError):
    """A kernel that cannot be right. The message names its file and line."""


class NumericalError(TricoreError):
    """A computation that diverged, or did not converge. A command exits with status 1, and not 2."""
