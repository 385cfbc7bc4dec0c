"""Change the sample interval of a signal, with a Kaiser-windowed sinc that has no phase shift.

Frequencies up to 0.8 of the coarser sampling's Nyquist frequency pass, and those above the Nyquist frequency are
removed, both to about one part in ten thousand.
"""

from math import ceil, isclose
from typing import Any

import numpy as np
from numpy.typing import NDArray

PASSBAND = 0.8
#: The filter's half-width, in samples of the coarser of the two intervals.
HALF_WIDTH = 26
_CUTOFF, _BETA = (1 + PASSBAND) / 2, 8.1
_WEIGHTS_AT_ONCE = 1 << 18


def resample(values: NDArray[Any], old: float, new: float, count: int, start: float = 0.0) -> NDArray[Any]:
    """Resample `values` (trace, sample), given at start + k·old and zero elsewhere, to `count` samples at k·new."""
    result, length, shift = np.zeros((len(values), count), values.dtype), values.shape[1], round(start / old)
    if isclose(old, new) and isclose(shift, start / old, abs_tol=1e-6):
        kept = values[:, max(0, -shift) : max(0, count - shift)]
        result[:, max(0, shift) :][:, : kept.shape[1]] = kept
        return result

    from scipy.sparse import csr_array

    stretch = max(1, new / old)
    taps = np.arange(-ceil(HALF_WIDTH * stretch), ceil(HALF_WIDTH * stretch) + 1)
    at_once = 1 + _WEIGHTS_AT_ONCE // max(len(taps), len(values))
    for first in range(0, count, at_once):
        centres = (np.arange(first, min(first + at_once, count)) * new - start) / old
        inputs = np.rint(centres).astype(np.int64)[:, np.newaxis] + taps
        distance = (inputs - centres[:, np.newaxis]) / stretch
        rows, columns = np.nonzero((abs(distance) < HALF_WIDTH) & (inputs >= 0) & (inputs < length))
        if len(rows):
            near, used = distance[rows, columns], inputs[rows, columns]
            window = np.i0(_BETA * np.sqrt(1 - (near / HALF_WIDTH) ** 2)) / np.i0(_BETA)
            weights = _CUTOFF / stretch * np.sinc(_CUTOFF * near) * window
            # A sparse product adds in a fixed order, so the result does not depend on the number of BLAS threads.
            matrix = csr_array((weights, (rows, used - used[0])), (len(centres), used[-1] - used[0] + 1))
            result[:, first : first + at_once] = (matrix @ values[:, used[0] : used[-1] + 1].T).T
    return result
