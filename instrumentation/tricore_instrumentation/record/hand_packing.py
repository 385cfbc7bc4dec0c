"""Find, in the program's source, the copy that fills the buffer of each send. The source is parsed, and not kept."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tricore_instrumentation.record import sites

_MOST_BYTES = 1 << 19
#: In seconds. A file server's clock may be a little ahead.
_SKEW = 2
_SENDS = re.compile(r"I?[bsr]?send(recv)?", re.I)
_COPIERS = {"copy", "ascontiguousarray", "array", "flatten", "ravel", "tobytes", "concatenate", "stack", "hstack"}
_LOOPS = ast.For, ast.While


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


def packing(program: ast.Module, name: str, line: int) -> tuple[str, int]:
    """How the buffer of the send on this line is packed, if it is, and on which line."""
    call = next(
        (n for n in ast.walk(program) if isinstance(n, ast.Call) and _called(n) == name and _holds(n, line)), None
    )
    named = [own.value for own in call.keywords if own.arg in ("buf", "sendbuf", "obj", "sendobj")] if call else []
    if not call or not (buffer := next(iter([*call.args, *named]), None)):
        return "", 0
    buffer = buffer.elts[0] if isinstance(buffer, ast.List | ast.Tuple) and buffer.elts else buffer
    if how := _read(buffer, False):
        return how, line
    around = [n for n in ast.walk(program) if isinstance(n, (ast.FunctionDef, *_LOOPS)) and _holds(n, line)]
    scope = next((n for n in reversed(around) if isinstance(n, ast.FunctionDef)), around[0] if around else program)
    fills = [fill for node in ast.walk(scope) for fill in _fills(node, ast.unparse(buffer)) if fill[0] <= line]
    where, how = max(fills, default=(0, ""))
    if any(isinstance(n, _LOOPS) and not _holds(n, where) for n in around if n.lineno >= getattr(scope, "lineno", 0)):
        return "", 0  # It is filled once, and sent many times.
    if how == "element":
        is_looped = any(isinstance(n, _LOOPS) and _holds(n, where) and not _holds(n, line) for n in ast.walk(scope))
        how = "loop" * is_looped
    return how, where


def facts(folder: Path, began: float) -> list[tuple[str, int, str, int]]:
    """Each send's file and line, with its packing. A file that has changed since the run `began` is left out."""
    sends: dict[str, set[tuple[str, int]]] = {}
    for site in sites.everywhere:
        if site.kind == "mpi" and _SENDS.fullmatch(site.name):
            sends.setdefault(site.source[0], set()).add((site.name, site.source[1]))
    found = []
    for file, own in sends.items():
        with suppress(OSError, ValueError, SyntaxError, RecursionError), warnings.catch_warnings(action="ignore"):
            status = (path := folder / file).stat()
            if path.is_file() and status.st_size < _MOST_BYTES and status.st_mtime < began + _SKEW:
                program = ast.parse(path.read_bytes())
                found += [(file, line, *packing(program, name, line)) for name, line in sorted(own)]
    return found
