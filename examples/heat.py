"""Heat spreading over a plate. Run it with `python heat.py`, or on four ranks with `tricore run -n 4 heat.py`."""

import numpy as np

import tricore as tc


@tc.kernel
def heat(new, u, alpha):
    new[0, 0] = u[0, 0] + alpha * (u[1, 0] + u[-1, 0] + u[0, 1] + u[0, -1] - 4 * u[0, 0])


grid = tc.Grid((2048, 2048), dtype="float32")
u, new = grid.fields("u", "new")
u.set(lambda x, y: np.exp(-((x - 1024) ** 2 + (y - 1024) ** 2) / 1e4))

with tc.region("diffuse"), grid.batch():
    for _ in range(1000):
        heat(new, u, 0.2)
        u, new = new, u

if (result := u.gather(root=0)) is not None:
    print(f"The centre has cooled from 1 to {result[1024, 1024]:.6f}. Theory says {1e4 / (1e4 + 4 * 0.2 * 1000):.6f}.")
