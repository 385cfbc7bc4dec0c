"""Find sends whose buffer the program packs by hand, for the advice. The source is parsed, and is not stored."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tricore_instrumentation.record import sites

_MOST_BYTES = 1 << 19
#: The seconds by which a file server's clock may be ahead of this node's.
_SKEW = 2
_SENDS = re.compile(r"I?[bsr]?send(recv)?", re.I)
_COPIERS = {"copy", "ascontiguousarray", "array", "flatten", "ravel", "tobytes", "concatenate", "stack", "hstack"}
_LOOPS = ast.For, ast.While


def _called(node: ast.AST) -> str:
    match node:
        case ast.Call(ast.Attribute(attr=name) | ast.Name(name)):
            return name
    return ""


def _access_pattern(value: ast.expr, is_copied: bool) -> str:
    """If `value` only copies part of an array, how it reads it: "contiguous", "strided" or "loop". Otherwise empty."""
    match value:
        case ast.Subscript(slice=index) if is_copied:
            axes = index.elts if isinstance(index, ast.Tuple) else [index]
            is_rows = not isinstance(axes[0], ast.Slice) and all(isinstance(axis, ast.Slice) for axis in axes[1:])
            is_plain = not any(isinstance(axis, ast.Slice) and axis.step for axis in axes)
            return "contiguous" if is_plain and (is_rows or len(axes) == 1) and len(axes) < 3 else "strided"
        case ast.ListComp(ast.Subscript()):
            return "loop"
        case ast.List(parts) | ast.Tuple(parts) if is_copied and parts:
            return max(_access_pattern(part, True) for part in parts)
        case ast.Call(function, arguments) if _called(value) in _COPIERS:
            owner = [function.value] if isinstance(function, ast.Attribute) else []
            return max((_access_pattern(source, True) for source in owner + arguments[:1]), default="")
    return ""


def _fills(node: ast.AST, buffer: str) -> Iterator[tuple[int, str]]:
    """Yield the line and the access pattern of each statement that assigns to the buffer."""
    match node:
        case ast.Assign(targets, value):
            for target in targets:
                is_many = isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)
                pairs = zip(target.elts, value.elts, strict=False) if is_many else [(target, value)]  # type: ignore[attr-defined]
                for name, given in pairs:
                    if ast.unparse(name) == buffer:
                        yield node.lineno, _access_pattern(given, False)
                    elif isinstance(name, ast.Subscript) and ast.unparse(name.value) == buffer:
                        how, is_slice = _access_pattern(given, True), re.search(r":|\.\.\.", ast.unparse(name.slice))
                        yield node.lineno, how if is_slice or not how else "element"
        case ast.Call(_, [target, given, *_]) if _called(node) == "copyto" and ast.unparse(target) == buffer:
            yield node.lineno, _access_pattern(given, True)


def _covers(node: ast.AST, line: int) -> bool:
    return getattr(node, "lineno", 0) <= line <= getattr(node, "end_lineno", 0)


def packing(program: ast.Module, name: str, line: int) -> tuple[str, int]:
    """The access pattern and the line of the copy that fills the buffer of the send `name` on `line`, if any does."""
    calls = (node for node in ast.walk(program) if isinstance(node, ast.Call) and _called(node) == name)
    call = next((node for node in calls if _covers(node, line)), None)
    named = [k.value for k in call.keywords if k.arg in ("buf", "sendbuf", "obj", "sendobj")] if call else []
    if not call or not (buffer := next(iter([*call.args, *named]), None)):
        return "", 0
    buffer = buffer.elts[0] if isinstance(buffer, ast.List | ast.Tuple) and buffer.elts else buffer
    if how := _access_pattern(buffer, False):
        return how, line
    around = [n for n in ast.walk(program) if isinstance(n, (ast.FunctionDef, *_LOOPS)) and _covers(n, line)]
    scope = next((n for n in reversed(around) if isinstance(n, ast.FunctionDef)), around[0] if around else program)
    fills = [fill for node in ast.walk(scope) for fill in _fills(node, ast.unparse(buffer)) if fill[0] <= line]
    where, how = max(fills, default=(0, ""))
    if any(isinstance(n, _LOOPS) and not _covers(n, where) for n in around if n.lineno >= getattr(scope, "lineno", 0)):
        return "", 0  # It is filled once, and sent many times.
    if how == "element":
        is_looped = any(isinstance(n, _LOOPS) and _covers(n, where) and not _covers(n, line) for n in ast.walk(scope))
        how = "loop" * is_looped
    return how, where


def facts(folder: Path, began: float) -> list[tuple[str, int, str, int]]:
    """Each send's file, line and `packing`. A file that has changed since the run `began` is left out."""
    sends: dict[str, set[tuple[str, int]]] = {}
    for site in sites.all_sites:
        if site.kind == "mpi" and _SENDS.fullmatch(site.name):
            sends.setdefault(site.source[0], set()).add((site.name, site.source[1]))
    found = []
    for file, calls in sends.items():
        with suppress(OSError, ValueError, SyntaxError, RecursionError), warnings.catch_warnings(action="ignore"):
            status = (path := folder / file).stat()
            if path.is_file() and status.st_size < _MOST_BYTES and status.st_mtime < began + _SKEW:
                program = ast.parse(path.read_bytes())
                found += [(file, line, *packing(program, name, line)) for name, line in sorted(calls)]
    return found
