"""`tc.loop`: a time loop that is traced, and then runs with no Python between its steps."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from tricore.cluster.progress import progress_bar
from tricore.errors import NumericalError, TricoreError
from tricore.eviction import remember
from tricore.grid.complex_state import ComplexState
from tricore.grid.field import Field
from tricore.grid.loop_checkpoint import announce_step, save_checkpoint, start_checkpoint, watching_periodic_work
from tricore.grid.loop_tracing import Order, StepTracer, identities
from tricore.language.numbers import TracedNumber, Untraceable, as_kind, kind_of
from tricore.language.trace import is_tracing
from tricore.language.traced_complex import is_complex
from tricore.runtime.grid_runtime import FieldState
from tricore.runtime.loop_runner import LoopRunner
from tricore.runtime.loop_trace import InnerLoop, LoopTrace, Position, Requirement, StepTrace, Stop, tracing
from tricore.runtime.program_cache import ProgramCache
from tricore_instrumentation.record import current

if TYPE_CHECKING:  # Checkpoints bring in the file formats, which take 50 ms to import.
    from tricore.checkpoint.checkpoint import Checkpoint

#: The end of a loop that only `until` or `every` ends.
_ENDLESS = 2**62
_MOST_RUNNERS = 16

Step = Callable[..., Any]


def _split(state: Sequence[Any]) -> tuple[Order, list[Any]]:
    """A state's fields, with None for each number; and its numbers."""
    if not isinstance(state, (tuple, list)):
        raise TricoreError(f"A loop's state is a tuple of fields and numbers, such as (u,), and not {state!r:.60}.")
    order, numbers = [], []
    for item in state:
        order.append(item if (is_field := isinstance(item, FieldState)) else None)
        if not is_field:
            numbers.append(item if type(item) is float else _as_real(item))
    return tuple(order), numbers


def _as_real(item: Any) -> Any:
    if kind_of(item) is None or (isinstance(item, Integral) and abs(int(item)) > 2**53):
        raise TricoreError(
            f"A loop's state holds fields, and numbers that fit a float, but not {item!r:.60}. The step can use "
            "whatever does not change without its being in the state."
        )
    return as_kind(item, "real")


def _with_copies(order: Order, trace: LoopTrace) -> Order:
    """A step that returns new fields leaves the first ones as they were, so the loop works on copies of them."""
    return tuple([x.copy() if isinstance(x, Field) and x.storage in trace.replaced else x for x in order])


def _first_values(numbers: list[Any]) -> list[Any]:
    """Under differentiation they keep their derivatives. Any other traced number raises here."""
    return numbers if tracing.tape else list(map(float, numbers))


def _advance(runner: LoopRunner, position: Position, stop: int, last: int) -> None:
    if tracing.tape:
        tracing.tape.advance(runner.trace, position, stop, None if last == _ENDLESS else last)
    else:
        runner.advance(position, stop)


class Loop:
    """A step that is traced once for each state and region that it is run with, and so is cheap to run again.

    Unlike `loop`, it does not notice when something that the step refers to has changed.
    """

    def __init__(self, step: Step, until: Step | None = None) -> None:
        self._tracer = StepTracer(step, until)
        self._runners: dict[object, LoopRunner] = {}

    def run(self, state: Sequence[Any], steps: Any, start: Any = 0) -> tuple[Any, ...]:
        """Take the steps from `start` up to `steps`. Inside another loop's step, any of the numbers may be traced."""
        order, numbers = _split(state)
        if outer := tracing.step:
            return self._nest(outer, order, numbers, as_kind(start, "int"), as_kind(steps, "int"))
        runner, position = self.first_runner(order), Position(start, 0, _first_values(numbers))
        runner.announce((start, steps, numbers))
        while position.k < steps and not position.has_stopped:
            _advance(runner, position, steps, steps)
        return runner.trace.state(position.phase, position.numbers)

    def first_runner(self, order: Order) -> LoopRunner:
        """The runner for a state that the caller has given. Its trace begins with the fields that it really uses."""
        runner = self.runner(order)
        if runner.trace.replaced:
            self._runners.clear()
            runner = self.runner(_with_copies(order, runner.trace))
        return runner

    def next_runner(self, earlier: LoopTrace, position: Position, check: bool) -> LoopRunner:
        """The runner with which a loop goes on. If its step now swaps otherwise, the phases are counted anew."""
        runner = self.runner(earlier.orders[0], check)
        if runner.trace.permutation != earlier.permutation:
            runner, position.phase = self.runner(earlier.orders[position.phase], check=True), 0
        return runner

    def runner(self, order: Order, check: bool = False) -> LoopRunner:
        """The runner for a state. With `check`, the step is first traced once more, to see whether it has changed."""
        runner = self._runners.get(key := (identities(order), current()))
        is_stale = runner is None or (check and not self._tracer.still_holds(runner.trace))
        if runner is None or is_stale or runner.generation != ProgramCache.generation:
            runner = remember(self._runners, key, LoopRunner(self._tracer.trace(order), runner), _MOST_RUNNERS)
        return runner

    def _nest(self, outer: StepTrace, order: Order, numbers: list[Any], start: Any, stop: Any) -> tuple[Any, ...]:
        trace = self._tracer.trace(order)
        if trace.replaced:
            trace = self._tracer.trace(_with_copies(order, trace))
        is_counted = not (trace.has_stop or isinstance(start, TracedNumber) or isinstance(stop, TracedNumber))
        if len(trace.phases) > 1 and not is_counted:
            raise Untraceable(
                "has an inner loop that swaps fields, but whose number of steps is not fixed, so it is not known "
                "which field is which afterwards. Let each of its steps swap them back."
            )
        results = tuple(TracedNumber("result", (), "real") for _ in numbers)
        outer.items.append(InnerLoop(trace, start, stop, tuple(numbers), results))
        return trace.state(max(0, stop - start) % len(trace.phases) if is_counted else 0, results)


def _count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= float(value) < _ENDLESS and value % 1 == 0):
        raise TricoreError(f"{name} is {value!r:.60}, but must be a whole number of steps, 0 or more.")
    return int(float(value))


def _schedule(every: Mapping[int | range, Step] | None) -> list[tuple[range, Step]]:
    """For each function of `every`, the counts of steps after which it is called."""
    if every is not None and not (isinstance(every, Mapping) and all(map(callable, every.values()))):
        raise TricoreError("every maps a number of steps to a function, as in every={100: show}.")
    for when in every or {}:
        if not (when.step > 0 if isinstance(when, range) else isinstance(when, Integral) and when > 0):
            raise TricoreError(f"every has the key {when!r}. Give a positive whole number of steps, or a rising range.")
    return [(when if isinstance(when, range) else range(when, _ENDLESS, when), f) for when, f in (every or {}).items()]


def _never_holds(item: object) -> bool:
    return isinstance(item, Stop) and item.condition is False


def _next_in(counts: range, k: int) -> int:
    later = counts[max(0, (k - counts.start) // counts.step + 1) :]
    return later[0] if later else _ENDLESS


def loop(
    step: Step,
    state: Sequence[Any],
    steps: int | None = None,
    *,
    start: int = 0,
    until: Step | None = None,
    every: Mapping[int | range, Step] | None = None,
    progress: str | Callable[[int], object] | None = None,
    checkpoint: "Checkpoint | None" = None,
    problem: Mapping[str, Any] | None = None,
    save: Step | None = None,
) -> tuple[Any, ...]:
    """Run a time loop with no Python between its steps, and return its last state. It has the bits of this::

        for k in range(start, steps):
            if until(k, *state):
                break
            state = step(k, *state)

    Parameters
    ----------
    step
        It is traced: `k`, the state's numbers and the results of reductions are traced numbers, which have
        arithmetic and go into kernels, but cannot be printed or tested with `if`. It returns the next state: the same
        fields in any order, or new ones, such as `u + dt * v`.
    state
        A tuple of fields and numbers. The numbers come back as floats, or as complex if they began so.
    steps, start
        Where `k` ends and begins. With no `steps`, the loop runs until it is stopped.
    until
        A condition, which is traced like `step`, and tested before each step.
    every
        With `{n: f}`, `f(k, *state)` is called whenever a multiple of n steps is done, as plain Python with real
        values. A range in place of n gives the counts themselves, and may include 0. To stop the loop, return True
        on any rank.
    progress
        The label of a progress bar; or a function, which is given the count of steps done several times a second.
    checkpoint
        A `Checkpoint`, which the loop resumes from and saves to. It keeps the state, every other field that the step
        writes, and the samples that the step records.
    problem
        Whatever else the checkpoint's run depends on, as for `Checkpoint.start`.
    save
        For a checkpoint that the caller has started itself: `save(k, *state)` is called whenever that is due.

    Raises
    ------
    TricoreError
        With the line at fault, if the step cannot be traced.

    Examples
    --------
    >>> def step(k, u, new, dt):
    ...     peak = react(new, u, dt)
    ...     return new, u, 1 / (1 + peak)
    >>> u, new, dt = loop(step, (u, new, 0.5), steps=1000)
    """
    if is_tracing() or not callable(step) or not (until is None or callable(until)):
        raise TricoreError("tc.loop is called outside of kernels, and its step and until are functions of (k, *state).")
    if steps is None and not (until or every):
        raise TricoreError("The loop would never end. Give it steps, or until.")
    if problem is not None and (save or not checkpoint):
        raise TricoreError("problem is for a checkpoint that the loop starts, so it needs checkpoint, and no save.")
    if save and not checkpoint:
        raise TricoreError("save is called when a checkpoint is due, so it needs checkpoint too.")
    if checkpoint and not hasattr(checkpoint, "is_due"):
        raise TricoreError(f"checkpoint is {checkpoint!r:.60}, but must be a tc.Checkpoint, as in tc.Checkpoint(path).")
    if not (progress is None or isinstance(progress, str) or callable(progress)):
        raise TricoreError(f'progress is {progress!r:.60}, but must be a label, such as "steps", or a function.')
    if checkpoint and tracing.tape:
        raise TricoreError("A loop that is differentiated cannot resume from a checkpoint, which has no derivatives.")
    if isinstance(state, tuple | list) and any(map(is_complex, state)):
        parts = ComplexState(state)
        every = {when: parts.reader(f) for when, f in every.items()} if isinstance(every, Mapping) else every
        others: dict[str, Any] = {"start": start, "every": every, "progress": progress, "checkpoint": checkpoint}
        others |= {"until": parts.reader(until), "save": parts.reader(save)}
        return parts.joined(loop(parts.step(step), parts.split(state), steps, **others))
    engine, last = Loop(step, until), _ENDLESS if steps is None else steps
    if tracing.step:
        if every or progress or checkpoint:
            raise Untraceable("has an inner loop with every, progress or checkpoint. Only the outermost may have them.")
        return engine.run(state, last, start)

    last = _ENDLESS if steps is None else _count("steps", steps)
    schedule, (order, numbers) = _schedule(every), _split(state)
    runner, position = engine.first_runner(order), Position(_count("start", start), 0, _first_values(numbers))
    if steps is None and not every and any(_never_holds(item) for item in runner.trace.phases[0].items):
        raise TricoreError(
            "The loop would never end: until is traced, and depends on neither k nor the state. To test something in "
            "Python, such as the clock, return True from a function of every."
        )
    facts = {"steps": steps and last, "start": position.k, "the keys of every": [counts for counts, _ in schedule]}
    runner.ranks.agree("a loop", facts)
    first = Position(position.k, 0, numbers)
    if checkpoint and save and numbers:
        checkpoint.note_unseen("its loop's state has numbers, whose first values the file does not show")
    with ExitStack() as held:
        if checkpoint and not save:
            position = start_checkpoint(held, checkpoint, runner, position, None if steps is None else last, problem)
        show = progress if callable(progress) else held.enter_context(progress_bar(steps, progress))

        def work_that_is_due() -> bool:
            if not (due := [function for counts, function in schedule if position.k in counts]):
                return False
            now = runner.trace.state(position.phase, position.numbers)
            with watching_periodic_work(checkpoint, runner.trace) if checkpoint and not save else nullcontext():
                answers = [function(position.k, *now) for function in due]
            stops = any(kind_of(answer) == "bool" and answer for answer in answers)
            position.has_stopped |= bool(runner.ranks.reduce(["maximum"], [stops], "the end of a loop's every")[0])
            return True

        has_called = position.k == 0 and work_that_is_due()
        while position.k < last and not position.has_stopped:
            show(position.k)
            runner, before = engine.next_runner(runner.trace, position, check=has_called), position.k
            if checkpoint and not save:
                announce_step(checkpoint, runner, first)
            else:
                runner.announce(() if save else (first.k, last, numbers))
            planned = [_next_in(counts, before) for counts, _ in schedule]
            _advance(runner, position, min(last, *planned, checkpoint.next_due(before) if checkpoint else last), last)
            has_called = position.k > before and work_that_is_due()
            if checkpoint and (checkpoint.is_due(position.k) or (position.has_stopped and not save)):
                if save:
                    save(position.k, *runner.trace.state(position.phase, position.numbers))
                else:
                    save_checkpoint(checkpoint, runner, position)
        show(position.k)
    return runner.trace.state(position.phase, position.numbers)


def require(condition: Any, error: str | Callable[..., BaseException], *numbers: Any) -> None:
    """Raise an error on all ranks unless a condition holds. In a loop's step, it is tested at every step.

    Parameters
    ----------
    condition
        A comparison of plain or traced numbers. It fails for NaN, as `peak < 1e6` does.
    error
        The message of a `NumericalError`, with `{}` for each of the numbers; or a function that takes the numbers,
        and returns the exception.

    Examples
    --------
    >>> require(peak < 1e6, "The run has diverged at step {}: its peak is {:g}.", k, peak)
    """
    make = error if callable(error) else lambda *values: NumericalError(error.format(*values) if values else error)
    if step := tracing.step:
        step.items.append(Requirement(as_kind(condition, "bool"), make, numbers))
    elif not condition:
        raise make(*numbers)
