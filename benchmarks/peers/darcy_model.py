"""The Darcy benchmark's problem, which both sides make for themselves: −∇·(k∇u) = 1 on the cells of a unit box.

u = 0 on the two sides across axis 0, and nothing flows through the others. Between cells, k is the harmonic mean.
"""

import numpy as np

JUMP, TOLERANCE = 1e4, 1e-6


def permeability(size, ndim, block):
    """1 or `JUMP`, at random on blocks of so many cells a side."""
    k = np.where(np.random.default_rng(0).random((-(-size // block),) * ndim) < 0.5, 1.0, JUMP)
    for axis in range(ndim):
        k = np.repeat(k, block, axis)
    return k[(slice(size),) * ndim]
