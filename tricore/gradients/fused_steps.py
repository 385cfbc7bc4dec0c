"""Find which passes of a loop's adjoint steps can be fused with others. `updates.py` has the kinds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tricore.gradients.kept_values import copy_kept
from tricore.gradients.kernel_call import KernelCall, TemporaryUse
from tricore.gradients.operations import Operation
from tricore.gradients.passes import Pass, Variable
from tricore.language.numbers import evaluate

#: A loop may take so many further temporary fields, to spare its steps the clearing of their margins.
_MOST_TEMPORARIES = 6

#: For some operations, where among a step's kept values the fields lie that their adjoints read.
Copies = Mapping[Operation, Mapping[Variable, int]]


@dataclass
class _Trades:
    """One call's `Fusion`, by variables. Each factor or offset comes with whether the other call is in another step."""

    left: list[Variable] = field(default_factory=list)
    taken: dict[Variable, tuple[float, bool]] = field(default_factory=dict)
    restored: dict[Variable, tuple[int, bool]] = field(default_factory=dict)


class AdjointStep:
    """One phase of a loop, on the way back. `offsets` say where among a step's kept values each operation's own lie."""

    def __init__(self, operations: Sequence[Operation], offsets: Mapping[Operation, int], copies: Copies) -> None:
        self.operations = [operation for operation in reversed(operations) if operation.has_derivative]
        self.copies, self._offsets = copies, offsets
        self.trades: dict[Operation, _Trades] = defaultdict(_Trades)
        #: The factors that it leaves for the next step to multiply adjoints by.
        self.left: dict[Variable, float] = {}
        #: The fields that the step before it restores, with their offsets.
        self.ready: dict[Variable, int] = {}

    def begin(self, run: Pass, address: int) -> None:
        """Before the first step of a run, restore what a step before it would have."""
        for variable, offset in self.ready.items():
            copy_kept(variable, run.value(variable), address + offset, is_saving=False)

    def pull(self, run: Pass, address: Any, next_address: Any, is_first: Any) -> None:
        """The addresses are those of the kept values of this step, and of the one that is reversed next."""
        restored = dict(self.ready)
        for operation in self.operations:
            for variable, offset in self.copies.get(operation, {}).items():
                if restored.get(variable) != offset:
                    restored[variable] = offset
                    copy_kept(variable, run.value(variable), address + offset, is_saving=False)
            for variable in operation.written:  # An inner loop is about to run again on them.
                restored.pop(variable, None)
            if not (isinstance(operation, KernelCall) and (trades := self.trades.get(operation))):
                operation.pull(run, address + self._offsets[operation])
                continue
            taken = {
                variable: (factor, evaluate("where", is_first, 1.0, factor) if crosses else factor)
                for variable, (factor, crosses) in trades.taken.items()
            }
            sources = {v: (next_address if crosses else address) + x for v, (x, crosses) in trades.restored.items()}
            operation.pull_fused(run, address + self._offsets[operation], trades.left, taken, sources)
            restored |= {variable: offset for variable, (offset, crosses) in trades.restored.items() if not crosses}

    def end(self, run: Pass) -> None:
        """After the last step of a run, do what it has left to a step after it."""
        for variable, factor in self.left.items():
            adjoint = run.derivative(variable)
            adjoint.set(factor * adjoint if factor else 0)


def fuse(phases: Sequence[AdjointStep]) -> Sequence[AdjointStep]:
    """Let each call trade work on the fields that it overwrites with their next users. The phases run forwards."""
    for number, step in enumerate(phases):
        order = [(each, operation) for each in (step, phases[number - 1]) for operation in each.operations]
        for position, call in enumerate(step.operations):
            for variable in call.written:
                later = (k for k in range(position + 1, len(order)) if variable in order[k][1].variables)
                if isinstance(call, KernelCall) and (k := next(later, None)):
                    _trade(variable, step, call, *order[k], crosses=k >= len(step.operations))
    return phases


def _trade(
    variable: Variable, step: AdjointStep, call: KernelCall, other: AdjointStep, user: Operation, crosses: bool
) -> None:
    factor = call.factor_to_leave(variable)
    if factor is not None and isinstance(user, KernelCall) and user.can_take(variable):
        step.trades[call].left.append(variable)
        other.trades[user].taken[variable] = factor, crosses
        if crosses:
            step.left[variable] = factor
    if (offset := other.copies.get(user, {}).get(variable)) is not None and call.can_restore(variable):
        step.trades[call].restored[variable] = offset, crosses
        if crosses:
            other.ready[variable] = offset


def with_own_temporaries(operations: Sequence[Operation]) -> list[KernelCall]:
    """Give calls temporary fields whose margins no other call of their loop writes. Returns those that get some."""
    sets, found = list[list[TemporaryUse]](), list[KernelCall]()
    for call in reversed(operations):
        if isinstance(call, KernelCall) and call.has_derivative and (use := call.temporary_use):
            fitting = (k for k, uses in enumerate(sets) if not any(use.disturbs(x) or x.disturbs(use) for x in uses))
            number = next(fitting, len(sets))
            trial = [[*uses, use] if k == number else uses for k, uses in enumerate([*sets, []])]
            if sum(max((x.fields for x in uses), default=0) for uses in trial) <= _MOST_TEMPORARIES:
                sets, call.temporary_set = list(filter(None, trial)), number
                found.append(call)
    return found
