"""Elastic waves from an explosion, as velocities and stresses on a staggered grid (Virieux 1986).

tricore has no elastic app: these two kernels get their vectors, halos and time tiles as any other would.
Run it with `python elastic.py`, or `tricore run -n 4 elastic.py`.
"""

from itertools import combinations

import numpy as np

import tricore as tc

ORDER, SPACING, DT, FREQUENCY = 8, 10.0, 0.001, 20.0
VP, VS, RHO = 3000.0, 1700.0, 2200.0
#: The axes of each shear stress.
PAIRS = list(combinations(range(3), 2))


def ahead(e, axis):
    return tc.d(e, axis, ORDER, shift=0.5)


def behind(e, axis):
    return tc.d(e, axis, ORDER, shift=-0.5)


@tc.kernel
def accelerate(velocity, normal, shear, buoyancy):
    """ρ v_t = ∇·σ. Each velocity lies half a cell ahead along its own axis."""
    for a in range(3):
        force = ahead(normal[a], a)
        for k, pair in enumerate(PAIRS):
            if a in pair:
                force += behind(shear[k], sum(pair) - a)
        velocity[a][...] += DT * buoyancy * force


@tc.kernel
def strain(normal, shear, velocity, lame, rigidity):
    """σ_t = λ ∇·v I + μ (∇v + ∇vᵀ)"""
    stretch = [behind(velocity[a], a) for a in range(3)]
    for a in range(3):
        normal[a][...] += DT * lame * sum(stretch) + 2 * DT * rigidity * stretch[a]
    for k, (a, b) in enumerate(PAIRS):
        shear[k][...] += DT * rigidity * (ahead(velocity[a], b) + ahead(velocity[b], a))


class Rock:
    def __init__(self, shape):
        self.grid = grid = tc.Grid(shape, SPACING, dtype="float32")
        self.velocity, self.normal, self.shear = (grid.field(name, 3) for name in ("velocity", "normal", "shear"))
        self.buoyancy, self.lame, self.rigidity = grid.fields("buoyancy", "lame", "rigidity")
        self.buoyancy.set(1 / RHO)
        self.lame.set(RHO * (VP**2 - 2 * VS**2))
        self.rigidity.set(RHO * VS**2)

    def step(self):
        accelerate(self.velocity, self.normal, self.shear, self.buoyancy)
        strain(self.normal, self.shear, self.velocity, self.lame, self.rigidity)


def main():
    rock, distance = Rock((128, 96, 96)), 300.0
    source = rock.grid.points([(400, 480, 480)])
    receivers = rock.grid.points([(400 + distance, 480, 480), (400 + 2 * distance, 480, 480)])
    with tc.region("solve"), rock.grid.batch():
        for step in range(330):
            rock.step()
            a = np.pi * (FREQUENCY * step * DT - 1.5)
            for component in range(3):
                source.inject(rock.normal, -a * np.exp(-(a**2)), component=component)
            receivers.record(rock.normal, component=0)

    if (traces := receivers.traces(root=0)) is not None:
        lag = np.correlate(traces[1], traces[0], "full").argmax() - (traces.shape[1] - 1)
        print(f"The P wave travels at {distance / (lag * DT):.0f} m/s. Theory says {VP:.0f}.")


if __name__ == "__main__":
    main()
