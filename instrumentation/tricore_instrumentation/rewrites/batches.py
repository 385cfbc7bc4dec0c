"""Wrap a time loop in `with grid.batch():`, so that its steps can be tiled in time."""

import ast
import builtins
import sys
from collections.abc import Iterator

from tricore_instrumentation.rewrites.messages import method
from tricore_instrumentation.rewrites.source import Change, Declined, Edit, Obstacle, Source, last_line
from tricore_instrumentation.rewrites.symbol_table import LOOPS, SymbolTable, passed, quoted

_Loop = ast.For | ast.While
_KERNELS = {"tricore.kernel", "tricore.external"}
#: Packages that are trusted never to call a field's `local`.
_TRUSTED = {"matplotlib", "mpi4py", "numpy", "scipy", "tqdm", "tricore", *sys.stdlib_module_names}


def batch_loop(source: Source, line: int) -> Change | Declined:
    """Batch the time loop that holds a line, or that calls the kernel or function that holds it.

    Of nested loops, the outermost that can be batched is.
    """
    names = SymbolTable(source.tree)
    statements = (node for node in names.nodes if isinstance(node, ast.stmt))
    holders = [node for node in statements if _first_line(node) <= line <= last_line(node)]
    found: dict[_Loop, str] = {}
    declined = Declined(f"Line {line} is in no loop, and in no function that a loop of this file calls.", line)
    for nest in _nests(names, holders[-1], set()) if holders else ():
        for loop in reversed(nest):
            try:
                found[loop] = _grid(names, loop)
                break
            except Obstacle as obstacle:
                declined = obstacle.declined
    loops = sorted((loop for loop in found if not found.keys() & set(names.around(loop))), key=_first_line)
    if not loops:
        return declined
    edits = [edit for loop in loops for edit in _wrapped(source, loop, found[loop])]
    where = " and ".join(f"line {loop.lineno}" for loop in loops)
    return source.changed(edits, f"Put the loop on {where} in `with {found[loops[0]]}.batch():`.")


def _first_line(node: ast.stmt) -> int:
    return int(min(each.lineno for each in [node, *getattr(node, "decorator_list", [])]))


def _nests(names: SymbolTable, node: ast.AST, seen: set[ast.AST]) -> Iterator[list[_Loop]]:
    """The loops around a node, innermost first; or those around each call of its function."""
    function = node if isinstance(node, ast.FunctionDef) else names.scope(node)
    is_kernel = isinstance(function, ast.FunctionDef) and names.decorators(function) & _KERNELS
    loops = [each for each in [node, *names.around(node)] if isinstance(each, LOOPS)]
    if loops and not is_kernel and node is not function:
        yield loops
    elif isinstance(function, ast.FunctionDef) and function not in seen:
        for call in names.calls(function):
            yield from _nests(names, call, seen | {function})


def _reached(names: SymbolTable, loop: _Loop) -> list[ast.AST]:
    """The nodes of a loop, and of all code in this file that it may call by name, as a method or through a class."""
    nodes, seen = list(ast.walk(loop)), set[ast.AST]()
    methods = [n for n in names.nodes if isinstance(n, ast.FunctionDef) and isinstance(names.parents[n], ast.ClassDef)]
    for node in nodes:
        bindings = names.variable(node).bindings if isinstance(node, ast.Name) else []
        values = [names.value(binding) or binding for binding in bindings]
        for each in [*values, *(m for m in methods if isinstance(node, ast.Attribute) and m.name == node.attr)]:
            is_code = isinstance(each, ast.FunctionDef | ast.ClassDef | ast.Lambda | ast.Name | ast.Attribute)
            if is_code and each not in seen:
                seen.add(each)
                nodes += ast.walk(each)
    return nodes


def _kernel(names: SymbolTable, node: ast.AST) -> ast.FunctionDef | None:
    function = names.function(node.func) if isinstance(node, ast.Call) else None
    return function if function and names.decorators(function) & _KERNELS else None


def _grid(names: SymbolTable, loop: _Loop) -> str:
    """An expression for the grid whose batch can hold the loop. Raises `Obstacle` if the loop cannot be batched."""
    for node in names.around(loop):
        if isinstance(node, ast.With) and any(method(item.context_expr) == "batch" for item in node.items):
            raise Obstacle(node, "the loop is in a batch already.")
    if catcher := names.catcher(loop):
        raise Obstacle(catcher, f"{quoted(catcher)} could go on after an exception, with steps still queued.")
    inside, reached = set(ast.walk(loop)), _reached(names, loop)
    for node in reached:
        if isinstance(node, ast.Attribute) and node.attr == "local":
            raise Obstacle(node, f"{quoted(node)} is used, which is an error in a batch. Use gather() or edit().")
        if node in inside and isinstance(node, ast.Yield | ast.YieldFrom | ast.Await):
            raise Obstacle(node, "the loop hands control to other code, which would then run inside the batch.")
        if isinstance(node, ast.Call):
            _check_call(names, node, loop, inside)
    for call in reached:
        if isinstance(call, ast.Call) and (kernel := _kernel(names, call)):
            stored = [n.value for n in ast.walk(kernel) if isinstance(n, ast.Subscript)]
            bare = ast.Call(call.func, call.args, [word for word in call.keywords if word.arg != "over"])
            given = passed(bare, kernel) or {}
            for field in (given[n.id] for n in stored if isinstance(n, ast.Name) and n.id in given):
                if isinstance(field, ast.Name) and (grid := _owner(names, field, loop, inside)):
                    return grid
    raise Obstacle(loop, "the loop calls no kernel of this file on a field that is known to exist before it.")


def _is_foreign(names: SymbolTable, node: ast.expr, seen: frozenset[ast.AST] = frozenset()) -> bool:
    """Whether something may be code of a package that is not trusted, or an object that such code has made."""
    while isinstance(node, ast.Attribute | ast.Call | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    if name := names.dotted(node):
        return name.partition(".")[0] not in _TRUSTED and not hasattr(builtins, name)
    values = map(names.value, names.variable(node).bindings) if isinstance(node, ast.Name) else ()
    return any(value and value not in seen and _is_foreign(names, value, seen | {value}) for value in values)


def _check_call(names: SymbolTable, call: ast.Call, loop: _Loop, inside: set[ast.AST]) -> None:
    bindings = names.variable(call.func).bindings if isinstance(call.func, ast.Name) else []
    if _is_foreign(names, call.func) or any(isinstance(binding, ast.arg) for binding in bindings):
        raise Obstacle(call, f"{quoted(call.func)} may come from another file, and may call a field's local().")
    kernel = _kernel(names, call)
    is_external = kernel and "tricore.external" in names.decorators(kernel)
    reduces = kernel and any(isinstance(node, ast.Return) and node.value for node in kernel.body)
    if call in inside and (is_external or reduces or method(call) in ("gather", "set", "edit", "traces")):
        between = [node for node in names.around(call) if node in inside and node is not loop]
        has_inner_loop = any(isinstance(node, LOOPS) for node in inside - {loop})
        is_conditional = any(isinstance(node, ast.If) and call not in ast.walk(node.test) for node in between)
        if not has_inner_loop and not is_conditional:
            raise Obstacle(call, f"{quoted(call)} needs values in every step, which leaves a batch nothing to tile.")


def _owner(names: SymbolTable, field: ast.Name, loop: _Loop, inside: set[ast.AST]) -> str | None:
    """An expression for a field's grid that is valid just before the loop, or None."""
    variable = names.variable(field)
    if variable is not names.lookup(field.id, loop):  # A parameter of a function that the loop calls.
        if not isinstance(function := variable.scope, ast.FunctionDef):
            return None
        given = [(passed(call, function) or {}).get(field.id) for call in names.calls(function) if call in inside]
        return _owner(names, given[0], loop, inside) if given and isinstance(given[0], ast.Name) else None
    before = [b for b in variable.bindings if b not in inside and not isinstance(names.value(b), ast.Constant)]
    if variable.scope is names.scope(loop):
        holders = set(names.around(loop))
        before = [b for b in before if getattr(b, "lineno", 0) < loop.lineno and _block(names, b) in holders]
    for binding in before:
        match next(node for node in names.around(binding) if isinstance(node, ast.stmt)):
            case ast.Assign(value=ast.Call(func=ast.Attribute(value=ast.Name() as grid, attr="field" | "fields"))):
                owner = names.variable(grid)
                if owner is names.lookup(grid.id, loop) and len(owner.bindings) == 1:
                    return grid.id
    return f"{field.id}.grid" if before else None


def _block(names: SymbolTable, binding: ast.AST) -> ast.AST:
    """The innermost statement that decides whether a binding is made."""
    return next(n for n in names.around(binding) if hasattr(n, "body") and not isinstance(n, ast.With))


def _wrapped(source: Source, loop: _Loop, grid: str) -> Iterator[Edit]:
    indent = source.indent(loop) or ""
    extra = (source.indent(loop.body[0]) or "").removeprefix(indent) or ("\t" if "\t" in indent else "    ")
    texts = [n for n in ast.walk(loop) if isinstance(n, ast.Constant | ast.JoinedStr)]
    in_strings = {line for node in texts for line in range(node.lineno + 1, last_line(node) + 1)}
    stop = last_line(loop) + 1
    while stop <= len(source.lines) and source.lines[stop - 1].startswith(f"{indent}{extra}#"):
        stop += 1
    yield source.line_before(loop.lineno, f"{indent}with {grid}.batch():")
    for line in range(loop.lineno, stop):
        text = source.lines[line - 1]
        if line not in in_strings and text.strip() and text.startswith(indent):
            yield Edit(source.offset(line) + len(indent), source.offset(line) + len(indent), extra)
