"""Find, in a program's source, the copy that fills the buffer of a send. The source is parsed, and never run."""

import ast
import re
import warnings
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tricore_instrumentation.advice.expressions import Missing
from tricore_instrumentation.advice.subjects import Subject

_MOST_BYTES = 1 << 21
#: A run's start is known to the second, and a file server's clock may differ a little.
_SLACK = 2
_SENDS = re.compile(r"I?[bsr]?send(recv)?", re.I)
_COPIERS = {"copy", "ascontiguousarray", "array", "flatten", "ravel", "tobytes", "concatenate", "stack", "hstack"}
_LOOPS = ast.For, ast.While


class Packing(NamedTuple):
    how: str
    line: int


@lru_cache(maxsize=32)
def _parsed(text: bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


def _program(subject: Subject) -> ast.Module:
    survey, path = subject.survey, Path(subject.survey.absolute(subject.site.file))
    try:
        if path.suffix == ".py" and path.is_file() and path.stat().st_size < _MOST_BYTES:
            if path.stat().st_mtime > datetime.fromisoformat(survey.facts["started"]).timestamp() + _SLACK:
                raise Missing(f"{path.name} as it was at the run")
            return _parsed(path.read_bytes())
    except (OSError, ValueError, KeyError, SyntaxError, RecursionError, MemoryError):
        pass
    raise Missing(f"the Python source of {subject.name}")


def _called(node: ast.AST) -> str:
    match node:
        case ast.Call(ast.Attribute(attr=name) | ast.Name(name)):
            return name
    return ""


def _read(value: ast.expr, is_copied: bool) -> str:
    """How a value that is only a copy of a part of an array reads it. Anything computed is no packing."""
    match value:
        case ast.Subscript(slice=index) if is_copied:
            axes = index.elts if isinstance(index, ast.Tuple) else [index]
            is_rows = not isinstance(axes[0], ast.Slice) and all(isinstance(own, ast.Slice) for own in axes[1:])
            is_plain = not any(isinstance(own, ast.Slice) and own.step for own in axes)
            return "contiguous" if is_plain and (is_rows or len(axes) == 1) and len(axes) < 3 else "strided"
        case ast.ListComp(ast.Subscript()):
            return "loop"
        case ast.List(parts) | ast.Tuple(parts) if is_copied and parts:
            return max(_read(part, True) for part in parts)
        case ast.Call(function, arguments) if _called(value) in _COPIERS:
            owner = [function.value] if isinstance(function, ast.Attribute) else []
            return max((_read(own, True) for own in owner + arguments[:1]), default="")
    return ""


def _fills(node: ast.AST, buffer: str) -> Iterator[tuple[int, str]]:
    """Each statement that gives the buffer its values, as its line and how it packs, if it does."""
    match node:
        case ast.Assign(targets, value):
            for target in targets:
                is_many = isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)
                pairs = zip(target.elts, value.elts, strict=False) if is_many else [(target, value)]  # type: ignore[attr-defined]
                for own, given in pairs:
                    if ast.unparse(own) == buffer:
                        yield node.lineno, _read(given, False)
                    elif isinstance(own, ast.Subscript) and ast.unparse(own.value) == buffer:
                        how, is_slice = _read(given, True), re.search(r":|\.\.\.", ast.unparse(own.slice))
                        yield node.lineno, how if is_slice or not how else "element"
        case ast.Call(_, [target, given, *_]) if _called(node) == "copyto" and ast.unparse(target) == buffer:
            yield node.lineno, _read(given, True)


def _holds(node: ast.AST, line: int) -> bool:
    return getattr(node, "lineno", 0) <= line <= getattr(node, "end_lineno", 0)


def _packing(program: ast.Module, name: str, line: int) -> Packing | None:
    call = next(
        (n for n in ast.walk(program) if isinstance(n, ast.Call) and _called(n) == name and _holds(n, line)), None
    )
    named = [own.value for own in call.keywords if own.arg in ("buf", "sendbuf", "obj", "sendobj")] if call else []
    if not call or not (buffer := next(iter([*call.args, *named]), None)):
        return None
    buffer = buffer.elts[0] if isinstance(buffer, ast.List | ast.Tuple) and buffer.elts else buffer
    if how := _read(buffer, False):
        return Packing(how, line)
    around = [n for n in ast.walk(program) if isinstance(n, (ast.FunctionDef, *_LOOPS)) and _holds(n, line)]
    scope = next((n for n in reversed(around) if isinstance(n, ast.FunctionDef)), around[0] if around else program)
    fills = [fill for node in ast.walk(scope) for fill in _fills(node, ast.unparse(buffer)) if fill[0] <= line]
    where, how = max(fills, default=(0, ""))
    if how == "element":
        is_looped = any(isinstance(n, _LOOPS) and _holds(n, where) and not _holds(n, line) for n in ast.walk(scope))
        how = "loop" * is_looped
    return Packing(how, where) if how else None


def packing_for(subject: Subject) -> Packing | None:
    if subject.scope != "call" or subject.site.kind != "mpi" or not _SENDS.fullmatch(subject.name.removeprefix("MPI_")):
        return None
    try:
        return _packing(_program(subject), subject.name, subject.site.line)
    except RecursionError:
        raise Missing(f"the Python source of {subject.name}") from None
