"""The one signature of everything that runs inside a tile: kernels, copies, sources and receivers."""

from llvmlite import ir

from tricore.compiler.llvm.builder import Code

NAME = "routine"


class Routine(Code):
    """A function that works on the points from `lo` up to `hi`."""

    def __init__(self) -> None:
        super().__init__(ir.Module(), NAME, 10)
        #: The call's numbers and fields, a word each. A field is the address that its point (0, 0, 0) would have.
        self.operands = self.arguments[0]
        #: Whatever else the routine needs, in a form of its own.
        self.table = self.arguments[1]
        #: Memory that belongs to the thread, and doubles that belong to the tile.
        self.scratch, self.totals = self.arguments[2:4]
        self.lo, self.hi = self.arguments[4:7], self.arguments[7:]

    def text(self) -> str:
        self.finish()
        return str(self.module)
