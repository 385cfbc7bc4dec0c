"""The wave equations and their boundaries: a medium and numerics in, a propagator out. No files, no options."""

from tricore_apps.wave.physics.limits import default_absorb, default_dt, stability_limit
from tricore_apps.wave.physics.medium import Medium
from tricore_apps.wave.physics.numerics import Numerics
from tricore_apps.wave.physics.propagator import Propagator
from tricore_apps.wave.physics.speeds import Speeds, examine

__all__ = ["Medium", "Numerics", "Propagator", "Speeds", "default_absorb", "default_dt", "examine", "stability_limit"]
