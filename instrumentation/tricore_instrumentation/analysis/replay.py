"""Replay a run on an ideal network, on which MPI takes no time except to wait for other ranks.

A track's time is then its useful time plus its waiting so far. The waiting grows only at the target of a dependency, by
just enough that the target comes no earlier than the source. Each such *update* is a maximum of two earlier values.
"""

import numpy as np

from tricore_instrumentation.analysis.activity import Activity
from tricore_instrumentation.analysis.dependencies import Dependencies
from tricore_instrumentation.reader.model import Integers
from tricore_instrumentation.reader.window import Window


def _before(keys: Integers, positions: Integers, wanted: Integers, at: Integers) -> Integers:
    """For each position `at`, the row of the last of `positions` before it if that has the `wanted` key, or else -1."""
    order = np.append(np.argsort(positions, kind="stable"), -1)
    rows = order[np.searchsorted(positions[order[:-1]], at) - 1]
    return np.where(np.append(keys, -1)[rows] == wanted, rows, -1)


def ideal_nanoseconds(activity: Activity, window: Window, messages: Dependencies, collectives: Dependencies) -> int:
    """How long the work inside a window would take on the ideal network. Work outside it takes no time."""
    record, tracks, inside = activity.record, np.arange(len(activity.record.tracks)), activity.inside(window)
    ends = np.array([record.facts[track.rank]["end"] for track in record.tracks])
    zero = inside.covered(activity.position(tracks, 0), activity.useful_until)

    def useful(track: Integers, time: Integers) -> Integers:
        return np.asarray(inside.covered(activity.position(track, time), activity.useful_until) - zero[track])

    # The updates are the receives, the ends of collectives, and then their starts, which delay the collective.
    on, at = (np.append(one, other) for one, other in zip(messages.targets[1:], collectives.targets[1:], strict=True))
    entries, completions, count = collectives.sources, activity.position(on, at), len(on)
    entry_keys = entries.dependency * (len(entries.dependency) + 1)
    entry_keys += np.argsort(np.argsort(entries.time, kind="stable"))

    def last_completion(track: Integers, time: Integers) -> Integers:
        return _before(on, completions, track, activity.position(track, time))

    earlier_entry = _before(entries.dependency, entry_keys, entries.dependency, entry_keys)
    keeps = np.append(last_completion(on, at), np.where(earlier_entry < 0, -1, count + earlier_entry))
    last_entry = count + collectives.last_sources()[collectives.targets.dependency]
    follows = np.concatenate([last_completion(*messages.sources[1:]), last_entry, last_completion(*entries[1:])])
    lead = np.concatenate([useful(*messages.sources[1:]), np.zeros_like(last_entry), useful(*entries[1:])])
    lead[:count] -= useful(on, at)

    order = np.argsort(np.append(2 * at + 1, 2 * entries.time), kind="stable")
    values = np.zeros(len(order) + 1, np.int64)  # The last stays zero, and stands for "none".
    value = values.data
    columns = (column.data for column in (order, keeps[order], follows[order], lead[order]))
    for update, kept, other, gap in zip(*columns, strict=True):
        now, before = value[other] + gap, value[kept]
        value[update] = now if now > before else before
    lengths = useful(tracks, ends) + values[last_completion(tracks, ends + 1)]
    return int(lengths[list(record.main_tracks.values())].max())
