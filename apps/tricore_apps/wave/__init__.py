"""Seismic modelling of shots in 2-D and 3-D. Start reading at `run.py`, which calls each folder in turn."""
