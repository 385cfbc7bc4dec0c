"""Reading users' files, and writing files that are never half done."""

from tricore.io.arrays import open_array
from tricore.io.output import check_writable, replacing
from tricore.io.tables import read_positions

__all__ = ["check_writable", "open_array", "read_positions", "replacing"]
