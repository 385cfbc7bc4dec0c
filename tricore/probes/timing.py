"""Time a probe. A machine's limit is the best of a few tries, since whatever else runs can only slow one."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from time import perf_counter
from typing import Any

Work = Callable[[int], object]
"""A function that repeats the measured work a given number of times."""
_SECONDS, TRIES = 0.02, 4
Rows = list[dict[str, Any]]


def best_rows(passes: Iterable[Rows]) -> Rows:
    """Each figure's best in several passes over a table. A disturbance often outlasts all the tries of one figure."""
    return [
        {key: (min if key.endswith(("seconds", "_ns")) else max)(row[key] for row in rows) for key in rows[0]}
        for rows in zip(*passes, strict=True)
    ]


def _timed(work: Work, repeats: int) -> tuple[float, float]:
    start = perf_counter()
    work(repeats)
    return start, perf_counter()


def _enough(work: Work) -> int:
    repeats = 1
    while True:
        start, end = _timed(work, repeats)
        if end - start > _SECONDS / 4:
            return max(1, round(repeats * _SECONDS / (end - start)))
        repeats *= 4


def rate(prepare: Callable[[], Work], threads: int = 1, meet: Callable[[], None] = lambda: None) -> float:
    """Repeats a second, by all threads together. Each prepares its own work, so that its memory is near it.

    `meet` is called before each try, for ranks that share the machine.
    """
    barrier, counts = Barrier(threads, meet), list[int]()

    def tries(_: int) -> list[tuple[float, float]]:
        try:
            work = prepare()
            counts.append(_enough(work))
            return [(barrier.wait(), _timed(work, max(counts)))[1] for _ in range(TRIES)]
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(threads) as pool:
        spans = list(pool.map(tries, range(threads)) if threads > 1 else map(tries, [0]))
    attempts = zip(*spans, strict=True)
    shortest = min(max(end for _, end in attempt) - min(start for start, _ in attempt) for attempt in attempts)
    return float(threads * max(counts) / shortest)
