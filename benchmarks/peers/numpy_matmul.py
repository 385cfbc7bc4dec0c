"""A square float64 product by NumPy, into pages that are already touched. Prints its GFLOP/s."""

import sys
from time import perf_counter

import numpy as np

size = int(sys.argv[1])
a, b, c = np.random.default_rng(0).random((3, size, size))
a[:512] @ b[:, :512]  # Start its threads.
start = perf_counter()
np.matmul(a, b, out=c)
print(2 * size**3 / (perf_counter() - start) / 1e9)
