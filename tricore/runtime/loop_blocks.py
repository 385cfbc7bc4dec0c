"""Choose how many of a loop's steps make a block, within which they are tiled in time."""

from tricore.machine import cache_sizes
from tricore.runtime.call_groups import CallGroups
from tricore.runtime.loop_trace import LoopTrace
from tricore.runtime.program_cache import ProgramCache
from tricore.runtime.tile_tuner import TileTuner

#: A step of so many calls is worth a round of its own.
_MANY_CALLS = 6


def tuner_of(trace: LoopTrace) -> TileTuner | None:
    """The tuner of a loop that is tiled in time across its steps. It is the one that a batch of them would use."""
    queues = {item.queue for item in trace.calls}
    if not trace.can_tile or len(queues) != 1:
        return None
    programs: ProgramCache = queues.pop().programs
    return programs.tuner({item.call.action for item in trace.calls})


def _stays_in_cache(trace: LoopTrace, tuner: TileTuner) -> bool:
    device = trace.calls[0].queue.programs.device
    is_alone = device.threads == device.communicator.size == 1
    size = sum(storage.memory.size for storage in trace.storages)
    return not tuner.best.in_time or (is_alone and size <= cache_sizes()[1])


def steps_per_block(trace: LoopTrace) -> int:
    """As many steps as fill a round."""
    if not (tuner := tuner_of(trace)):
        return 1
    if trace.shares_tables and len(trace.calls) >= _MANY_CALLS * len(trace.phases) and _stays_in_cache(trace, tuner):
        return 1  # Such a loop runs in many short pieces, and each length of block would have to be planned.
    groups, counts = CallGroups(), []
    for phase in (0, 1 % len(trace.phases)):
        for item in trace.phases[phase].calls():
            groups.add(item.call)
        counts.append(len(groups))
    return max(1, tuner.best.steps // max(1, counts[1] - counts[0]))
