"""What the kernel language means, in a few lines of NumPy that share nothing with tricore."""

from functools import cache
from math import factorial, prod

import numpy as np


def at(array, offset, periodic=False, outside="zero"):
    """An array's values at an offset from each point."""
    for axis, (step, wraps) in enumerate(zip(offset, np.broadcast_to(periodic, len(offset)), strict=True)):
        index = np.arange(array.shape[axis]) + step
        inside = (index >= 0) & (index < array.shape[axis])
        array = np.take(array, index, axis, mode="wrap" if wraps else "clip")
        if not wraps and outside == "zero":
            array = np.where(inside.reshape(-1, *[1] * (array.ndim - axis - 1)), array, 0)
    return array


@cache
def weights(derivative, order, shift=0):
    """{offset: weight}, by differentiating the polynomial through the points."""
    offsets = [k for k in range(-order // 2, order // 2 + 1) if abs(k - shift) <= order / 2]
    found = {}
    for k in offsets:
        others = [j for j in offsets if j != k]
        polynomial = np.polynomial.Polynomial.fromroots([j - shift for j in others])
        found[k] = polynomial.coef[derivative] * factorial(derivative) / prod(k - j for j in others)
    return found


def taps(cell, length, wraps):
    """The weight that a point at `cell` gives to each index of an axis, as [(index, weight)], unwrapped.

    They are fitted to waves at the nodes of a quadrature, with a constant and a slope kept exact.
    """
    if abs(cell - round(cell)) < 1e-6:
        return [(round(cell), 1.0)]
    candidates = range(int(cell) - 9, int(cell) + 9) if wraps else range(length)
    indices = np.array(sorted(candidates, key=lambda index: abs(index - cell))[:8])
    nodes, shares = np.polynomial.legendre.leggauss(24)
    nodes, shares = np.r_[0.51 * nodes, 0.3 * nodes], np.r_[shares, 2 * shares]
    waves = np.sqrt(shares)[:, None] * np.exp(1j * np.pi * nodes[:, None] * (indices - cell))
    moments = np.array([np.ones(len(indices)), indices - cell])
    exact, free = np.linalg.pinv(moments)[:, 0], np.linalg.svd(moments)[2][2:].T
    best = np.linalg.pinv(waves @ free) @ (np.sqrt(shares) - waves @ exact)
    return list(zip(indices.tolist(), exact + free @ best.real, strict=True))


def weights_of_point(cell, length, wraps):
    """A point's weights along a whole axis."""
    line = np.zeros(length)
    for index, weight in taps(cell, length, wraps):
        line[index % length] += weight
    return line
