"""Detect that the program is exiting with a non-zero status.

Python has no hook for this: `sys.excepthook` skips SystemExit, and `atexit` is not told the status. Yet a rank that
exits like this would wait in MPI_Finalize for ranks that are waiting for it. So `SystemExit.code` is replaced by a
property: when it is read with no Python frame beneath, the reader is the exiting interpreter.
"""

import ctypes
import gc
import sys
from collections.abc import Callable
from typing import NoReturn


def on_uncaught_exit(notify: Callable[[object], None]) -> None:
    [attributes] = gc.get_referents(SystemExit.__dict__)
    original = attributes["code"]

    def code(error: SystemExit) -> object:
        value = original.__get__(error)
        if value not in (None, 0) and sys._getframe().f_back is None:
            notify(value)
        return value

    def exit(status: object = None, /) -> NoReturn:
        """Exit the interpreter by raising SystemExit(status)."""
        raise SystemExit(status)

    attributes["code"] = property(code, original.__set__, original.__delete__)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(SystemExit))
    if sys.version_info < (3, 12):  # Before 3.12, the built-in sys.exit may never create the exception object.
        sys.exit = exit
