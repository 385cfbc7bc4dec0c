"""Send a halo straight from its field, and receive it straight into one, where it is one stretch of memory."""

from collections.abc import Callable
from dataclasses import replace

from tricore.schedule.halo import Piece
from tricore.schedule.plan import Plan, Task


def without_copies(plan: Plan, is_one_stretch: Callable[[Piece], bool]) -> Plan:
    """Join a pack with its send, and a receive with its unpack. Both ranks of a message must judge it alike.

    pack → send          becomes    send       What waited for the pack now waits for the whole send.
    receive → unpack     becomes    receive    It is not posted until the unpack would have been allowed.
    """
    tasks: list[Task] = []
    places: list[tuple[int, ...]] = []  # For each of the plan's tasks, those that now stand for it.
    for task in plan.tasks:
        after = tuple(sorted({place for earlier in task.after for place in places[earlier]}))
        in_place = task.peer >= 0 and len(task.pieces) == 1 and is_one_stretch(task.pieces[0])
        if in_place and task.kind in ("send", "receive"):
            places.append(after)
            continue
        places.append((len(tasks),))
        kind = ("send" if task.is_outgoing else "receive") if in_place else task.kind
        tasks.append(replace(task, kind=kind, after=after, in_place=in_place))
    return replace(plan, tasks=tuple(tasks))
