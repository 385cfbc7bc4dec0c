"""Keep a Ctrl-C that Python would drop.

An exception in a finalizer is only printed, and writing a checkpoint runs many of h5py's. The run would go on.
"""

import sys
from typing import Any


class DroppedInterrupts:
    """Inside its `with`, a `KeyboardInterrupt` in a finalizer is noted, for `raise_any` to raise again."""

    def __init__(self) -> None:
        self._has_one = False

    def __enter__(self) -> None:
        self._earlier_hook, sys.unraisablehook = sys.unraisablehook, self._note

    def __exit__(self, *_: object) -> None:
        sys.unraisablehook = self._earlier_hook

    def _note(self, unraisable: Any) -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            self._has_one = True
        else:
            self._earlier_hook(unraisable)

    def raise_any(self) -> None:
        if self._has_one:
            self._has_one = False
            raise KeyboardInterrupt
