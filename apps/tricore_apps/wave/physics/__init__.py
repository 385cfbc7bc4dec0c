"""The wave equations and their boundaries. A `Propagator` steps a `Medium` with given `Numerics`, and needs no files.

>>> medium = Medium("acoustic", (101, 81), (10.0, 10.0), (0.0, 0.0), {"vp": 2000.0})
>>> speeds = examine(medium)
>>> default_dt(stability_limit(medium, speeds, order=8), frequency=12), default_absorb(medium, speeds, frequency=12)
(0.00083, 20)
"""

from tricore_apps.wave.physics.limits import default_absorb, default_dt, stability_limit
from tricore_apps.wave.physics.medium import Medium
from tricore_apps.wave.physics.numerics import Numerics
from tricore_apps.wave.physics.propagator import Propagator
from tricore_apps.wave.physics.speeds import Speeds, examine

__all__ = ["Medium", "Numerics", "Propagator", "Speeds", "default_absorb", "default_dt", "examine", "stability_limit"]
