"""Record a Python MPI program, and read, export and explain the record.

`record` writes a run's events to disk, with `intercept` for MPI and h5py calls and `sensors` for energy and counters.
`reader` turns those files into a `Record`, which is the input of `export`, `analysis`, `advice` and `report`.
Public names are imported on first use, so that recording a program does not import NumPy into it.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
