"""The child's side of a run that another command has started, such as one trial of `tricore tune`."""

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
    """Check the sandbox, if there is one, and take on the settings under trial, if this run is a trial."""
    global active
    if SANDBOX in os.environ:
        from tricore_instrumentation.experiments.sandbox import check_inside

        check_inside()
    if folder := os.environ.pop(VARIABLE, None):  # It is removed, or the program's children would join the trial.
        from wrapt import register_post_import_hook

        active = trial = Trial(Path(folder), launcher.rank() or 0)
        settings.run.on_trial = {key: checked(key, value, key) for key, value in trial.config.settings.items()}
        trial.begin()
        if trial.config.examine:
            register_post_import_hook(
                lambda module: module.observers.append(_Fingerprinter(trial)), "tricore.runtime.grid_runtime"
            )
            register_post_import_hook(
                lambda module: atexit.register(lambda: trial.note(displaced=sorted(module.displaced))),
                "tricore.runtime.grid_settings",
            )


class _Fingerprinter:
    """Fingerprints each field's final values, so that the tuner can tell whether a change altered the results.

    That happens at exit, to keep it out of the timings. A field that the program has released is done when the next is
    allocated, since its memory may be needed. Each rank does its own block, so nothing is collective.
    """

    def __init__(self, trial: Trial) -> None:
        self._trial, self._numbers = trial, count(1)
        self._alive: weakref.WeakKeyDictionary[Field, tuple[str, Any]] = weakref.WeakKeyDictionary()
        #: The fields that neither the program nor a queued call refers to any more.
        self._released: list[tuple[str, Device, Storage]] = []
        self._finalisers: list[Any] = []
        atexit.register(self._finish)

    def __call__(self, field: "Field", storage: "Storage") -> None:
        if field in self._alive:  # The field has been given new storage.
            name, earlier = self._alive[field]
            earlier.detach()
        else:
            name = f"field {next(self._numbers)}, '{field.name}'"
        finaliser = weakref.finalize(storage, self._released.append, (name, field.grid.runtime.device, copy(storage)))
        finaliser.atexit = False
        self._alive[field] = name, finaliser
        self._finalisers.append(finaliser)
        self._fingerprint_released()

    def _finish(self) -> None:
        # A finaliser can no longer be called at exit, but `detach` still returns its arguments.
        self._released += [pending[2][0] for finaliser in self._finalisers if (pending := finaliser.detach())]
        self._fingerprint_released()

    def _fingerprint_released(self) -> None:
        from threadpoolctl import threadpool_limits

        from tricore_instrumentation.tuning.fingerprints import fingerprint

        if not self._released:
            return
        with current().child("setup", "fingerprint"), threadpool_limits(1):
            while self._released:
                name, device, storage = self._released.pop()
                starts = list(zip(storage.block.lo, storage.type.axes, strict=True))
                corner = [lo for lo, varies in starts if varies]
                corner = corner if storage.type.components is None else [0, *corner]
                is_copy = any(lo for lo, varies in starts if not varies)  # Ranks along an absent axis hold copies.
                if storage.block.size and not is_copy:
                    self._trial.note(field=name, **asdict(fingerprint(device.read(storage), corner)))
