"""Hold back what signal handlers raise, such as KeyboardInterrupt, until a piece of work is complete."""

import _signal  # type: ignore[import-not-found]  # The wrappers in `signal` take ten times as long as these calls.
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import ClassVar

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM, signal.SIGUSR1, signal.SIGUSR2)
#: Handlers from these modules are not wrapped. Setting them again would lose their flags and their machine code.
_TRICORE_MODULES = "tricore.cluster."


class _Wrapper:
    """Wraps a signal handler, and hands its exception to the active `HeldInterrupts`.

    A signal that comes while handlers are being swapped may leave a wrapper installed. That is harmless: with no
    `HeldInterrupts` active, it acts as the handler itself.
    """

    def __init__(self, handler: Callable[[int, FrameType | None], object]) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self.handler(number, frame)
        except BaseException as error:
            if not (holder := HeldInterrupts.active):
                raise
            holder.error = holder.error or error


class HeldInterrupts:
    """Inside this `with`, handlers run as usual, but an exception from one is raised only at its end."""

    active: ClassVar["HeldInterrupts | None"] = None
    error: BaseException | None = None

    def __enter__(self) -> None:
        if HeldInterrupts.active or not _is_main_thread():
            return
        self._wrapped = []
        for number in _SIGNALS:
            if not callable(handler := _signal.getsignal(number)):
                continue
            if isinstance(handler, _Wrapper):
                self._wrapped.append(number)
            elif not str(getattr(handler, "__module__", "")).startswith(_TRICORE_MODULES):
                _signal.signal(number, _Wrapper(handler))
                self._wrapped.append(number)
        HeldInterrupts.active = self

    def __exit__(self, *_: object) -> None:
        if HeldInterrupts.active is not self:
            return
        try:
            for number in self._wrapped:
                if isinstance(wrapper := _signal.getsignal(number), _Wrapper):  # A handler may have set another.
                    _signal.signal(number, wrapper.handler)
        finally:
            HeldInterrupts.active = None
        self._raise()

    def _raise(self) -> None:
        error, self.error = self.error, None
        if error:
            raise error

    @classmethod
    def give_up(cls) -> None:
        """Raise what is held now, since the work may never end."""
        if cls.active and _is_main_thread():
            cls.active._raise()


def _is_main_thread() -> bool:
    """Python runs signal handlers only in the main thread."""
    return threading.current_thread() is threading.main_thread()
