"""Magnetohydrodynamics in a periodic square, by lattice Boltzmann."""
