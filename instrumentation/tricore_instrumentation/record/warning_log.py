"""The warnings that this process has given, kept for a command's --json object and for the record."""

import sys
import warnings
from typing import Any

#: Only this many are kept, since a program may give a different warning at every time step.
_MOST = 100
_TOO_MANY = f"There were more than {_MOST} warnings. The rest went to standard error alone."
_given: dict[str, None] = {}


def _keep(message: str) -> None:
    if message not in _given:
        _given[message if len(_given) < _MOST else _TOO_MANY] = None


def given() -> list[str]:
    """The distinct warnings so far, in the order in which they were first given."""
    return list(_given)


def warn(message: str, *, is_shown: bool = True) -> None:
    """Keep a warning, and show it on standard error unless it has been given already."""
    if is_shown and message not in _given:
        sys.stderr.write(f"tricore: warning: {message}\n")  # One write, so that ranks' lines do not mix.
        sys.stderr.flush()
    _keep(message)


def keep_python_warnings() -> None:
    """From now on, also keep whatever Python's `warnings` module shows."""
    show = warnings.showwarning

    def keep_and_show(message: Warning | str, *details: Any, **named: Any) -> None:
        _keep(str(message))
        show(message, *details, **named)

    warnings.showwarning = keep_and_show
