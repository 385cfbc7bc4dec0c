"""Random programs: a grid, fields, kernels, sources and receivers, with two ways to run them.

An expression is a tree of tuples. `_traced` reads it as kernel code, and `_evaluated` as NumPy.
"""

import random
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np

import tricore as tc
from tests import reference
from tricore.runtime import point_taps
from tricore.schedule.decomposition import Axis

BINARY = ["add", "subtract", "multiply", "maximum", "minimum", "add", "subtract"]
REDUCTIONS = ["sum", "max", "min"]


@dataclass
class FieldSpec:
    components: int | None
    axes: tuple
    outside: str
    start: np.ndarray


@dataclass
class KernelSpec:
    statements: list
    """(field, component, expression)"""
    reductions: list
    over: tuple


@dataclass
class Program:
    """The last two fields are never written. The first two swap places after each step."""

    shape: tuple
    spacing: tuple
    periodic: tuple
    dtype: str
    steps: int
    fields: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    """Kernels, ("inject", field, component, scale) and ("record", field, component)."""
    cells: np.ndarray = None


def draw(seed):
    rng, values = random.Random(seed), np.random.default_rng(seed)
    ndim = rng.choice([1, 2, 2, 3, 3])
    longest = {1: 150, 2: 60, 3: 26}[ndim]
    shape = tuple(rng.randint(1, 5) if rng.random() < 0.15 else rng.randint(6, longest) for _ in range(ndim))
    spacing = tuple(rng.choice([2.0, 2.0, 3.0]) for _ in shape)
    periodic = tuple(rng.random() < 0.35 for _ in shape)
    program = Program(shape, spacing, periodic, rng.choice(["float32", "float64"]), rng.randint(1, 9))

    def add(components, axes, outside):
        size = [components or 1] + [n if axis in axes else 1 for axis, n in enumerate(shape)]
        program.fields.append(FieldSpec(components, axes, outside, values.uniform(-1, 1, size).astype(program.dtype)))

    everywhere, outsides = tuple(range(ndim)), ["zero", "zero", "edge"]
    pair = rng.choice([None, None, 2, 2]), everywhere, rng.choice(outsides)
    add(*pair), add(*pair)
    add(rng.choice([None, None, 1, 3, 4, 5, 9]), everywhere, rng.choice(outsides))
    add(None, everywhere, rng.choice(outsides))
    add(None, tuple(sorted(rng.sample(everywhere, rng.randint(1, ndim)))), rng.choice(outsides))

    program.calls = [_kernel(rng, program) for _ in range(rng.randint(1, 3))]
    for kind in rng.sample(["inject", "record"], rng.randint(0, 2)):
        target = rng.randrange(3)
        call = (kind, target, rng.randrange(program.fields[target].components or 1), rng.choice([None, 3, 4]))
        program.calls.insert(rng.randint(0, len(program.calls)), call)
    cells = values.uniform(0, np.subtract(shape, 1 - np.array(periodic)), (rng.randint(1, 5), ndim))
    program.cells = np.where(values.random(cells.shape) < rng.choice([0, 0.5, 1]), np.floor(cells), cells)
    if rng.random() < 0.4 and program.fields[0].outside == "zero" and not periodic[axis := rng.randrange(ndim)]:
        program.calls.insert(rng.randint(0, len(program.calls)), _sweep_in_place(ndim, axis))
    return program


def _sweep_in_place(ndim, axis):
    """Every other plane from those beside it, as in red-black relaxation."""
    beside = [("read", 0, 0, tuple(step * (a == axis) for a in range(ndim))) for step in (-1, 1)]
    over = tuple(slice(None, None, 2 if a == axis else 1) for a in range(ndim))
    return KernelSpec([(0, 0, (BINARY[0], *beside))], [], over)


def _kernel(rng, program):
    ndim = len(program.shape)
    arrays = [(f, c) for f, spec in enumerate(program.fields) for c in range(spec.components or 1)]
    written = rng.sample(arrays[:-2], rng.choice([1, 1, 2]))
    if rng.random() < 0.25 and len(whole := [a for a in arrays if a[0] == written[0][0]]) <= 4:
        written = whole
    radius = rng.choice([1, 1, 2, 5])

    def offset():
        return tuple(rng.randint(-radius, radius) if rng.random() < 0.6 else 0 for _ in range(ndim))

    def expression(size, derivatives):
        choice = rng.random()
        if size <= 1:
            if choice < 0.2:
                return rng.choice([("constant", rng.uniform(-1, 1)), ("number",), ("index", rng.randrange(ndim))])
            array = rng.choice([a for a in arrays if derivatives == 0 or a not in written])
            return ("read", *array, (0,) * ndim if array in written else offset())
        if choice < 0.3 and derivatives < 3:
            order = rng.choice([2, 2, 4, 6, 8, 10, 12, 14, 16] if derivatives == 0 else [2, 2, 4])
            kind = rng.choice(["d", "d", "d", "d2", "laplacian"])
            inner = expression(size - 1, derivatives + 1)
            return (kind, inner, rng.randrange(ndim), order, rng.choice([0, 0.5, -0.5]) if kind == "d" else 0)
        if choice < 0.4:
            return (rng.choice(["sin", "absolute", "negative"]), expression(size - 1, derivatives))
        left = rng.randint(1, size - 1)
        pair = expression(left, derivatives), expression(size - left, derivatives)
        if choice < 0.5:  # Conditions read what rounding cannot change.
            return ("where", ("read", rng.choice([3, 4]), 0, offset()), *pair)
        return (rng.choice(BINARY), *pair)

    def part(length):
        lo, hi = sorted([rng.randint(0, length), rng.randint(0, length)])
        return rng.choice([slice(None), slice(1, -1), slice(lo, hi), slice(lo % 3, None, rng.choice([2, 2, 3, 4, 19]))])

    return KernelSpec(
        [(*array, expression(rng.randint(2, 6), 0)) for array in written],
        [(rng.choice(REDUCTIONS), expression(2, 0)) for _ in range(rng.choice([0] * 8 + [1, 2]))],
        tuple(part(n) if rng.random() < 0.3 else slice(None) for n in program.shape),
    )


def _bounded(value):
    return value / (2 + abs(value))


def _traced(tree, fields, number):
    def go(subtree):
        return _traced(subtree, fields, number)

    match tree:
        case ("constant", value):
            return value + 0 * number
        case ("number",):
            return number
        case ("index", axis):
            return (tc.index(axis) % 7 - 3) / 3
        case ("read", f, component, offset):
            return fields[f][component][offset]
        case ("d", inner, axis, order, shift):
            return tc.d(go(inner), axis, order, shift)
        case ("d2", inner, axis, order, _):
            return tc.d2(go(inner), axis, order)
        case ("laplacian", inner, _, order, _):
            return tc.laplacian(go(inner), order)
        case ("where", condition, a, b):
            return tc.where(go(condition) > 0, go(a), go(b))
    return getattr(np, tree[0])(*map(go, tree[1:]))


def _evaluated(tree, program, state, number, place):
    def go(subtree, step=0, axis=0):
        moved = tuple(p + step * (a == axis) for a, p in enumerate(place))
        return _evaluated(subtree, program, state, number, moved)

    def difference(derivative, inner, axis, order, shift):
        terms = (w * go(inner, k, axis) for k, w in reference.weights(derivative, order, shift).items())
        return sum(terms) / program.spacing[axis] ** derivative

    match tree:
        case ("constant", value):
            return value
        case ("number",):
            return number
        case ("index", axis):
            return ((np.indices(program.shape)[axis] + place[axis]) % 7 - 3) / 3
        case ("read", f, component, offset):
            spec = program.fields[f]
            offset = [(o + p) * (a in spec.axes) for a, (o, p) in enumerate(zip(offset, place, strict=True))]
            return reference.at(state[f][component], offset, program.periodic, spec.outside)
        case ("d" | "d2" as kind, *arguments):
            return difference(1 if kind == "d" else 2, *arguments)
        case ("laplacian", inner, _, order, _):
            return sum(difference(2, inner, axis, order, 0) for axis in range(len(place)))
        case ("where", condition, a, b):
            return np.where(go(condition) > 0, go(a), go(b))
    return getattr(np, tree[0])(*map(go, tree[1:]))


def _user_shape(spec):
    return [spec.components] * (spec.components is not None) + [spec.start.shape[1 + axis] for axis in spec.axes]


def _spread(program, point):
    """A point's weights on the whole grid.

    Their fit magnifies rounding errors. So tricore's own weights along each axis are taken, once they are shown to be
    the reference's, and all that follows from them is held to the last few bits.
    """
    result, cells = np.ones(()), (point + 1) / program.spacing
    for cell, length, wraps in zip(cells, program.shape, program.periodic, strict=True):
        stamp, line = point_taps.taps_of(np.array([[cell]]), [Axis(length, 1, wraps)], None), np.zeros(length)
        indices = np.arange(stamp.lo.item(), stamp.hi.item())
        np.add.at(line, indices % length, stamp.weights[0, 0, : len(indices)])
        np.testing.assert_allclose(line, reference.weights_of_point(cell, length, wraps), rtol=0, atol=1e-9)
        result = np.multiply.outer(result, line)
    return result


def _amplitudes(program, step):
    return np.cos(np.arange(len(program.cells)) + step)


def with_numpy(program):
    """The fields and traces at the end, and the reductions on the way."""
    state, samples, reduced = [spec.start.astype(float) for spec in program.fields], [], []
    here = (0,) * len(program.shape)
    for step in range(program.steps):
        for call in program.calls:
            if isinstance(call, KernelSpec):

                def value(tree, number=step / 8, over=call.over):
                    return np.broadcast_to(_evaluated(tree, program, state, number, here), program.shape)[over]

                for f, component, tree in call.statements:
                    state[f][component][call.over] = _bounded(value(tree))
                for name, tree in call.reductions:
                    start = {"sum": 0, "max": -np.inf, "min": np.inf}[name]
                    reduced.append(getattr(np, name)(value(tree), initial=start))
                continue
            kind, f, component, scale = call
            spreads = [_spread(program, point) for point in program.cells * program.spacing - 1]
            if kind == "record":
                samples.append([(spread * state[f][component]).sum() for spread in spreads])
            else:
                added = np.tensordot(_amplitudes(program, step), spreads, 1)
                state[f][component] += added * (1 if scale is None else state[scale][0])
        state[:2] = state[1], state[0]
    arrays = [array.reshape(_user_shape(spec)) for array, spec in zip(state, program.fields, strict=True)]
    return [*arrays, np.reshape(samples, (-1, len(program.cells))).T], reduced


def _compiled(spec, program, stage):
    @tc.kernel(stage=stage)
    def drawn(number, *given):
        fields = [f if own.components else [f] for f, own in zip(given, program.fields, strict=True)]
        for f, component, tree in spec.statements:
            fields[f][component][...] = _bounded(_traced(tree, fields, number))
        return [getattr(tc, name)(_traced(tree, fields, number)) for name, tree in spec.reductions]

    return drawn


def storage_orders(rng):
    return rng.choices(["planar", "interleaved"], k=5)


def with_tricore(program, batched, stage, orders=("planar",) * 5, **layout):
    grid = tc.Grid(program.shape, program.spacing, -1.0, program.periodic, program.dtype, **layout)
    fields = [
        grid.field("f", spec.components, spec.axes, spec.outside, order)
        for spec, order in zip(program.fields, orders, strict=True)
    ]
    for f, spec in zip(fields, program.fields, strict=True):
        f.set(spec.start.reshape(_user_shape(spec)))
    points, reduced = grid.points(program.cells * program.spacing - 1), []
    kernels = [_compiled(call, program, stage) if isinstance(call, KernelSpec) else None for call in program.calls]

    with grid.batch() if batched else nullcontext():
        for step in range(program.steps):
            for kernel, call in zip(kernels, program.calls, strict=True):
                if kernel:
                    reduced += kernel(step / 8, *fields, over=call.over) or ()
                    continue
                kind, f, component, scale = call
                component = component if fields[f].components else None
                if kind == "record":
                    points.record(fields[f], component)
                else:
                    points.inject(fields[f], _amplitudes(program, step), scale and fields[scale], component)
            fields[:2] = fields[1], fields[0]
    return [*(f.gather() for f in fields), points.traces()], reduced
