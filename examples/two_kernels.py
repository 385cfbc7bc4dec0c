"""Two kernels that prefer opposite storage orders for one field. Which is better depends on how often each runs.

tricore tune -- examples/two_kernels.py --sweeps 10 --walls 400
"""

import argparse

import numpy as np

import tricore as tc

parser = argparse.ArgumentParser(description="32 species in a channel. One decays, and all react at the wall.")
parser.add_argument("--sweeps", type=int, default=300)
parser.add_argument("--walls", type=int, default=10)
options = parser.parse_args()


@tc.kernel
def decay(species):
    """One component at every point: it prefers an array of its own."""
    species[0][...] = 0.99 * species[0]
    return tc.sum(species[0])


@tc.external(reach=0, writes="species")
def react(species):
    """All components of a few points: it prefers them side by side."""
    species *= 0.99
    species += 0.02


grid = tc.Grid((8192, 64), device="cpu")
species = grid.field("species", components=32)
species.set(1)
for _ in range(options.walls):
    react(species, over=np.s_[:, :1])
left = [decay(species) for _ in range(options.sweeps)]
print(f"On average {np.mean(left):.6g} were left.")
