"""Find the lines of the program in which a late rank spent its extra time, from the samples of its stack.

The stretches that `causes` compares site by site are compared again, line by line. Work that both ranks do cancels.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tricore_instrumentation.analysis.activity import Activity
from tricore_instrumentation.reader.model import Integers, Record
from tricore_instrumentation.reader.shares import Reals, sums

#: An excess must be so many times its sampling error.
_SIGNIFICANT = 1.5
#: A smaller share of the waiting is only the rounding error of factors that cancel.
_ROUNDING = 1e-6
#: Fewer samples do not tell which function costs most.
_FEW_SAMPLES = 10


class Place(NamedTuple):
    function: str
    file: str
    line: int


@dataclass(frozen=True)
class Line:
    function: str
    file: str
    line: int
    seconds: float
    """Its part of the waiting, which is estimated from samples."""


def own_places(record: Record) -> tuple[list[Place], Integers]:
    """The program's own lines, and for each frame the innermost of them on its stack, or -1."""
    places: dict[Place, int] = {}
    numbers: list[int] = []
    for frame in record.frames:
        if frame.is_own:
            numbers.append(places.setdefault(Place(frame.function, frame.file, frame.line), len(places)))
        else:
            numbers.append(numbers[frame.caller] if frame.caller >= 0 else -1)
    return list(places), np.array(numbers, np.int64)


def costliest_function(record: Record, sites: list[int]) -> Line | None:
    """The function with most samples in some sites, at its costliest line. Its seconds are the mean rank's."""
    (places, of_frame), samples = own_places(record), record.samples
    samples = samples[np.isin(samples["site"], sites) & (of_frame[samples["frame"]] >= 0)]
    if len(samples) < _FEW_SAMPLES:
        return None
    seconds = sums(of_frame[samples["frame"]], samples["nanoseconds"] / 1e9 / len(record.facts), len(places))
    numbers: dict[tuple[str, str], int] = {}
    functions = np.array([numbers.setdefault(place[:2], len(numbers)) for place in places])
    by_function = sums(functions, seconds, len(numbers))
    place = places[int((seconds * (functions == by_function.argmax())).argmax())]
    return Line(*place, float(by_function.max()))


def function_seconds(record: Record, sites: list[int], function: str, file: str) -> Reals:
    """Each rank's sampled seconds in a function's own lines, within some sites."""
    (places, of_frame), samples = own_places(record), record.samples
    numbers = [number for number, place in enumerate(places) if (place.function, place.file) == (function, file)]
    samples = samples[np.isin(samples["site"], sites) & np.isin(of_frame[samples["frame"]], numbers)]
    return sums(record.track_ranks[samples["track"]], samples["nanoseconds"] / 1e9, record.ranks)


def last_line(record: Record, rank: int) -> tuple[Place, float] | None:
    """Where a rank's main thread was last seen, and the second since which it had been in that function."""
    places, of_frame = own_places(record)
    samples = record.samples[record.samples["track"] == record.main_tracks.get(rank, -1)]
    lines = of_frame[samples["frame"]]
    if not len(lines) or lines[-1] < 0:
        return None
    last = places[lines[-1]]
    # The top level is all one function, so there it is the line that counts.
    is_same = np.array([place[:2] == last[:2] and (last.function != "<module>" or place == last) for place in places])
    others = np.flatnonzero(~is_same[lines] | (lines < 0) | (samples["site"] != samples["site"][-1]))
    return last, int(samples["time"][others.max(initial=-1) + 1]) / 1e9


class Compared(NamedTuple):
    """Stretches on the axis of places. The time in each counts with its factor."""

    lo: Integers
    hi: Integers
    factors: Reals

    def at(self, places: Integers) -> Reals:
        """The sum of the factors of the stretches that hold each place."""
        bounds = np.concatenate([self.lo, self.hi])
        order = np.argsort(bounds, kind="stable")
        levels = np.append(0, np.cumsum(np.concatenate([self.factors, -self.factors])[order]))
        return np.asarray(levels[np.searchsorted(bounds[order], places, "right")].clip(0))


class Lines:
    def __init__(self, activity: Activity) -> None:
        self._activity, self._samples = activity, activity.record.samples

    @cached_property
    def _places(self) -> tuple[list[Place], Integers]:
        return own_places(self._activity.record)

    def of_delay(self, site: int, late: Compared, waiting: Compared, seconds: float) -> list[Line]:
        """Share some seconds of waiting among a site's lines, by how much longer the late rank spent in each."""
        places, of_frame = self._places
        samples = self._samples[self._samples["site"] == site]
        samples = samples[of_frame[samples["frame"]] >= 0]
        if not len(samples):
            return []
        lines, lengths = of_frame[samples["frame"]], samples["nanoseconds"]
        at = self._activity.place(samples["track"], samples["time"])
        factors = late.at(at) - waiting.at(at)
        excess = sums(lines, factors * lengths, len(places))
        # A long sample is a call that held the GIL. Only its ends are uncertain.
        error = np.sqrt(sums(lines, (factors * np.minimum(lengths, np.median(lengths))) ** 2, len(places)))
        found = np.flatnonzero(excess > np.maximum(_SIGNIFICANT * error, _ROUNDING * seconds))
        total = excess[found].sum()
        order: list[int] = found[np.argsort(-excess[found])].tolist()
        return [Line(*places[k], float(seconds * excess[k] / total)) for k in order]
