"""Measurement for MPI Python programs. It imports nothing of the engine: kernels and tasks reach it as data."""
