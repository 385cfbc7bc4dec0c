"""Two kernels that prefer opposite storage orders for one field. Which is better depends on how often each runs.

tricore tune -- examples/two_kernels.py --sweeps 10 --walls 2000
"""

import argparse

import numpy as np

import tricore as tc

parser = argparse.ArgumentParser(description="Sixteen species that decay in a channel, and react at its wall.")
parser.add_argument("--sweeps", type=int, default=200)
parser.add_argument("--walls", type=int, default=100)
options = parser.parse_args()


@tc.kernel
def decay(species):
    """One component at every point: it prefers an array of its own."""
    species[0][...] = 0.99 * species[0]
    return tc.sum(species[0])


@tc.kernel
def react(species):
    """All components of a few points: it prefers them side by side."""
    mean = sum(species) / 16
    for k in range(16):
        species[k][...] = 0.99 * species[k] + 0.01 * mean
    return tc.sum(mean)


grid = tc.Grid((8192, 128))
species = grid.field("species", components=16)
species.set(1)
left = [decay(species) for _ in range(options.sweeps)]
at_wall = [react(species, over=np.s_[:, :1]) for _ in range(options.walls)]
print(f"On average {np.mean(left):.6g} were left, and {np.mean(at_wall):.6g} were at the wall.")
