"""Reading users' files, and writing files that are never half done."""

from tricore.io.arrays import open_array
from tricore.io.blocks import Blocks
from tricore.io.locks import Lock
from tricore.io.market import read_matrix_market
from tricore.io.output import check_output, check_plot, check_writable, once, replacing
from tricore.io.parallel import ArrayFile, write_arrays
from tricore.io.rsf import check_rsf, write_rsf
from tricore.io.segy_layout import IrregularTracesError
from tricore.io.shots import check_segy, write_segy
from tricore.io.stored import Axis, StoredArray
from tricore.io.tables import read_positions, read_series, read_vector
from tricore.io.text import read_text

__all__ = [
    "ArrayFile",
    "Axis",
    "Blocks",
    "IrregularTracesError",
    "Lock",
    "StoredArray",
    "check_output",
    "check_plot",
    "check_rsf",
    "check_segy",
    "check_writable",
    "once",
    "open_array",
    "read_matrix_market",
    "read_positions",
    "read_series",
    "read_text",
    "read_vector",
    "replacing",
    "write_arrays",
    "write_rsf",
    "write_segy",
]
