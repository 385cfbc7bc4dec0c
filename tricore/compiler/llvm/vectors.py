"""The graph's elementwise operations as LLVM vector instructions.

No instruction carries a fast-math flag, so LLVM may neither contract nor reassociate them.
"""

from collections.abc import Sequence

from llvmlite import ir

from tricore.compiler.llvm.builder import BIT, INT, REALS, WORD, FunctionBuilder, Value
from tricore.compiler.llvm.target import Target, host
from tricore.language.expression import COMPARISONS, INTRINSICS, LIBM
from tricore.language.graph import Kind

_INSTRUCTIONS = {  # On reals, and on integers and booleans.
    "add": ("fadd", "add"),
    "subtract": ("fsub", "sub"),
    "multiply": ("fmul", "mul"),
    "divide": ("fdiv", "sdiv"),
    "truncated_remainder": ("frem", "srem"),
    "negative": ("fneg", "neg"),
    "where": ("select", "select"),
    "and": (None, "and_"),
    "or": (None, "or_"),
    "xor": (None, "xor"),
    "not": (None, "not_"),
}


def suffix(vector: Value) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


class Vectors:
    """Builds operations on the target's widest vectors."""

    def __init__(self, code: FunctionBuilder, itemsize: int, target: Target) -> None:
        self.code, self.builder, self.itemsize = code, code.builder, itemsize
        self.lanes = target.vector_bytes // itemsize
        #: AVX2 shuffles only within 128-bit halves, so a `window` costs more there than an unaligned load.
        self.shuffles_well = target.vector_bytes != 32
        self.masks_well = target.masks_well
        #: `valign` is emitted as inline assembly, and llvmlite can assemble only for the host's architecture.
        self._has_valign = target.has_avx512 and target.vector_bytes == 64 and host().is_x86
        self.scalars = {"real": REALS[itemsize], "int": WORD, "bool": BIT}
        self.real = ir.VectorType(REALS[itemsize], self.lanes)

    def constant(self, value: float, kind: Kind) -> Value:
        return self.splat(self.scalars[kind](value))

    def splat(self, scalar: Value) -> Value:
        vector = ir.VectorType(scalar.type, self.lanes)
        if isinstance(scalar, ir.Constant):
            return vector([scalar] * self.lanes)
        first = self.builder.insert_element(vector(ir.Undefined), scalar, INT(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(INT, self.lanes)(None))

    def ramp(self, start: Value) -> Value:
        """start, start + 1, …"""
        offsets = ir.VectorType(start.type, self.lanes)(list(range(self.lanes)))
        return self.builder.add(self.splat(start), offsets)

    def window(self, first: Value, second: Value, start: int) -> Value:
        """The vector that begins `start` lanes into `first` and runs on into `second`."""
        if self._has_valign:  # LLVM would choose a permutation, which takes a register of indices and a copy.
            text = f"valign{'d' if self.itemsize == 4 else 'q'} $${start}, $1, $2, $0"
            return self.builder.asm(ir.FunctionType(self.real, [self.real] * 2), text, "=v,v,v", [first, second], False)
        return self.shuffle(first, second, range(start, start + self.lanes))

    def shuffle(self, first: Value, second: Value, lanes: Sequence[int]) -> Value:
        return self.builder.shuffle_vector(first, second, ir.VectorType(INT, len(lanes))(list(lanes)))

    def apply(self, op: str, *args: Value) -> Value:
        builder, type = self.builder, args[-1].type
        real = not isinstance(getattr(type, "element", type), ir.IntType)
        if op in _INSTRUCTIONS:
            return getattr(builder, str(_INSTRUCTIONS[op][not real]))(*args)
        if op in COMPARISONS:
            floats = builder.fcmp_unordered if op == "not_equal" else builder.fcmp_ordered
            return (floats if real else builder.icmp_signed)(COMPARISONS[op], *args)
        if op in ("maximum", "minimum"):
            a, b = args
            wins = self.apply("greater" if op == "maximum" else "less", a, b)
            return builder.select(builder.or_(wins, self.apply("not_equal", a, a)), a, b)  # NaN always wins.
        if op == "absolute" and not real:
            return self.apply("maximum", args[0], builder.neg(args[0]))
        if op in INTRINSICS:
            return self.code.call(f"llvm.{INTRINSICS[op]}.{suffix(type)}", type, *args)
        if op == "real":
            return builder.sitofp(args[0], self.real)
        return self._by_lane(LIBM[op] + ("f" if self.itemsize == 4 else ""), args)

    def _by_lane(self, function: str, args: tuple[Value, ...]) -> Value:
        result = self.real(ir.Undefined)
        for lane in map(INT, range(self.lanes)):
            scalars = [self.builder.extract_element(arg, lane) for arg in args]
            result = self.builder.insert_element(result, self.code.call(function, self.real.element, *scalars), lane)
        return result
