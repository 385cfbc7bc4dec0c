"""Loops over NumPy arrays as machine code, for the set-up of algebraic multigrid.

An `@array_routine` is written like the loops that it stands for. It runs once, to emit them, on stand-ins: `Items` for
an array, a `Word` for an integer, and for a dataclass the same class with stand-ins in its fields.
"""

import ctypes
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from functools import wraps
from typing import Any

import numpy as np
from llvmlite import ir

from tricore.compiler.cache import emitted
from tricore.compiler.llvm.builder import DOUBLE, REALS, ROUTINE_NAME, WORD, FunctionBuilder, Value, Word, word
from tricore.compiler.llvm.jit import Library


def _double(x: "Real | float") -> Value:
    return x.value if isinstance(x, Real) else DOUBLE(x)


def _arithmetic(instruction: str) -> Callable[["Real", "Real | float"], "Real"]:
    return lambda a, b: Real(a.code, getattr(a.code.builder, instruction)(a.value, _double(b)))


def _comparison(symbol: str) -> Callable[["Real", "Real | float"], Word]:
    return lambda a, b: Word(a.code, a.code.builder.fcmp_ordered(symbol, a.value, _double(b)))


class Real:
    """A double, as `Word` is an integer."""

    def __init__(self, code: FunctionBuilder, value: Value) -> None:
        self.code, self._value = code, value

    @property
    def value(self) -> Value:
        return self._value

    __add__ = __radd__ = _arithmetic("fadd")
    __mul__ = __rmul__ = _arithmetic("fmul")
    __sub__, __truediv__ = _arithmetic("fsub"), _arithmetic("fdiv")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __ne__ = _comparison("!=")  # type: ignore[assignment]

    def __rtruediv__(self, other: float) -> "Real":
        return Real(self.code, DOUBLE(other)) / self

    def __neg__(self) -> "Real":
        return Real(self.code, self.code.builder.fneg(self.value))


class RealVariable(Real):
    def __init__(self, code: FunctionBuilder, initial: Real | float) -> None:
        super().__init__(code, code.cell(DOUBLE))
        self.set(initial)

    @property
    def value(self) -> Value:
        return self.code.builder.load(self._value, typ=DOUBLE)

    def set(self, value: Real | float) -> None:
        self.code.builder.store(_double(value), self._value)


def where(condition: Word, a: Real | float, b: Real | float) -> Real:
    return Real(condition.code, condition.code.builder.select(condition.value, _double(a), _double(b)))


def least(a: Real, b: Real | float) -> Real:
    return where(a < b, a, b)


def most(a: Real, b: Real | float) -> Real:
    return where(a > b, a, b)


class Items:
    """A contiguous array of signed integers or of reals. Its items are read and written as `Word` or `Real`."""

    def __init__(self, address: Word, size: Word, dtype: np.dtype[Any]) -> None:
        self.size, self._address, self._itemsize = size, address, dtype.itemsize
        self._is_real = dtype.kind == "f"
        self._type = REALS[dtype.itemsize] if self._is_real else ir.IntType(8 * dtype.itemsize)

    def __getitem__(self, index: Word | int) -> Any:
        code, item = self._address.code, (self._address + self._itemsize * index).load(self._type)
        if self._is_real:
            return Real(code, code.builder.fpext(item, DOUBLE))
        return Word(code, code.builder.sext(item, WORD))

    def __setitem__(self, index: Word | int, value: Any) -> None:
        builder = self._address.code.builder
        item = builder.fptrunc(_double(value), self._type) if self._is_real else builder.trunc(word(value), self._type)
        (self._address + self._itemsize * index).store(item)


def array_routine(function: Callable[..., None]) -> Callable[..., None]:
    """Compile `function(code, *arguments)`. The result takes just the arguments, and leaves its results in arrays."""
    compiled: dict[tuple[str, ...], tuple[Library, Callable[..., None]]] = {}

    def emit(arguments: tuple[Any, ...], count: int) -> str:
        code = FunctionBuilder(ir.Module(), ROUTINE_NAME, count)
        words = iter(code.arguments)
        function(code, *(_stand_in(argument, words) for argument in arguments))
        code.finish()
        return str(code.module)

    @wraps(function)
    def call(*arguments: Any) -> None:
        leaves = [leaf for argument in arguments for leaf in _leaves(argument)]
        words = [w for x in leaves for w in ((x.ctypes.data, x.size) if isinstance(x, np.ndarray) else (int(x),))]
        assert all(x.flags.c_contiguous for x in leaves if isinstance(x, np.ndarray))
        if (kinds := tuple(x.dtype.str if isinstance(x, np.ndarray) else "" for x in leaves)) not in compiled:
            text = emitted((function.__module__, function.__name__, kinds), lambda: emit(arguments, len(words)))
            library, signature = Library(text), ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(words))
            compiled[kinds] = library, signature(library.address(ROUTINE_NAME))
        compiled[kinds][1](*words)

    return call


def _leaves(argument: Any) -> Iterator[Any]:
    if not is_dataclass(argument):
        yield argument
        return
    for field in fields(argument):
        yield from _leaves(getattr(argument, field.name))


def _stand_in(argument: Any, words: Iterator[Word]) -> Any:
    if isinstance(argument, np.ndarray):
        return Items(next(words), next(words), argument.dtype)
    if not is_dataclass(argument) or isinstance(argument, type):
        return next(words)
    return replace(argument, **{f.name: _stand_in(getattr(argument, f.name), words) for f in fields(argument)})
