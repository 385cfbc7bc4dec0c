"""The graph's elementwise operations as LLVM vector instructions.

No instruction carries a fast-math flag, so LLVM may neither contract nor reassociate them.
"""

from collections.abc import Sequence

from llvmlite import ir

from tricore.compiler.llvm.builder import BIT, INT, REALS, WORD, FunctionBuilder, Value
from tricore.compiler.llvm.target import Target, host
from tricore.language.expression import COMPARISONS, INTRINSICS, LIBM
from tricore.language.graph import Kind, Node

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
    "left_shift": (None, "shl"),
    "right_shift": (None, "ashr"),
}
_ON_BITS = {
    "bits_and": "and_",
    "bits_or": "or_",
    "bits_xor": "xor",
    "bits_add": "add",
    "bits_left": "shl",
    "bits_right": "lshr",
}
_RARE_CALLS = {"sin_where": "sin", "cos_where": "cos"}


def is_magnitude(n: Node) -> bool:
    """Whether a real's sign bit is surely clear. Such reals have the order of their bits, in which NaN comes last."""
    return n.kind == "real" and (n.op == "absolute" or (n.op == "maximum" and all(map(is_magnitude, n.args))))


def suffix(vector: Value) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


class Vectors:
    """Builds operations on the target's widest vectors."""

    def __init__(self, code: FunctionBuilder, itemsize: int, target: Target) -> None:
        self.code, self.builder, self.itemsize = code, code.builder, itemsize
        self.lanes = target.vector_bytes // itemsize
        self.registers = 32 if target.has_avx512 or target.is_arm else 16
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
        return self.code.splat(scalar, self.lanes)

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
            winner = builder.select(wins, a, b)  # This is one instruction on x86, and gives b if either is NaN.
            return builder.select(self.apply("not_equal", a, a), a, winner) if real else winner
        if op == "larger_magnitude":
            integers = ir.VectorType(ir.IntType(8 * self.itemsize), self.lanes)
            return builder.bitcast(self.apply("maximum", *(builder.bitcast(arg, integers) for arg in args)), type)
        if op == "absolute" and not real:
            return self.apply("maximum", args[0], builder.neg(args[0]))
        if op in INTRINSICS:
            return self.code.call(f"llvm.{INTRINSICS[op]}.{suffix(type)}", type, *args)
        if op == "real":
            return builder.sitofp(args[0], self.real)
        if op == "int":
            words = ir.VectorType(WORD, self.lanes)
            return self.code.call(f"llvm.fptosi.sat.{suffix(words)}.{suffix(type)}", words, *args)
        if op in _ON_BITS:
            return self._on_bits(_ON_BITS[op], *args)
        if op == "wide_product":
            return builder.mul(*(builder.and_(arg, self.constant(0xFFFFFFFF, "int")) for arg in args))
        if op == "small_real":
            return builder.sitofp(builder.trunc(args[0], ir.VectorType(INT, self.lanes)), self.real)
        if op in _RARE_CALLS:
            return self._rare_call(_RARE_CALLS[op], *args)
        return self._by_lane(LIBM[op], args)

    def _on_bits(self, instruction: str, a: Value, b: Value) -> Value:
        builder = self.builder
        integers = ir.VectorType(ir.IntType(8 * self.itemsize), self.lanes) if a.type == self.real else a.type
        b = builder.bitcast(b, integers) if b.type == self.real else builder.trunc(b, integers)
        return builder.bitcast(getattr(builder, instruction)(builder.bitcast(a, integers), b), a.type)

    def _rare_call(self, function: str, condition: Value, x: Value, otherwise: Value) -> Value:
        """A function of the C library in the lanes where a condition holds. It is called only if there are any."""
        builder, result = self.builder, self.code.cell(self.real)
        builder.store(otherwise, result)
        is_wanted = self.code.call(f"llvm.vector.reduce.or.{suffix(condition.type)}", BIT, condition)
        with builder.if_then(is_wanted, likely=False):
            builder.store(builder.select(condition, self._by_lane(function, (x,)), otherwise), result)
        return builder.load(result)

    def _by_lane(self, function: str, args: tuple[Value, ...]) -> Value:
        function, result = function + "f" * (self.itemsize == 4), self.real(ir.Undefined)
        for lane in map(INT, range(self.lanes)):
            scalars = [self.builder.extract_element(arg, lane) for arg in args]
            result = self.builder.insert_element(result, self.code.call(function, self.real.element, *scalars), lane)
        return result
