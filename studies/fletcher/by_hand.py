"""The same problem on plain arrays, stepped by the hand-written loops of Numba or CUDA."""

from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import tricore as tc
from studies.fletcher.problem import FIELDS, ORDER, swapped

_RIM, _THREADS = ORDER // 2, 256


def cuda_source(size: int) -> str:
    return f"#define SIZE {size}\n{Path(__file__).with_name('loops.cu').read_text()}"


def _on_gpu(size: int) -> tuple[Any, Any]:
    import cupy

    module, blocks = cupy.RawModule(code=cuda_source(size), options=("--std=c++17",)), -(-(size**3) // _THREADS)

    def launch(kernel: Any, *arrays: Any) -> None:
        kernel((blocks,), (_THREADS,), arrays)

    loops = {name: partial(launch, module.get_function(name)) for name in ("direct", "slopes", "staged")}
    return cupy, SimpleNamespace(**loops)


def _on_cpu(threads: int) -> tuple[Any, Any]:
    import numba

    from studies.fletcher import loops

    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    return np, loops


class ByHand:
    def __init__(self, size: int, form: str, device: str | None = None) -> None:
        self.layout = tc.Grid(1, dtype="float32", device=device)  # It chooses the device and the threads.
        if self.layout.ranks > 1:
            raise tc.TricoreError("The hand-written loops have no halos, so they run on one rank.")
        arrays, self._loops = _on_gpu(size) if self.layout.device == "cuda" else _on_cpu(self.layout.threads)
        self._inside, axes = (slice(_RIM, -_RIM),) * 3, np.ix_(*[np.arange(size)] * 3)
        padded = partial(arrays.zeros, (size + 2 * _RIM,) * 3, np.float32)
        self._fields, self._slopes = [padded() for _ in FIELDS], [padded() for _ in range(4 * (form == "staged"))]
        for field, formula in zip(self._fields, FIELDS.values(), strict=True):
            field[self._inside] = arrays.asarray(formula(*axes))

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            if self._slopes:
                self._loops.slopes(self._fields[1], *self._slopes[:2])
                self._loops.slopes(self._fields[3], *self._slopes[2:])
                self._loops.staged(*self._fields, *self._slopes)
            else:
                self._loops.direct(*self._fields)
            self._fields = swapped(self._fields)
        float(self._fields[1][0, 0, 0])  # Reading a value waits for a GPU.

    def pressure(self) -> Any:
        return self._fields[1][self._inside]
