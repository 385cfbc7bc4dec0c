"""Replay a run on a perfect network, where MPI takes no time but that of waiting for other ranks.

A track's time is then its useful time, and what it has waited so far. That changes only as it passes a gate, to the
larger of what it was, and what makes it as late as one of the gate's openers. Each such pair is one *step*.
"""

import numpy as np

from tricore_instrumentation.analysis.activity import Activity
from tricore_instrumentation.analysis.gates import Gates
from tricore_instrumentation.reader.model import Integers
from tricore_instrumentation.reader.window import Window


def _before(keys: Integers, places: Integers, wanted: Integers, at: Integers) -> Integers:
    """For each place `at`, the last of some `places` before it that has the `wanted` key, or -1."""
    order = np.append(np.argsort(places, kind="stable"), -1)
    rows = order[np.searchsorted(places[order[:-1]], at) - 1]
    return np.where(np.append(keys, -1)[rows] == wanted, rows, -1)


def ideal_nanoseconds(activity: Activity, window: Window, messages: Gates, collectives: Gates) -> int:
    """How long the work in a window would take. Work outside it takes no time."""
    record, tracks, inside = activity.record, np.arange(len(activity.record.tracks)), activity.inside(window)
    ends = np.array([record.facts[own.rank]["end"] for own in record.tracks])
    zero = inside.covered(activity.place(tracks, 0), activity.useful_until)

    def useful(track: Integers, time: Integers) -> Integers:
        return np.asarray(inside.covered(activity.place(track, time), activity.useful_until) - zero[track])

    # The steps are the receives, the ends of collectives, and then their starts, each of which makes its gate later.
    on, at = (np.append(one, other) for one, other in zip(messages.passers[1:], collectives.passers[1:], strict=True))
    opened, passing, count = collectives.openers, activity.place(on, at), len(on)
    opening = opened.gate * (len(opened.gate) + 1)
    opening += np.argsort(np.argsort(opened.time, kind="stable"))

    def passed(track: Integers, time: Integers) -> Integers:
        return _before(on, passing, track, activity.place(track, time))

    earlier_opener = _before(opened.gate, opening, opened.gate, opening)
    keeps = np.append(passed(on, at), np.where(earlier_opener < 0, -1, count + earlier_opener))
    last_opener = count + collectives.last_openers()[collectives.passers.gate]
    follows = np.concatenate([passed(*messages.openers[1:]), last_opener, passed(*opened[1:])])
    lead = np.concatenate([useful(*messages.openers[1:]), np.zeros_like(last_opener), useful(*opened[1:])])
    lead[:count] -= useful(on, at)

    order = np.argsort(np.append(2 * at + 1, 2 * opened.time), kind="stable")
    values = np.zeros(len(order) + 1, np.int64)  # The last stays zero, and stands for "none".
    value = values.data
    for step, kept, other, gap in zip(
        *(c.data for c in (order, keeps[order], follows[order], lead[order])), strict=True
    ):
        now, before = value[other] + gap, value[kept]
        value[step] = now if now > before else before
    lengths = useful(tracks, ends) + values[passed(tracks, ends + 1)]
    return int(lengths[list(record.main_tracks.values())].max())
