"""The kernels that carry derivatives backwards through one kernel call.

The transpose of "read at +o, write at 0" is "read the adjoint at −o, write at 0", so they are ordinary kernels:

    margins     around the call's points: clear the temporary fields
    terms       on the call's points: stores in temporary fields those terms that the gather should not compute
    gather      around them: adds what comes from the call's reads at offsets
    folds       at each wall: add what the gather would have put beyond it
    pointwise   on the call's points: replaces the adjoints of what the call wrote, and sums those of its numbers

The last is done by the terms' kernel or the gather wherever it can be.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property, reduce

from tricore.axes import USED, ZERO, minus, plus
from tricore.box import Box, hull, shell
from tricore.gradients import graphs
from tricore.gradients.derived_kernels import (
    CallShape,
    DerivedKernel,
    Role,
    array_of,
    in_role,
    loads_in,
    plain_type,
    role_of,
    word,
)
from tricore.gradients.graphs import NOTHING, Term, Terms, weighted_sum
from tricore.gradients.kernel_tangent import Words, extremes, is_extreme
from tricore.gradients.simplification import simplified, with_shared_stencils
from tricore.gradients.updates import Fusion, Update, Updates
from tricore.gradients.wall_folds import Read, folds, within_grid
from tricore.language import access
from tricore.language.expression import Expression
from tricore.language.graph import Array, Node, at_offset, moved, node, rebuilt, replaced, rewrite, walk
from tricore.language.operations import constant, logic, multiply, where
from tricore.schedule.actions import KernelAction

#: A term that a stencil reads at more offsets than this is computed once, into a temporary field.
_MOST_USES = 5
_POLYNOMIAL = {"load", "const", "number", "add", "subtract", "multiply", "negative"}


def _box(update: Update) -> Box:
    assert update.points
    return Box(tuple(p.start for p in update.points), tuple(p.stop for p in update.points))


def can_keep(shape: CallShape, action: KernelAction) -> bool:
    """Whether a kernel may be given further stores. The bits of a sum would change with its tiles."""
    return not action.reductions and all(action.fields[slot].faces == shape.faces for slot in action.written)


def keeping_kernel(shape: CallShape, action: KernelAction, values: Sequence[Node]) -> DerivedKernel:
    """The original kernel, which also stores some values among the kept ones."""
    original = shape.with_roles(action.walls.without_held(action.trace))
    stores = {array_of("kept", number): value for number, value in enumerate(values)}
    return shape.kernel(action.name, action.numbers, dict(original.stores) | stores)


class KernelAdjoint:
    """Its `kernels` run in order, and one of them returns the derivatives by the active words.

    In a loop, the slots `changing` are written at every step. If a few values at each point can stand in for those
    fields, then `keeping` is the original kernel with further stores, which keep these values.
    """

    def __init__(
        self,
        shape: CallShape,
        action: KernelAction,
        active_words: Sequence[bool],
        active_results: Sequence[bool],
        changing: Collection[int],
    ) -> None:
        self._shape, trace, self._name = shape, shape.with_roles(action.trace), f"{action.name} adjoint"
        self.words = Words(action.numbers, len(trace.reductions))
        self._trace = trace.with_roots(rewrite(trace.roots, self._without_periodic_shifts))
        self._written = [in_role("adjoint", array) for array, _ in trace.stores if self._is_active(array)]
        self.extremes = extremes(shape, self._name, trace, self.words, active_results)

        updates = self._updates(active_words, active_results)
        self.keeping: DerivedKernel | None = None
        if kept := self._values_to_keep(updates, changing) if can_keep(shape, action) else []:
            self.keeping = keeping_kernel(shape, action, kept)
            loads = {value: shape.load(array_of("kept", number)) for number, value in enumerate(kept)}
            updates = [update.with_roots(replaced(update.roots, loads)) for update in updates]
        self.kept_count = len(kept)
        self.updates = Updates(shape, updates, self.words.length, self.kept_count)
        self._kernels: dict[Fusion, list[DerivedKernel]] = {}
        roles = {role_of(n.value.array) for n in loads_in([root for update in updates for root in update.roots])}
        roles.update(self.extremes.find.roles if self.extremes else ())
        slots = [role.number for role in roles if role.kind == "value"]
        for slot in slots:
            slots += [g for g in shape.slots[slot].walls if g not in slots]
        #: The slots whose values from before the call its kernels read.
        self.needs = sorted(slots)

    @cached_property
    def margins(self) -> list[DerivedKernel]:
        """They run before the `kernels`, unless nothing else has written there since they last ran."""
        return [self._shape.kernel(self._name, 0, stores, (), points) for stores, _, points in self._margins]

    @property
    def margin_boxes(self) -> list[Box]:
        return [_box(update) for update in self._margins]

    def kernels(self, fusion: Fusion) -> list[DerivedKernel]:
        if fusion not in self._kernels:
            shape, words, found = self._shape, self.words.length + len(fusion.taken), []
            types = {Role("value", slot): plain_type(shape.slots[slot].type) for slot in fusion.restored}
            for update in self.updates.fused(fusion):
                stores, sums, points = update.with_roots(simplified(update.roots))
                found.append(shape.kernel(self._name, words, stores, [("add", x) for x in sums], points, types))
            self._kernels[fusion] = found
        return self._kernels[fusion]

    def _is_active(self, array: Array) -> bool:
        return self._shape.slots[role_of(array).number].is_active

    def _is_periodic(self, root: Node) -> bool:
        """Whether an expression repeats along the periodic axes, as fields do. Indices and coordinates do not."""
        shape = self._shape
        axes = [axis for axis, line in enumerate(shape.runtime.points) if line.periodic]
        for n in walk([root]) if axes else ():
            is_table = n.op == "load" and shape.type_of(role_of(n.value.array)).fixed
            if (n.op == "index" and n.value[0] in axes) or (is_table and any(n.value.axes[axis] for axis in axes)):
                return False
        return True

    def _without_periodic_shifts(self, old: Node, args: list[Node]) -> Node:
        """A shift is transposed by the opposite one, which needs an expression that wraps round with the grid."""
        return moved(args[0], old.value) if old.op == "shift" and not self._is_periodic(args[0]) else rebuilt(old, args)

    def _seeds(self, active_results: Sequence[bool]) -> list[tuple[Node, Term]]:
        """Each result's graph, with its adjoint."""
        shape, trace = self._shape, self._trace
        found = [(x, Term(shape.load(in_role("adjoint", a)))) for a, x in trace.stores if self._is_active(a)]
        for k, r in enumerate(trace.reductions):
            if active_results[k]:
                guard = None if r.op == "add" else is_extreme(shape, self.words, k)
                found.append((r.term, Term(self.words.derivative(k), guard)))
        return found

    def _updates(self, active_words: Sequence[bool], active_results: Sequence[bool]) -> list[Update]:
        shape, seeds = self._shape, self._seeds(active_results)
        roots = [root for root, _ in seeds]
        active = graphs.active_nodes(roots, lambda n: n.op == "load" and self._is_active(n.value.array))
        afar = graphs.adjoints([(root, {term: 1.0}) for root, term in seeds], active, through_shifts=False)
        at_the_point = {n: afar.pop(n) for n in list(afar) if self._is_pointwise(n)}
        gathered = {n.value.array for n in afar if n.op == "load"}
        afar = with_shared_stencils(afar, {n: terms for n, terms in at_the_point.items() if n.value.array in gathered})
        near = {in_role("adjoint", n.value.array): terms for n, terms in at_the_point.items()}
        if len({term for terms in afar.values() for term in terms}) > len(afar):
            afar = {n: graphs.collapsed(terms) for n, terms in afar.items()}
        uses: dict[Term, list[Node]] = defaultdict(list)
        for n, terms in afar.items():
            for term in terms:
                uses[term].append(n)

        # A gather that adds to an adjoint which the call replaces must not read that adjoint as well.
        is_in_place = any(in_role("adjoint", n.value.array) in self._written for n in loads_in(list(afar)))
        stored = [term for term, users in uses.items() if is_in_place or self._needs_a_field(term, users)]
        temporaries = {term: array_of("temporary", k) for k, term in enumerate(stored, self.words.reductions)}
        values = {term: shape.load(array) for term, array in temporaries.items()}
        for term in (term for term in uses if term not in temporaries or not self._has_margins):
            values[term] = self._masked(values.get(term, term.guarded), uses[term])
        reads = self._reads({n: {Term(values[t]): w for t, w in terms.items()} for n, terms in afar.items()}, active)

        near |= {array: {} for array in self._written if array not in near}
        for array in (array for array in near if array not in self._written):
            near[array][Term(shape.load(array))] = 1.0
        near = {array: terms for array, terms in near.items() if graphs.total(terms) is not shape.load(array)}
        is_all_stored = len(stored) == len(uses)
        is_alike = all(shape.type_of(role_of(array)).faces == shape.faces for array in near)
        can_merge = reads and is_alike and not (shape.partial_axes or self.extremes or is_in_place)
        merged = {a: near.pop(a) for a in list(near) if can_merge and (is_all_stored or a not in self._written)}

        sums = [self._by_number(seeds, k) for k, is_active in enumerate(active_words) if is_active]
        terms_first = {array: term.guarded for term, array in temporaries.items()}
        pointwise = {array: graphs.total(terms) for array, terms in near.items()}
        gathers = self._gather(reads, merged)
        for box, added in folds(shape, reads):
            stores = {array: node("add", shape.load(array), value) for array, value in added.items()}
            gathers.append(Update(stores, (), tuple(map(range, *box))))
        if is_all_stored:
            updates = [Update(terms_first | pointwise, sums), *gathers]
        else:
            updates = [Update(terms_first), *gathers, Update(pointwise, sums)]
        self.temporaries, self._margins = len(temporaries), self._margins_for(gathers, temporaries.values())
        return [update for update in updates if update.roots]

    @property
    def _has_margins(self) -> bool:
        """Whether temporary fields can be cleared around the call's points, which is quicker than masks."""
        shape = self._shape
        return all(shape.points[a].step == 1 and not shape.runtime.points[a].periodic for a in shape.partial_axes)

    def _margins_for(self, gathers: Sequence[Update], temporaries: Collection[Array]) -> list[Update]:
        shape = self._shape
        if not (temporaries and self._has_margins):
            return []
        read = [shape.box]
        for update in gathers:
            offsets = access.reads(update.roots)
            read += [_box(update).moved(offset) for array in temporaries for offset in offsets.get(array, ())]
        around = within_grid(shape, shape.type_of(Role("temporary", 0)), hull(read))
        sides = (side for side in shell(around, shape.box) if side.size)
        return [Update(dict.fromkeys(temporaries, NOTHING), (), tuple(map(range, *side))) for side in sides]

    def _is_pointwise(self, n: Node) -> bool:
        """Whether it loads a field at the point. From the last face, that cell lies beyond a wall."""
        if n.op != "load" or n.value.offset != ZERO:
            return False
        shape, type = self._shape, self._shape.type_of(role_of(n.value.array))
        lacking = [a for a in range(3) if shape.faces[a] and not type.faces[a] and not shape.runtime.points[a].periodic]
        return not (lacking and type.walls) and all(type.axes[axis] for axis in lacking)

    def _needs_a_field(self, term: Term, users: Sequence[Node]) -> bool:
        """Whether a term cannot be computed at an offset, or would be computed too often."""
        value = term.guarded
        has_box = any(self._shape.type_of(role_of(n.value.array)).box for n in loads_in([value]))
        return has_box or not self._is_periodic(value) or (bool(value.args) and len(users) > _MOST_USES)

    def _masked(self, value: Node, users: Sequence[Node]) -> Node:
        """A term where the call has a point, and zero elsewhere. The bounds are numbers, so windows share code."""
        shape, axes = self._shape, set(self._shape.partial_axes)
        nodes = walk([value])
        is_zero_beyond = all(n.op in _POLYNOMIAL for n in nodes) and not self.words.reductions
        if not (is_zero_beyond or (value.op == "load" and role_of(value.value.array).kind == "temporary")):
            for axis in (axis for axis in USED[shape.runtime.ndim] if not shape.runtime.points[axis].periodic):
                for n in users:
                    is_alike = n.op == "load" and shape.type_of(role_of(n.value.array)).faces == shape.faces
                    axes |= set() if is_alike and not n.value.offset[axis] else {axis}
            if any(slot.type.faces != shape.faces for slot in shape.slots):
                axes |= {axis for axis in USED[shape.runtime.ndim] if not shape.runtime.points[axis].periodic}
        conditions = [condition.node for axis in sorted(axes) for condition in self._inside(axis)]
        return where(reduce(lambda a, b: logic("and", a, b), conditions), value, NOTHING) if conditions else value

    def _inside(self, axis: int) -> list[Expression]:
        line, step = self._shape.runtime.points[axis], self._shape.points[axis].step
        index = Expression(node("index", value=(axis, 0), kind="int"))
        lo, hi = (Expression(self.words.bound(axis, end)) for end in (0, 1))
        distance = (index - lo) % line.length if line.periodic else index - lo
        within = [distance < hi - lo] if line.periodic else [index >= lo, index < hi]
        return within + [distance % step == 0] * (step > 1)

    def _reads(self, afar: dict[Node, Terms], active: Collection[Node]) -> list[Read]:
        around, box, found = graphs.offsets_of(list(afar)), self._shape.box, []
        for load, terms in graphs.adjoints(afar.items(), active, through_shifts=True).items():
            lo, hi = around[load].moved(load.value.offset)
            read = Box(plus(box.lo, lo), minus(plus(box.hi, hi), (1, 1, 1)))
            found += [Read(load, term.guarded, weight, read) for term, weight in terms.items()]
        return found

    def _gather(self, reads: Sequence[Read], merged: dict[Array, Terms]) -> list[Update]:
        shape, terms = self._shape, defaultdict[Array, list[tuple[Node, float]]](list)
        boxes, offsets = [shape.box] if merged else [], defaultdict[Node, set[object]](set)
        for read in reads:
            offsets[read.adjoint].add(read.load.value.offset)
        for load, adjoint, weight, box in reads:
            array = in_role("adjoint", load.value.array)
            if (inside := within_grid(shape, shape.type_of(role_of(array)), box)).size:
                place = at_offset if len(offsets[adjoint]) > 1 else moved  # Only what is used again is worth a stage.
                terms[array].append((place(adjoint, minus(ZERO, load.value.offset)), weight))
                boxes.append(inside)
        stores = {}
        for array in dict.fromkeys([*terms, *merged]):
            near = merged.get(array, {Term(shape.load(array)): 1.0})
            stores[array] = weighted_sum([*((term.guarded, weight) for term, weight in near.items()), *terms[array]])
        return [Update(stores, (), tuple(map(range, *hull(boxes))))] if stores else []

    def _by_number(self, seeds: Sequence[tuple[Node, Term]], position: int) -> Node:
        """A number is the same at every offset, so the forward derivative by it serves, and needs no gather."""
        slopes = graphs.tangents([root for root, _ in seeds], {word(position): constant(1, "real")})
        products = (Term(multiply(x, seed.value), seed.guard) for x, (_, seed) in zip(slopes, seeds, strict=True))
        return weighted_sum((term.guarded, 1.0) for term, x in zip(products, slopes, strict=True) if x is not NOTHING)

    def _values_to_keep(self, updates: Sequence[Update], changing: Collection[int]) -> list[Node]:
        """The original's own nodes that the adjoint needs, if they take no more room than the fields behind them."""
        shape, roots = self._shape, [root for update in updates for root in update.roots]

        def changes(root: Node) -> set[int]:
            roles = (role_of(n.value.array) for n in loads_in([root]))
            return {role.number for role in roles if role.kind == "value" and role.number in changing}

        own = {n for n in walk(self._trace.roots, lambda n: n.op == "shift") if n.kind == "real"}
        # Storing a product would stop it from being fused with its sum, and so change the original's bits.
        own -= {arg for n in own if n.op in ("add", "subtract") for arg in n.args if arg.op == "multiply"}
        kept: dict[Node, None] = {}
        for update in updates:
            ends = walk(update.roots, lambda n: n in own or n.op == "shift")
            needed = [n for n in ends if (n in own or n.op in ("shift", "load")) and changes(n)]
            is_on_the_points = update.points in (None, shape.points) and not shape.partial_axes
            if needed and not (own.issuperset(needed) and (update.points is None or is_on_the_points)):
                return []
            kept |= dict.fromkeys(needed)
        arrays = sum(shape.slots[slot].type.arrays for slot in set().union(*map(changes, roots)))
        return list(kept) if len(kept) <= arrays else []
