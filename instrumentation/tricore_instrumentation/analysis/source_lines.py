"""Attribute time to lines of the user's program, from the samples of its stack."""

from typing import NamedTuple

import numpy as np

from tricore_instrumentation.analysis.activity import Activity
from tricore_instrumentation.analysis.results import LineCost
from tricore_instrumentation.reader.model import Integers, Record
from tricore_instrumentation.reader.site_costs import Reals, sums

#: A line is blamed only if the late rank's excess there is this many times its sampling error.
_SIGNIFICANT = 1.5
#: An excess below this share of the waiting is only the rounding error of weights that cancel.
_ROUNDING = 1e-6
#: Fewer samples do not tell which function costs most.
_FEW_SAMPLES = 10


class SourceLine(NamedTuple):
    function: str
    file: str
    line: int


def program_lines(record: Record) -> tuple[list[SourceLine], Integers]:
    """Return the lines of the user's program, and for each frame the innermost such line on its stack, or -1."""
    known: dict[SourceLine, int] = {}
    numbers: list[int] = []
    for frame in record.frames:
        if frame.is_own:
            numbers.append(known.setdefault(SourceLine(frame.function, frame.file, frame.line), len(known)))
        else:
            numbers.append(numbers[frame.caller] if frame.caller >= 0 else -1)
    return list(known), np.array(numbers, np.int64)


def costliest_function(record: Record, sites: list[int]) -> LineCost | None:
    """The function with most samples in some sites, at its costliest line. Its seconds are the mean rank's."""
    (known, of_frame), samples = program_lines(record), record.samples
    samples = samples[np.isin(samples["site"], sites) & (of_frame[samples["frame"]] >= 0)]
    if len(samples) < _FEW_SAMPLES:
        return None
    seconds = sums(of_frame[samples["frame"]], samples["nanoseconds"] / 1e9 / len(record.facts), len(known))
    numbers: dict[tuple[str, str], int] = {}
    functions = np.array([numbers.setdefault(place[:2], len(numbers)) for place in known])
    by_function = sums(functions, seconds, len(numbers))
    place = known[int((seconds * (functions == by_function.argmax())).argmax())]
    return LineCost(*place, float(by_function.max()))


def function_seconds(record: Record, sites: list[int], function: str, file: str) -> Reals:
    """Each rank's sampled seconds in a function's own lines, within some sites."""
    (known, of_frame), samples = program_lines(record), record.samples
    numbers = [number for number, place in enumerate(known) if (place.function, place.file) == (function, file)]
    samples = samples[np.isin(samples["site"], sites) & np.isin(of_frame[samples["frame"]], numbers)]
    return sums(record.track_ranks[samples["track"]], samples["nanoseconds"] / 1e9, record.ranks)


def last_line(record: Record, rank: int) -> tuple[SourceLine, float] | None:
    """Where a rank's main thread was last seen, and the second since which it had been in that function."""
    known, of_frame = program_lines(record)
    samples = record.samples[record.samples["track"] == record.main_tracks.get(rank, -1)]
    lines = of_frame[samples["frame"]]
    if not len(lines) or lines[-1] < 0:
        return None
    last = known[lines[-1]]
    # The script's top level is all one function, so there the line must match as well.
    is_same = np.array([place[:2] == last[:2] and (last.function != "<module>" or place == last) for place in known])
    others = np.flatnonzero(~is_same[lines] | (lines < 0) | (samples["site"] != samples["site"][-1]))
    return last, int(samples["time"][others.max(initial=-1) + 1]) / 1e9


class WeightedRanges(NamedTuple):
    """Ranges of positions (see `Activity`), each with a weight for the time in it."""

    lo: Integers
    hi: Integers
    weights: Reals

    def at(self, positions: Integers) -> Reals:
        """The sum of the weights of the ranges that contain each position."""
        bounds = np.concatenate([self.lo, self.hi])
        order = np.argsort(bounds, kind="stable")
        levels = np.append(0, np.cumsum(np.concatenate([self.weights, -self.weights])[order]))
        return np.asarray(levels[np.searchsorted(bounds[order], positions, "right")].clip(0))


def lines_of_delay(
    activity: Activity,
    lines_by_frame: tuple[list[SourceLine], Integers],
    site: int,
    late: WeightedRanges,
    waiting: WeightedRanges,
    seconds: float,
) -> list[LineCost]:
    """Share `seconds` of waiting among a site's lines, by how much longer the late rank spent in each.

    The ranges that `root_causes` compared by site are compared again by line, so work that both ranks do cancels.
    """
    known, of_frame = lines_by_frame
    samples = activity.record.samples[activity.record.samples["site"] == site]
    samples = samples[of_frame[samples["frame"]] >= 0]
    if not len(samples):
        return []
    lines, lengths = of_frame[samples["frame"]], samples["nanoseconds"]
    at = activity.position(samples["track"], samples["time"])
    weights = late.at(at) - waiting.at(at)
    excess = sums(lines, weights * lengths, len(known))
    # A long sample is a call that held the GIL. Only its ends are uncertain.
    error = np.sqrt(sums(lines, (weights * np.minimum(lengths, np.median(lengths))) ** 2, len(known)))
    found = np.flatnonzero(excess > np.maximum(_SIGNIFICANT * error, _ROUNDING * seconds))
    total = excess[found].sum()
    order: list[int] = found[np.argsort(-excess[found])].tolist()
    return [LineCost(*known[k], float(seconds * excess[k] / total)) for k in order]
