"""What each track was doing at each moment."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from tricore_instrumentation.reader.model import Integers, Record
from tricore_instrumentation.reader.window import Intervals, Window, ragged

IN_MPI = ("mpi", "waiting")


class Stretches(NamedTuple):
    """Between pairs of places, with the range of pieces that each touches."""

    lo: Integers
    hi: Integers
    first: Integers
    stop: Integers


class Activity:
    """Each track is cut into *pieces*, in each of which one site is innermost.

    The tracks are laid end to end on one axis, so that one search serves for any mixture of them.
    """

    def __init__(self, record: Record) -> None:
        self.record, spans = record, record.spans
        self._stride = max(record.nanoseconds, int(spans["end"].max(initial=0))) + 2
        self._span_starts = self.place(spans["track"], spans["start"])
        rows = np.flatnonzero(spans["end"] > spans["start"])
        # Of events at one time, ends come before starts, and inner ends before outer ones.
        ends, origins = (
            self.place(spans["track"], spans["end"])[rows[::-1]],
            self.place(range(len(record.tracks) + 1), 0),
        )
        places = np.concatenate([origins, ends, self._span_starts[rows]])
        order = np.argsort(places, kind="stable")
        outer = np.append(spans["site"], np.int32(0))[spans["parent"][rows[::-1]]]
        #: Where each piece starts. It lasts until the next.
        self.starts = places[order]
        self.sites = np.concatenate([np.zeros(len(origins), np.int32), outer, spans["site"][rows]])[order]

    def place(self, tracks: ArrayLike, times: ArrayLike) -> Integers:
        return np.asarray(tracks, np.int64) * self._stride + np.clip(times, 0, self._stride - 1)  # type: ignore[no-any-return]

    def inside(self, window: Window) -> Intervals:
        """The places of a window, on all tracks."""
        parts = [self.place(number, window.intervals[track.rank]) for number, track in enumerate(self.record.tracks)]
        return Intervals(*np.concatenate([np.zeros((2, 0), np.int64), *parts], axis=1))

    def is_kind(self, *kinds: str) -> NDArray[np.bool_]:
        """For each site."""
        return np.array([site.kind in kinds for site in self.record.sites])

    def span_at(self, tracks: Integers, times: Integers) -> Integers:
        """The row of the innermost span that holds each moment, or -1."""
        spans = self.record.spans
        if not len(spans):
            return np.full(len(times), -1)
        rows = np.searchsorted(self._span_starts, self.place(tracks, times), "right") - 1
        rows[(spans["track"][rows] != tracks) | (times < 0)] = -1
        past = np.arange(len(rows))
        while len(past := past[(rows[past] >= 0) & (spans["end"][rows[past]] < times[past])]):
            rows[past] = spans["parent"][rows[past]]
        return rows

    def piece_at(self, places: Integers) -> Integers:
        return np.searchsorted(self.starts, places, "right") - 1

    def stretches(self, lo: Integers, hi: Integers) -> Stretches:
        return Stretches(lo, hi, self.piece_at(lo), np.searchsorted(self.starts, hi))

    def by_site(self, stretches: Stretches) -> Any:
        """A sparse matrix of the nanoseconds of each site, with a row for each stretch."""
        lo, hi, first, stop = stretches
        owners, pieces = ragged(first, stop)
        lengths = np.minimum(self.starts[pieces + 1], hi[owners]) - np.maximum(self.starts[pieces], lo[owners])
        rows = np.append(0, np.cumsum(np.maximum(stop - first, 0)))
        return csr_array((lengths, self.sites[pieces], rows), (len(lo), len(self.record.sites)))

    @cached_property
    def _useful_before(self) -> tuple[Integers, NDArray[np.bool_]]:
        is_useful = ~self.is_kind(*IN_MPI)[self.sites]
        return np.append(0, np.cumsum(np.diff(self.starts) * is_useful[:-1])), is_useful

    def useful_until(self, places: Integers) -> Integers:
        """A clock that stands still in MPI. Only differences on one track mean anything."""
        (before, is_useful), pieces = self._useful_before, self.piece_at(places)
        return np.asarray(before[pieces] + (places - self.starts[pieces]) * is_useful[pieces])
