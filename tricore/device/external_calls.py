"""Call the user's own function on a portion."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tricore.box import Box
from tricore.device.calls import Call
from tricore.device.layout import Storage
from tricore.schedule.actions import FunctionAction


def boxes(call: Call, box: Box) -> list[Box]:
    """What the function sees of each field: the portion, with a margin if it only reads it."""
    return [box if slot in call.action.written else box.grown(call.action.reach) for slot in range(len(call.storages))]


def apply(call: Call, box: Box, threads: int, array: Callable[[Storage, Box], Any] = Storage.array) -> list[Any]:
    """Returns the arrays that the function was given, by slot."""
    action = call.action
    assert isinstance(action, FunctionAction)
    arrays = list(map(array, call.storages, boxes(call, box)))
    for slot, given in enumerate(arrays):
        if isinstance(given, np.ndarray):  # CuPy has no read-only arrays.
            given.flags.writeable = slot in action.written
    if getattr(action.function, "targetoptions", {}).get("parallel"):
        numba = sys.modules["numba"]
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    numbers = iter(call.numbers)
    action.function(*(next(numbers) if slot is None else arrays[slot] for slot in action.slots))
    return arrays
