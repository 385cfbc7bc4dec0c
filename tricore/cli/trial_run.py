"""A run that another command has started. Under `tune` it takes the settings on trial, and fingerprints its fields."""

import atexit
import os
import weakref
from copy import copy
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tricore import settings
from tricore.cluster import launcher
from tricore.knobs import checked
from tricore_instrumentation.experiments.command_line import SANDBOX
from tricore_instrumentation.record import current
from tricore_instrumentation.tuning.trial_process import VARIABLE, Trial

if TYPE_CHECKING:
    from tricore.device.device import Device
    from tricore.device.layout import Storage
    from tricore.grid.field import Field

active: Trial | None = None


def join() -> None:
    """Processes that the program starts are not part of it."""
    global active
    if SANDBOX in os.environ:
        from tricore_instrumentation.experiments.sandbox import check_inside

        check_inside()
    if folder := os.environ.pop(VARIABLE, None):
        from wrapt import register_post_import_hook

        active = trial = Trial(Path(folder), launcher.rank() or 0)
        settings.run.on_trial = {key: checked(key, value, key) for key, value in trial.orders.settings.items()}
        trial.begin()
        if trial.orders.examine:
            register_post_import_hook(lambda module: module.observers.append(_Examiner(trial)), "tricore.grid.field")
            register_post_import_hook(
                lambda module: atexit.register(lambda: trial.note(displaced=sorted(module.displaced))),
                "tricore.runtime.grid_settings",
            )


class _Examiner:
    """Takes each field's last values: at exit, so as not to blur the record, or sooner if its memory may be needed.

    Each rank does its own block, so nothing is collective.
    """

    def __init__(self, trial: Trial) -> None:
        self._trial, self._numbers = trial, count(1)
        self._living: weakref.WeakKeyDictionary[Field, tuple[str, Any]] = weakref.WeakKeyDictionary()
        #: Those that the program and its queued calls have let go of.
        self._abandoned: list[tuple[str, Device, Storage]] = []
        self._finalisers: list[Any] = []
        atexit.register(self._finish)

    def __call__(self, field: "Field", storage: "Storage") -> None:
        if field in self._living:  # It has moved.
            name, earlier = self._living[field]
            earlier.detach()
        else:
            name = f"field {next(self._numbers)}, '{field.name}'"
        finaliser = weakref.finalize(storage, self._abandoned.append, (name, field.grid._device, copy(storage)))
        finaliser.atexit = False
        self._living[field] = name, finaliser
        self._finalisers.append(finaliser)
        self._examine()

    def _finish(self) -> None:
        # A finaliser can no longer be called at exit, but it still tells what it would have been given.
        self._abandoned += [pending[2][0] for finaliser in self._finalisers if (pending := finaliser.detach())]
        self._examine()

    def _examine(self) -> None:
        from threadpoolctl import threadpool_limits

        from tricore_instrumentation.tuning.fingerprints import fingerprint

        if not self._abandoned:
            return
        with current().child("setup", "fingerprint"), threadpool_limits(1):
            while self._abandoned:
                name, device, storage = self._abandoned.pop()
                starts = list(zip(storage.block.lo, storage.type.axes, strict=True))
                own = [lo for lo, varies in starts if varies]
                corner = own if storage.type.components is None else [0, *own]
                is_copy = any(lo for lo, varies in starts if not varies)  # Several ranks hold the same of a profile.
                if storage.block.size and not is_copy:
                    self._trial.note(field=name, **asdict(fingerprint(device.read(storage), corner)))
