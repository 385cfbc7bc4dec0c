"""An access window: a long burst that logs every memory access of one thread, and finds its reuse distance."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, suppress
from time import thread_time

import numpy as np
from numpy.typing import NDArray

from tricore_instrumentation.profile.costs import BINS, Cost, distinct
from tricore_instrumentation.profile.sampling import bursts
from tricore_instrumentation.profile.sampling.ptrace import Thread
from tricore_instrumentation.profile.sampling.reuse_distances import COLD, LINE_BYTES, ReuseDistances
from tricore_instrumentation.profile.sampling.tracee import KERNEL, LOG_BYTES, LOW_HALF, SETUP, WAITING, Owner, Tracee
from tricore_instrumentation.profile.x86.thread_translations import HEADER, SITE

#: A window ends after this many full logs, or this much of the profiler's CPU time, or once new lines are this rare.
_FEWEST_LOGS, _MOST_LOGS, _MOST_SECONDS, _FEW_NEW = 4, 16, 2.5, 0.001
_BLOCK_BITS = (1 << 24) - 1


class AccessWindow:
    def __init__(self, tracee: Tracee, host: Tracee, number: int) -> None:
        """`host` is the process whose agent knows the sites."""
        self._host = host
        self._tracee, self._number, self._reuse = tracee, number, ReuseDistances((_MOST_LOGS + 1) * LOG_BYTES // 8)
        self._costs: dict[tuple[int, Owner], Cost] = defaultdict(Cost)
        self._bins: dict[tuple[int, Owner], list[NDArray[np.int8]]] = defaultdict(list)
        #: A number for each owner, and the number of each block's owner.
        self._owners: dict[Owner, int] = {}
        self._of_blocks: list[int] = []
        self._header, self._new_shares = np.zeros(0, np.int64), list[float]()

    def run(self, thread: Thread, release_others: Callable[[], None]) -> dict[tuple[int, Owner], Cost]:
        """Log, and return costs by site and owner. Other threads are held until this one waits, so none runs ahead."""
        host = self._host
        self._reuse.distances(np.zeros(0, np.int64))  # Loading Numba must not count against the window.
        self._tracee.write(self._tracee.logging.out.data + SITE, host.pointer())
        deadline = thread_time() + _MOST_SECONDS
        with suppress(ProcessLookupError):
            with closing(bursts.log(self._tracee, thread)) as events:
                for event in events:
                    if isinstance(event, int) or (event is not None and not self._take(event)):
                        release_others()
                    if self._has_enough() or thread_time() > deadline or host.site(host.pointer()) < 0:
                        break
            self._take(bursts.rest_of_log(self._tracee))
        for key, parts in self._bins.items():
            bins = np.concatenate(parts)  # The first half only warms up the history of lines.
            self._costs[key].reuse += np.bincount(bins[len(bins) // 2 :], minlength=BINS)
        return self._costs

    def _has_enough(self) -> bool:
        count = len(self._new_shares)
        return count >= _MOST_LOGS or (count >= _FEWEST_LOGS and max(self._new_shares[count // 2 :]) < _FEW_NEW)

    def _owner_numbers(self) -> NDArray[np.int64]:
        for block in self._tracee.logging.blocks[len(self._of_blocks) :]:
            owner = Owner(WAITING, "") if block.pauses else self._tracee.owner(block.address)
            self._of_blocks.append(self._owners.setdefault(owner, len(self._owners)))
        return np.array(self._of_blocks, np.int64)

    def _take(self, words: NDArray[np.int64]) -> bool:
        """Account for one part of the log. Returns whether it was mostly work, and not waiting."""
        words = np.append(self._header, words)  # The first words may belong to the previous part's last block.
        is_header = words >> 56 == HEADER
        if not len(places := np.flatnonzero(is_header)):
            return False
        headers, lengths = words[places], np.diff(places, append=len(words)) - 1
        blocks, of_blocks = headers >> 32 & _BLOCK_BITS, self._owner_numbers()
        owners, known = list(self._owners), distinct(pointers := headers & LOW_HALF)
        sites = np.array(list(map(self._host.site, known.tolist())))[np.searchsorted(known, pointers)]
        is_work = np.array([owner.part not in (WAITING, SETUP) for owner in owners])[of_blocks[blocks]] & (sites >= 0)
        keys, is_new = np.where(is_work, sites * len(owners) + of_blocks[blocks], -1), np.ones(len(headers), bool)
        is_new[: len(self._header)], self._header = False, headers[-1:]

        addresses, of_accesses = words[~is_header][np.repeat(is_work, lengths)], np.repeat(keys, lengths * is_work)
        distances = self._reuse.distances(addresses)
        bins = np.where(distances == COLD, BINS - 1, np.frexp(distances.astype(np.float32))[1]).astype(np.int8)
        is_mostly_work = bool(2 * is_work.sum() > len(is_work))
        self._new_shares.append(np.mean(distances == COLD) if is_mostly_work and len(distances) else 1.0)
        for key in distinct(keys[is_work]).tolist():
            site, owner, is_chosen = key // len(owners), owners[key % len(owners)], of_accesses == key
            cost = self._costs[site, owner]
            if owner.part != KERNEL:
                cost.sampled += bursts.mix(self._tracee.logging, np.bincount(blocks[(keys == key) & is_new]))
            cost.lines[self._number].append(distinct(addresses[is_chosen] // LINE_BYTES))
            self._bins[site, owner].append(bins[is_chosen])
        return is_mostly_work
