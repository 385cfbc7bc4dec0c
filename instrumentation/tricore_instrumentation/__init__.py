"""Record a Python MPI program, and read, export and explain the record.

Names load on first use, so that the recorder brings no NumPy into the program that it records.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
