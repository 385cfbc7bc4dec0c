"""A run that `tricore tune` has started: it takes the settings on trial, and leaves its fields' fingerprints."""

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
from tricore_instrumentation.record import current
from tricore_instrumentation.tuning.inside import VARIABLE, Trial

if TYPE_CHECKING:
    from tricore.device.device import Device
    from tricore.device.layout import Storage
    from tricore.grid.field import Field

active: Trial | None = None


def join() -> None:
    """Processes that the program starts are not part of it."""
    global active
    if folder := os.environ.pop(VARIABLE, None):
        from wrapt import register_post_import_hook

        active = trial = Trial(Path(folder), launcher.rank() or 0)
        settings.run.on_trial = {key: checked(key, value, key) for key, value in trial.orders.settings.items()}
        trial.begin(settings.cache())
        if trial.orders.examine:
            register_post_import_hook(lambda module: module.observers.append(_Examiner(trial)), "tricore.grid.field")
            register_post_import_hook(
                lambda module: atexit.register(lambda: trial.note(displaced=sorted(module.displaced))),
                "tricore.grid.choices",
            )


class _Examiner:
    """A field's last values are taken when its storage is let go, after any queued call, or else at exit.

    Each rank does its own block, since nothing collective may run then.
    """

    def __init__(self, trial: Trial) -> None:
        self._trial, self._numbers = trial, count(1)
        self._pending: weakref.WeakKeyDictionary[Field, tuple[str, Any]] = weakref.WeakKeyDictionary()

    def __call__(self, field: "Field", storage: "Storage") -> None:
        if field in self._pending:  # It has moved.
            name, earlier = self._pending[field]
            earlier.detach()
        else:
            name = f"field {next(self._numbers)}, '{field.name}'"
        self._pending[field] = name, weakref.finalize(storage, self._examine, name, field.grid._device, copy(storage))

    def _examine(self, name: str, device: "Device", storage: "Storage") -> None:
        from tricore_instrumentation.tuning.fingerprints import fingerprint

        if storage.block.size:
            with current().child("setup", "fingerprint"):
                own = [lo for lo, varies in zip(storage.block.lo, storage.type.axes, strict=True) if varies]
                corner = own if storage.type.components is None else [0, *own]
                self._trial.note(field=name, **asdict(fingerprint(device.read(storage), corner)))
