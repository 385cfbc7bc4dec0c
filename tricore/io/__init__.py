"""Reading users' files, and writing files that are never half done."""

from tricore.io.arrays import open_array
from tricore.io.output import check_writable, once, replacing
from tricore.io.parallel import ArrayFile, Blocks, write_arrays
from tricore.io.stored import StoredArray
from tricore.io.tables import read_positions

__all__ = [
    "ArrayFile",
    "Blocks",
    "StoredArray",
    "check_writable",
    "once",
    "open_array",
    "read_positions",
    "replacing",
    "write_arrays",
]
