"""Take out of an adjoint's graph the work that a reverse sweep does twice. This changes only the rounding."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce

from tricore.gradients.graphs import Term, Terms, collapsed, weighted_sum
from tricore.language.graph import Node, node, rebuilt, rewrite, walk

#: A sign, and the factors of a product.
_Product = tuple[float, list[Node]]
_SIGNS = {"add": (1.0, 1.0), "subtract": (1.0, -1.0), "negative": (-1.0,)}


def _ratio(a: float, b: float) -> str:
    """A quotient, without the digit that rounding decides."""
    return f"{a / b + 0.0:.15g}"


def with_shared_stencils(afar: Mapping[Node, Terms], centres: Mapping[Node, Terms]) -> dict[Node, Terms]:
    """Add up the terms that are spread by the same stencil, so that the stencil is applied once.

    `afar` has the adjoints of the reads at offsets, and `centres` those of the same arrays' reads at the point. What
    belongs to such a stencil is taken out of `centres`, and is in the result.
    """
    stencils: dict[Term, dict[Node, float]] = defaultdict(dict)
    for n, terms in afar.items():
        for term in (term for term, weight in terms.items() if weight):
            stencils[term][n] = terms[term]
    alike: dict[object, Terms] = defaultdict(dict)
    for term, stencil in stencils.items():
        scale = next(iter(stencil.values()))
        alike[tuple((n, _ratio(weight, scale)) for n, weight in stencil.items())][term] = scale

    found: dict[Node, Terms] = defaultdict(dict)
    for scales in alike.values():
        first = next(iter(scales))
        for n, terms in centres.items():
            if first in terms and len({_ratio(terms.get(term, 0.0), scale) for term, scale in scales.items()}) == 1:
                stencils[first][n], *_ = (terms.pop(term, 0.0) for term in scales)
        [shared] = collapsed({term: scale / scales[first] for term, scale in scales.items()})
        for n, weight in stencils[first].items():
            found[n][shared] = found[n].get(shared, 0.0) + weight
    return dict(found)


def simplified(roots: Sequence[Node]) -> list[Node]:
    return _factored(_with_one_order(roots))


def _with_one_order(roots: Sequence[Node]) -> list[Node]:
    """Compute a·b and b·a once, and likewise a − b and b − a. Two neighbours have both for the link between them."""
    seen: dict[object, Node] = {}

    def rule(old: Node, args: list[Node]) -> Node:
        new = rebuilt(old, args)
        if old.op not in ("add", "subtract", "multiply") or old.kind != "real":
            return new
        first = seen.setdefault((old.op, frozenset(args)), new)
        return node("negative", first) if old.op == "subtract" and first is not new else first

    return rewrite(roots, rule)


def _factored(roots: Sequence[Node]) -> list[Node]:
    """Turn z·a + z·b into z·(a + b), where nothing else uses those products."""
    order = walk(roots)
    users = Counter([*roots, *(arg for n in order for arg in n.args)])
    inner_sums = {arg for n in order if n.op in _SIGNS for arg in n.args if users[arg] == 1}
    sums: dict[Node, list[_Product]] = {}

    def rule(old: Node, args: list[Node]) -> Node:
        if old.kind != "real" or old.op not in (*_SIGNS, "multiply"):
            return rebuilt(old, args)
        operands = [(users[a] == 1 and sums.get(a)) or [(1.0, [x])] for a, x in zip(old.args, args, strict=True)]
        if old.op == "multiply":
            (s, left), (t, right) = (p[0] if len(p) == 1 else (1.0, [x]) for p, x in zip(operands, args, strict=True))
            sums[old] = [(s * t, left + right)]
            return rebuilt(old, args)
        sums[old] = [(s * t, xs) for s, products in zip(_SIGNS[old.op], operands, strict=True) for t, xs in products]
        return _sum(sums[old]) if old not in inner_sums and _common_factor(sums[old]) else rebuilt(old, args)

    return rewrite(roots, rule)


def _common_factor(products: Sequence[_Product]) -> Node | None:
    counts = Counter(x for _, xs in products if len(xs) > 1 for x in dict.fromkeys(xs) if x.op != "const")
    return next((x for x, count in counts.most_common(1) if count > 1), None)


def _sum(products: Sequence[_Product]) -> Node:
    while common := _common_factor(products):
        sharing, others = list[_Product](), list[_Product]()
        for sign, xs in products:
            if len(xs) > 1 and common in xs:
                sharing.append((sign, xs[: xs.index(common)] + xs[xs.index(common) + 1 :]))
            else:
                others.append((sign, xs))
        products = [*others, (1.0, [common, _sum(sharing)])]
    return weighted_sum((reduce(lambda a, b: node("multiply", a, b), xs), sign) for sign, xs in products)
