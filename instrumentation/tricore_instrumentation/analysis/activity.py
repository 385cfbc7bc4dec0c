"""An index of the spans, which tells what each track (a thread or a GPU stream) was doing at each moment."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from tricore_instrumentation.reader.model import Integers, Record, Table
from tricore_instrumentation.reader.window import Intervals, Window, ragged

#: Kinds of site: those that count as time in MPI, and those that are the program's own code.
IN_MPI, REGIONS = ("mpi", "waiting"), ("region", "function")
Flags = NDArray[np.bool_]


class Ranges(NamedTuple):
    """Ranges of positions from `lo` to `hi`. Each overlaps the pieces from `first` up to `stop`."""

    lo: Integers
    hi: Integers
    first: Integers
    stop: Integers


class Activity:
    """Cuts each track into *pieces*: intervals during which the innermost site does not change.

    A *position* is a track and a time as one integer. This lays the tracks end to end, so one search covers them all.
    """

    def __init__(self, record: Record) -> None:
        self.record, spans = record, record.spans
        self._stride = max(record.nanoseconds, int(spans["end"].max(initial=0))) + 2
        self._span_starts = self.position(spans["track"], spans["start"])
        rows = np.flatnonzero(spans["end"] > spans["start"])
        # Among events at the same time, ends sort before starts, and inner ends before outer ones.
        ends = self.position(spans["track"], spans["end"])[rows[::-1]]
        origins = self.position(range(len(record.tracks) + 1), 0)
        positions = np.concatenate([origins, ends, self._span_starts[rows]])
        order = np.argsort(positions, kind="stable")
        outer = np.append(spans["site"], np.int32(0))[spans["parent"][rows[::-1]]]
        #: The position at which each piece starts. It lasts until the next one starts.
        self.starts = positions[order]
        self.sites = np.concatenate([np.zeros(len(origins), np.int32), outer, spans["site"][rows]])[order]

    def position(self, tracks: ArrayLike, times: ArrayLike) -> Integers:
        return np.asarray(tracks, np.int64) * self._stride + np.clip(times, 0, self._stride - 1)  # type: ignore[no-any-return]

    def bounds(self, rows: Table) -> tuple[Integers, Integers]:
        return self.position(rows["track"], rows["start"]), self.position(rows["track"], rows["end"])

    def inside(self, window: Window) -> Intervals:
        """The positions that a window covers, on all tracks."""
        parts = [self.position(number, window.intervals[track.rank]) for number, track in enumerate(self.record.tracks)]
        return Intervals(*np.concatenate([np.zeros((2, 0), np.int64), *parts], axis=1))

    def is_kind(self, *kinds: str) -> Flags:
        """For each site, whether it is of one of these kinds."""
        return np.array([site.kind in kinds for site in self.record.sites])

    def span_at(self, tracks: Integers, times: Integers) -> Integers:
        """The row of the innermost span that holds each moment, or -1."""
        spans = self.record.spans
        if not len(spans):
            return np.full(len(times), -1)
        rows = np.searchsorted(self._span_starts, self.position(tracks, times), "right") - 1
        rows[(spans["track"][rows] != tracks) | (times < 0)] = -1
        past = np.arange(len(rows))
        while len(past := past[(rows[past] >= 0) & (spans["end"][rows[past]] < times[past])]):
            rows[past] = spans["parent"][rows[past]]
        return rows

    def piece_at(self, positions: Integers) -> Integers:
        return np.searchsorted(self.starts, positions, "right") - 1

    def ranges(self, lo: Integers, hi: Integers) -> Ranges:
        return Ranges(lo, hi, self.piece_at(lo), np.searchsorted(self.starts, hi))

    def by_site(self, ranges: Ranges) -> Any:
        """A sparse matrix of nanoseconds, with a row for each range and a column for each site."""
        lo, hi, first, stop = ranges
        owners, pieces = ragged(first, stop)
        lengths = np.minimum(self.starts[pieces + 1], hi[owners]) - np.maximum(self.starts[pieces], lo[owners])
        rows = np.append(0, np.cumsum(np.maximum(stop - first, 0)))
        return csr_array((lengths, self.sites[pieces], rows), (len(lo), len(self.record.sites)))

    @cached_property
    def _useful_before(self) -> tuple[Integers, Flags]:
        is_useful = ~self.is_kind(*IN_MPI)[self.sites]
        return np.append(0, np.cumsum(np.diff(self.starts) * is_useful[:-1])), is_useful

    def useful_until(self, positions: Integers) -> Integers:
        """The time spent outside MPI before each position. Only differences on one track are meaningful."""
        (before, is_useful), pieces = self._useful_before, self.piece_at(positions)
        return np.asarray(before[pieces] + (positions - self.starts[pieces]) * is_useful[pieces])
