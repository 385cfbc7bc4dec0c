"""Write LLVM IR with Python's operators and `with` blocks, on top of llvmlite's builder."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from llvmlite import ir

BIT, BYTE, INT, WORD = (ir.IntType(bits) for bits in (1, 8, 32, 64))
POINTER, VOID, DOUBLE = ir.PointerType(), ir.VoidType(), ir.DoubleType()
REALS = {4: ir.FloatType(), 8: DOUBLE}
ROUTINE_NAME = "routine"

Value = Any
"""An llvmlite value."""


def _binary(instruction: str) -> Callable[["Word", "Word | int"], "Word"]:
    return lambda a, b: Word(a.code, getattr(a.code.builder, instruction)(a.value, word(b)))


def _comparison(symbol: str) -> Callable[["Word", "Word | int"], "Word"]:
    return lambda a, b: Word(a.code, a.code.builder.icmp_signed(symbol, a.value, word(b)))


def word(x: "Word | int") -> Value:
    return x.value if isinstance(x, Word) else WORD(x)


class Word:
    """A 64-bit integer, an address or a comparison's result. As an address, it indexes an array of words."""

    def __init__(self, code: "FunctionBuilder", value: Value) -> None:
        self.code, self._value = code, value

    @property
    def value(self) -> Value:
        return self._value

    __add__ = __radd__ = _binary("add")
    __mul__ = __rmul__ = _binary("mul")
    __sub__, __floordiv__, __mod__ = _binary("sub"), _binary("sdiv"), _binary("srem")  # These truncate.
    __and__, __or__ = _binary("and_"), _binary("or_")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = map(_comparison, ("==", "!="))  # type: ignore[assignment]

    def __bool__(self) -> bool:
        raise TypeError("A Word has no value until the code runs: use FunctionBuilder.when.")

    @property
    def pointer(self) -> Value:
        return self.code.builder.inttoptr(self.value, POINTER)

    def load(self, type: Value, align: int | None = None) -> Value:
        return self.code.builder.load(self.pointer, typ=type, align=align)

    def store(self, value: Value, align: int | None = None) -> None:
        self.code.builder.store(value, self.pointer, align=align)

    def __getitem__(self, index: "Word | int") -> "Word":
        return Word(self.code, (self + 8 * index).load(WORD))

    def __setitem__(self, index: "Word | int", value: "Word | int") -> None:
        (self + 8 * index).store(word(value))

    def vector(self, index: int) -> list["Word"]:
        return [self[index + axis] for axis in range(3)]

    def acquire(self, index: int) -> "Word":
        """Read a word that other threads write."""
        return Word(self.code, self.code.builder.load_atomic((self + 8 * index).pointer, "seq_cst", 8, typ=WORD))

    def release(self, index: int, value: "Word | int") -> None:
        """Write a word, after everything that this thread wrote before is visible."""
        pointer = self.code.builder.inttoptr((self + 8 * index).value, WORD.as_pointer())
        self.code.builder.store_atomic(word(value), pointer, "release", 8)

    def atomic(self, operation: str, index: int, value: "Word | int") -> "Word":
        """Do `add`, `min` or `xchg` on a word, as a full memory barrier. Returns the word's old value."""
        old = self.code.builder.atomic_rmw(operation, (self + 8 * index).pointer, word(value), "seq_cst")
        return Word(self.code, old)


class Variable(Word):
    @property
    def value(self) -> Value:
        return self.code.builder.load(self._value, typ=WORD)

    def set(self, value: Word | int) -> None:
        self.code.builder.store(word(value), self._value)


def dot(indices: Sequence[Word], strides: Sequence[Word | int]) -> Word:
    return indices[0] * strides[0] + indices[1] * strides[1] + indices[2] * strides[2]


class FunctionBuilder:
    """An LLVM function under construction. It takes 64-bit words and returns nothing."""

    def __init__(self, module: ir.Module, name: str, arguments: int) -> None:
        self.module = module
        self.function = ir.Function(module, ir.FunctionType(VOID, [WORD] * arguments), name)
        self.function.attributes.add("nounwind")
        self.arguments = [Word(self, argument) for argument in self.function.args]
        self._entry = ir.IRBuilder(self.function.append_basic_block())
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self._entry.position_before(self._entry.branch(self.builder.block))

    def finish(self) -> None:
        self.builder.ret_void()

    def cell(self, type: Value) -> Value:
        """Space on the stack, which LLVM turns into a register."""
        return self._entry.alloca(type)

    def splat(self, scalar: Value, lanes: int) -> Value:
        """A vector that has one value in all its lanes."""
        vector = ir.VectorType(scalar.type, lanes)
        if isinstance(scalar, ir.Constant):
            return vector([scalar] * lanes)
        first = self.builder.insert_element(vector(ir.Undefined), scalar, INT(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(INT, lanes)(None))

    def variable(self, initial: Word | int) -> Variable:
        variable = Variable(self, self.cell(WORD))
        variable.set(initial)
        return variable

    def choose(self, condition: Word, a: Word | int, b: Word | int) -> Word:
        return Word(self, self.builder.select(condition.value, word(a), word(b)))

    def least(self, a: Word, b: Word | int) -> Word:
        return self.choose(a < b, a, b)

    def most(self, a: Word, b: Word | int) -> Word:
        return self.choose(a > b, a, b)

    def opaque(self, value: Value) -> Value:
        """The same value, in a register, with its history hidden from the optimiser."""
        return self.builder.asm(ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], False)

    def call(self, name: str, result: Value, *arguments: Value) -> Value:
        """Call an intrinsic, a function of the C library or one of this module."""
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return self.builder.call(function, arguments)

    def call_address(self, address: Word, *arguments: Word) -> None:
        signature = ir.FunctionType(VOID, [WORD] * len(arguments))
        pointer = self.builder.inttoptr(address.value, signature.as_pointer())
        self.builder.call(pointer, [argument.value for argument in arguments])

    def when(self, condition: Word, likely: bool | None = None) -> AbstractContextManager[object]:
        block: AbstractContextManager[object] = self.builder.if_then(condition.value, likely)
        return block

    @contextmanager
    def forever(self) -> Iterator[Callable[[Word], None]]:
        """Emit an endless loop. It yields a function that emits a break on a condition."""
        top, end = self.function.append_basic_block(), self.function.append_basic_block()

        def leave_if(condition: Word) -> None:
            rest = self.function.append_basic_block()
            self.builder.cbranch(condition.value, end, rest)
            self.builder.position_at_end(rest)

        self.builder.branch(top)
        self.builder.position_at_end(top)
        yield leave_if
        self.builder.branch(top)
        self.builder.position_at_end(end)

    @contextmanager
    def loop(self, lo: Word | int, hi: Word | int, stride: Word | int = 1) -> Iterator[Word]:
        counter = self.variable(lo)
        with self.forever() as leave_if:
            index = Word(self, counter.value)
            leave_if(index >= hi)
            yield index
            counter.set(index + stride)


class Routine(FunctionBuilder):
    """A function on the points from `lo` up to `hi`. Kernels, copies, sources and receivers all have this signature."""

    def __init__(self) -> None:
        super().__init__(ir.Module(), ROUTINE_NAME, 10)
        #: The call's numbers and fields, a word each. A field is the address that its point (0, 0, 0) would have.
        self.operands = self.arguments[0]
        #: The address of the routine's table, such as a `CopyRow`. Kernels have none.
        self.table = self.arguments[1]
        #: The thread's scratch memory, and the tile's partial results of reductions.
        self.scratch, self.totals = self.arguments[2:4]
        self.lo, self.hi = self.arguments[4:7], self.arguments[7:]

    def text(self) -> str:
        self.finish()
        return str(self.module)
