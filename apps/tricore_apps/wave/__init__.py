"""Seismic modelling: one acoustic shot over a 2-D or 3-D velocity model."""
