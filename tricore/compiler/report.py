"""The compiler's report on a kernel: its accesses, its slow operations, and the transformations of its loops."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tricore.axes import along
from tricore.compiler import cache, passes
from tricore.compiler.llvm import jit
from tricore.compiler.llvm.emitter import emitted
from tricore.compiler.llvm.memory_access import moves_whole
from tricore.compiler.llvm.target import Target
from tricore.compiler.llvm.transformations import Decision, jamming, unrolling
from tricore.compiler.stencil import Stencil, lowered
from tricore.language.expression import LIBM
from tricore.language.field_type import INTEGER_SIZES
from tricore.language.graph import Node, moved, walk

_ON_A_GPU = Decision(False, False, 1, "on a GPU, the emitter shapes its own loops")


def spills(assembly: str) -> int:
    """The most vectors that any innermost loop puts on the stack, by LLVM's comments."""
    counts: Counter[str] = Counter()
    innermost = set()
    for block in re.split(r"^(?=\.LBB|(?:#|//) %bb\.)", assembly, flags=re.M):
        if header := re.match(r"\.L(BB\w+):(?s:.*?)This Inner Loop Header", block):
            innermost.add(header[1])
        if loop := header or re.search(r"in Loop: Header=(\w+)", block):
            counts[loop[1]] += len(re.findall(r"\b(?:16|32|64)-byte (?:Folded )?Spill", block))
    return max((counts[loop] for loop in innermost), default=0)


def _spills(stencil: Stencil, target: Target) -> int:
    text, _ = emitted(stencil, target)
    return cache.emitted(("spills", target, text), lambda: spills(jit.assembly(text, target)))


def _loads(roots: Sequence[Node]) -> list[Node]:
    return [n for n in walk(roots) if n.op == "load"]


def _accesses(stencil: Stencil, roots: Sequence[Node]) -> list[dict[str, int]]:
    """Count each field's reads and writes at one point."""
    reads, writes = [n.value.array for n in _loads(roots)], [array for array, _ in stencil.trace.stores]
    return [
        {
            "components_used": len({array for array in reads + writes if array.slot == slot}),
            "reads": sum(array.slot == slot for array in reads),
            "writes": sum(array.slot == slot for array in writes),
            "stride": strides[2] // INTEGER_SIZES.get(stencil.trace.integer_dtype(slot), stencil.itemsize),
        }
        for slot, (_, strides) in enumerate(stencil.strides)
    ]


def _staging(stencil: Stencil, rings: int) -> Decision:
    if rings:
        return Decision(True, True, rings, "inner derivatives are computed once, into rings")
    is_legal = any(n.op == "shift" for n in walk(stencil.trace.roots))
    return Decision(False, is_legal, 0, "it was turned off" if is_legal else "it has no derivative of a derivative")


def _reciprocals(removed: int, avoidable: int) -> Decision:
    if removed:
        return Decision(True, True, removed, "it was turned on")
    reason = "it changes rounding, so it is done only when set" if avoidable else "no divisor is shared or constant"
    return Decision(False, avoidable > 0, 0, reason)


def describe(stencil: Stencil, target: Target | None, divisions_removed: int) -> dict[str, Any]:
    """The report, with counts for one point. `target` is None for a GPU."""
    trace = stencil.walls.without_held(stencil.trace) if target else stencil.trace  # A CPU sets those after its loops.
    stages, roots = lowered(replace(stencil, trace=trace), target is None or target.has_fma)
    everything = [body for stage in stages for body in stage.rings.values()] + roots
    inner, fields = Counter(n.op for n in passes.along_rows(everything)), _accesses(stencil, everything)
    divisions, calls = passes.divisions(stencil.trace.roots), sum(inner[name] for name in LIBM)
    avoidable = divisions - passes.divisions(passes.with_reciprocals(stencil.trace.roots))
    lanes = target.vector_bytes // stencil.itemsize if target else None
    strides = [field["stride"] for field in fields if field["components_used"]]
    decisions = {
        "unroll": unrolling(stencil, everything, stencil.unroll) if target else _ON_A_GPU,
        "jam": jamming(stencil, roots, stencil.jam) if target else _ON_A_GPU,
        "stage": _staging(stencil, sum(len(stage.rings) for stage in stages)),
        "reciprocals": _reciprocals(divisions_removed, avoidable),
    }
    transformations = {name: decision._asdict() for name, decision in decisions.items()}
    transformations["jam"]["preferred"] = jamming(stencil, roots, None).factor if target else 1
    transformations["unroll"]["preferred"] = unrolling(stencil, everything, None).factor if target else 1
    two_planes = [] if stages else roots + [moved(root, along(0, 1)) for root in roots]
    return {
        "fields": fields,
        "divisions": inner["divide"],
        "avoidable_divisions": avoidable,
        "square_roots": inner["sqrt"],
        "library_calls": calls,
        "vector_width": lanes,
        "vectorized": lanes is None or (not calls and all(moves_whole(stride, lanes) for stride in strides)),
        "operations": len(walk(everything)),
        "shared_loads": 0 if stages else len(_loads(roots)) - len(_loads(two_planes)) / 2,
        "spills": _spills(stencil, target) if target else None,
        "transformations": transformations,
    }
