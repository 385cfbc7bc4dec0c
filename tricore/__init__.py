"""Write a stencil once; run it across MPI ranks and threads, and see where the time went.

Names load on first use, so that `import tricore` and `tricore --help` wait for neither NumPy nor LLVM.
`__init__.pyi` lists them, for this loader and for type checkers alike.
"""

import lazy_loader

from tricore.cluster import failure, launcher

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.1.0"

if (launcher.size() or 1) > 1:
    failure.watch()
