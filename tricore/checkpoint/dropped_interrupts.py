"""Keep a Ctrl-C that Python would drop.

Python only prints an exception that is raised in a finalizer, and h5py runs many of those while a checkpoint is
written.
"""

import sys
from typing import Any


class DroppedInterrupts:
    """Inside its `with`, a `KeyboardInterrupt` in a finalizer is noted, for `raise_any` to raise again."""

    _has_one = False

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
