"""The short way through a call that has been made before: a few lines of Python, written for its kinds of argument.

It does what `Operation` and `CallQueue.submit` do, with their loops unrolled, and looks into the same caches. Wherever
it finds nothing, or anything unusual, it leaves the call to them.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from tricore.cluster import instruments, postponed_calls
from tricore.device.calls import Call
from tricore.runtime.loop_trace import tracing
from tricore_instrumentation.record.sites import per_thread

#: For each positional argument: its field's slot, or its type of number.
Pattern = tuple[int | type, ...]
Repeat = Callable[[object, tuple[Any, ...], Any, dict[str, Any]], Any]

#: What the short way returns when it has done nothing.
MISSED = object()
#: The types of number that can be passed on as they are, with their kinds.
PLAIN_NUMBERS: dict[type, str] = {float: "real", int: "int"}

_TEMPLATE = """
def repeat(operation, arguments, over, constants):
    try:
        {arguments}, = arguments
        runtime = {first}.runtime
        signature = operation, over if over is None else repr(over), {signature}
        variant = runtime.actions[signature + tuple(constants.items()) if constants else signature][0]
    except (AttributeError, KeyError, TypeError, ValueError):
        return MISSED
    if not ({conditions} and variant.guard(constants)):
        return MISSED
    action, queue, region, numbers = variant.action, runtime.queue, per_thread.thread.site, [{numbers}]
    if action.converts_numbers:
        numbers = action.words(numbers)
    {storages}, = {fields},
    with queue.lock:
        hierarchy = queue.hierarchy
        is_unusual = (
            hierarchy.batches or hierarchy.dependents or hierarchy.listeners or hierarchy.editing or hierarchy.queueing
            or hierarchy.failure or postponed_calls.queues or instruments.recorder or tracing.step or tracing.tape
        )
        if is_unusual or not (bound := queue.programs.launches.get((action, region, {states}))):
            storages = [{storages}]
            for field in variant.extras:
                storages.append(field.storage)
            totals = queue.submit(Call(action, storages, numbers, region))
        else:
            launch = bound.launch
            {stale} = NO_HALOS
            totals = launch.run(*numbers)
            {fresh}, = bound.cached.fresh
    return action.result(totals) if totals else None
"""


def never(*_: object) -> object:
    return MISSED


@lru_cache(256)
def short_way(pattern: Pattern) -> Repeat:
    """The function for calls with this pattern of arguments."""
    names = [f"a{position}" for position in range(len(pattern))]
    fields: dict[int, str] = {}
    signature, conditions, numbers = [], ["True"], []
    for name, entry in zip(names, pattern, strict=True):
        if isinstance(entry, type):
            signature.append(repr(PLAIN_NUMBERS[entry]))
            conditions.append(f"isinstance({name}, {entry.__name__})")
            numbers.append(name)
            continue
        signature += str(entry), f"{name}.type_key"
        if entry in fields:
            conditions.append(f"{name} is {fields[entry]}")
        else:
            conditions += [f"{name} is not {other}" for other in fields.values()]
            fields[entry] = name
    storages = [f"s{slot}" for slot in fields]
    source = _TEMPLATE.format(
        arguments=", ".join(names),
        first=fields[0],
        signature=", ".join(signature),
        conditions=" and ".join(conditions),
        numbers=", ".join(numbers),
        fields=", ".join(f"{name}.storage" for name in fields.values()),
        storages=", ".join(storages),
        states=", ".join(f"{storage}.label, {storage}.fresh" for storage in storages),
        stale=" = ".join(f"{storage}.fresh" for storage in storages),
        fresh=", ".join(f"{storage}.fresh" for storage in storages),
    )
    scope: dict[str, Any] = {"__name__": __name__, "MISSED": MISSED, "NO_HALOS": frozenset(), "Call": Call}
    scope |= {"instruments": instruments, "postponed_calls": postponed_calls, "tracing": tracing}
    scope["per_thread"] = per_thread
    exec(compile(source, __file__ + ", unrolled", "exec"), scope)
    repeat: Repeat = scope["repeat"]
    return repeat
