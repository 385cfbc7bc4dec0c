"""Write a stencil once; run it across MPI ranks and threads, and see where the time went.

Names load on first use, so that `import tricore` and `tricore --help` wait for neither NumPy nor LLVM.
`__init__.pyi` lists them, for this loader and for type checkers alike.
"""

import os

import lazy_loader

from tricore.cluster import failure, launcher

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.2.0"


def __getattr__(name: str) -> object:
    """A record begins at the first use of a name, and not at the import, which a mere launcher makes too."""
    if name in __all__ and "TRICORE_RECORD" in os.environ:
        from tricore.recorder import start_recording

        start_recording()
    return _load(name)


if (launcher.size() or 1) > 1:
    failure.watch()
