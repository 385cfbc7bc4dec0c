"""Hold back what signal handlers raise, such as KeyboardInterrupt, until a piece of work is whole."""

import _signal  # type: ignore[import-not-found]  # The wrappers in `signal` take ten times as long as these calls.
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import ClassVar

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM, signal.SIGUSR1, signal.SIGUSR2)
#: tricore's own handlers are left alone. Setting them again would lose their flags and their machine code.
_OWN = "tricore.cluster."


class HeldInterrupts:
    """Inside this `with`, handlers run as usual, but an exception from one is raised only at its end."""

    _active: ClassVar["HeldInterrupts | None"] = None

    def __init__(self) -> None:
        self._handlers: dict[int, Callable[[int, FrameType | None], object]] = {}
        self._error: BaseException | None = None

    def __enter__(self) -> None:
        if HeldInterrupts._active or not _is_main_thread():
            return
        for number in _SIGNALS:
            handler = _signal.getsignal(number)
            if callable(handler) and not str(getattr(handler, "__module__", "")).startswith(_OWN):
                self._handlers[number] = handler
                _signal.signal(number, self._handle)
        HeldInterrupts._active = self

    def __exit__(self, *_: object) -> None:
        if HeldInterrupts._active is self:
            HeldInterrupts._active = None
        for number, handler in self._handlers.items():
            if _signal.getsignal(number) == self._handle:  # A handler may have set another.
                _signal.signal(number, handler)
        self._raise()

    def _handle(self, number: int, frame: FrameType | None) -> None:
        try:
            self._handlers[number](number, frame)
        except BaseException as error:
            if HeldInterrupts._active is not self:
                raise
            self._error = self._error or error

    def _raise(self) -> None:
        error, self._error = self._error, None
        if error:
            raise error

    @classmethod
    def give_up(cls) -> None:
        """Raise what is held now, since the work may never end."""
        if cls._active and _is_main_thread():
            cls._active._raise()


def _is_main_thread() -> bool:
    """Python runs signal handlers in no other."""
    return threading.current_thread() is threading.main_thread()
