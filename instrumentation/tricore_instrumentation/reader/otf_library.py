"""The OTF2 library, and the names under which tricore's exports store what OTF2 has no field for."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tricore_instrumentation import extras
from tricore_instrumentation.errors import TricoreError

try:
    import otf2
    from _otf2 import Error as LibraryError
except ImportError:
    raise TricoreError(f"OTF2 needs {extras.named('export')}") from None

__all__ = ["CALL_PATH", "KIND", "OPERATION", "OTHER_END", "SIDE_FILE", "LibraryError", "otf2", "quietly"]

#: A region's description is KIND and then its site's kind. The other three are attributes of events.
KIND, CALL_PATH, OPERATION, OTHER_END = "tricore ", "tricore call path", "tricore operation", "tricore other end"
SIDE_FILE = ".tricore.json"


@contextmanager
def quietly() -> Iterator[None]:
    """Silence standard error, where the OTF2 library prints its own source lines before each error that it raises."""
    sys.stderr.flush()
    saved = os.dup(2)
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
