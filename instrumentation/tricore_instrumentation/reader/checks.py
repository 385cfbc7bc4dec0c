"""Validate a rank's file. A chunk's checksum shows only that it is undamaged, and not that tricore wrote it."""

import json
from typing import Any, get_args

from tricore_instrumentation.reader.json_schema import AMOUNT, COUNT, POSITIVE, OrNone, SchemaError, check
from tricore_instrumentation.reader.model import Integers
from tricore_instrumentation.record import chunks
from tricore_instrumentation.record.sites import Kind
from tricore_instrumentation.record.timeline import Mark

MOST_RANKS, MOST_SITES, DEEPEST = 1 << 20, 1 << 16, 1 << 11
#: In nanoseconds: how long a run may last, which is over two years; and a clock's latest reading.
LONGEST_RUN, _LATEST = 1 << 56, 1 << 61
_SITE, _RANK, _SMALL, _POSITIVE = range(MOST_SITES), range(MOST_RANKS), range(1 << 31), range(1, MOST_RANKS + 1)
_TIME = range(_LATEST)

_NOTES = {
    "time": _TIME,
    "tables": [(_SMALL, frozenset(chunks.TABLES), _SMALL)],
    "facts?": dict,
    "sites?": [(_SITE, _SITE, frozenset(get_args(Kind)), str, str, _SMALL)],
    "totals?": [(_SITE, range(-LONGEST_RUN, LONGEST_RUN), COUNT, COUNT, COUNT, COUNT)],
    "tracks?": [(_SMALL, frozenset(["thread", "team", "stream"]), str)],
    "texts?": [(COUNT, str)],
    "counters?": {str: float},
    "streams?": {str: AMOUNT},
    "overhead?": (AMOUNT,) * 4,
}
PROBE = {
    "layout": {"threads": _POSITIVE},
    "machine": {"cache_bytes": [AMOUNT]},
    "flops": [{"threads": _POSITIVE, "dtype": str, "peak_gflops": POSITIVE}],
    "bandwidth": [{"threads": _POSITIVE, "stride": COUNT, "bytes": POSITIVE, "gb_per_second": POSITIVE}],
    "random_access": [{"bytes": POSITIVE, "latency_ns": AMOUNT}],
    "gpu": OrNone({"peak_gflops": {str: POSITIVE}, "memory_gb_per_second": POSITIVE}),
}
_FACTS = {
    "run": str,
    "rank": _RANK,
    "ranks": _POSITIVE,
    "leader": _RANK,
    "nodes": _POSITIVE,
    "timeline": bool,
    "clock": [(_TIME, range(-_LATEST, _LATEST), COUNT)],
    "start": _TIME,
    "machine": {"host": str, "processor?": str, "cpus?": OrNone(COUNT), "memory?": COUNT, "system?": str},
    "energy": {
        "leader": _RANK,
        "seconds": AMOUNT,
        "joules": {str: float},
        "idle_watts": OrNone({str: float}),
        "sources": {str: str},
        "cards": [str],
        "notes": [str],
        "model_watts?": OrNone((AMOUNT, AMOUNT)),
    },
    "end?": _TIME,
    "closed?": bool,
    **dict.fromkeys(["failure?", "started?", "folder?"], str),
    "settings?": {str: str},
    "versions?": {str: str},
    "command?": [str],
    "polls?": [(str, str, _SMALL, COUNT, COUNT, range(LONGEST_RUN))],
    "awaited?": [range(-1, MOST_RANKS)],
    "warnings?": [str],
    "costs?": {"spans": float, "marks": float},
    "affinity?": OrNone([_SMALL]),
    "unrecorded_calls?": {str: COUNT},
    "process?": {str: float},
    "layout?": {"device?": str, "threads?": _POSITIVE, "dtype?": str, "gpu?": str},
    "probe?": OrNone(PROBE),
}


def check_notes(notes: Any) -> None:
    check(notes, _NOTES, "a chunk")
    check(notes.get("facts", {}), {"run?": str, "rank?": _RANK}, "facts")


def check_facts(facts: dict[str, Any], last: int) -> None:
    """Check a rank's facts, and that its times are plausible. `last` is the time of its last chunk."""
    check(facts, _FACTS, "facts")
    if max(facts["rank"], facts["leader"]) >= facts["ranks"] or not facts["clock"]:
        raise SchemaError("its rank or its clock is not that of a job")
    (first, offset, _), (second, later, _) = facts["clock"][0], facts["clock"][-1]
    if abs(later - offset) > max(second - first, 0):
        raise SchemaError("its clock drifts faster than time passes")
    start, end = facts["start"], facts.get("end", last)
    if end < start or max(abs(time - first) for time in (start, end, last)) >= LONGEST_RUN:
        raise SchemaError("it ends before it starts, or lasts for years")


def check_sites(sites: dict[int, list[Any]]) -> None:
    depths: dict[int, int] = {}
    for number in sorted(sites.keys() - {0}):
        depths[number] = depths.get(sites[number][0], 0) + 1
        if sites[number][0] >= number or depths[number] > DEEPEST:
            raise SchemaError(f"site {number} does not follow its parent, or is more than {DEEPEST:,} deep")


def check_table(kind: str, table: Integers, facts: dict[str, Any]) -> None:
    def within(name: str, column: Integers, least: int, beyond: int) -> None:
        if len(column) and not least <= column.min() <= column.max() < beyond:
            raise SchemaError(f"an event's {name} is out of range")

    within("time", table[1], facts["start"] - LONGEST_RUN, facts["start"] + LONGEST_RUN)
    if kind == "spans":
        within("site", table[0], 0, 2 * MOST_SITES)
        return
    within("kind", table[0], 0, len(Mark))
    within("site", table[2], 0, MOST_SITES)
    is_message, is_collective = table[0] <= Mark.RECEIVE, table[0] == Mark.COLLECTIVE
    within("peer", table[5][is_message], -1, facts["ranks"])
    within("root", table[6][is_collective], -1, facts["ranks"])
    within("length", table[5][table[0] == Mark.STACK], 0, LONGEST_RUN)
    within("size", table[7][is_message | is_collective], -1, 1 << 56)


def members(name: str, ranks: int) -> tuple[int, ...]:
    """A communicator's world ranks, from the runs of ranks in its name. A member from outside the job is -1."""
    runs = json.loads(name)[0]
    check(runs, [(range(-1, ranks), range(ranks + 2))], "a communicator")
    if sum(count for _, count in runs) > MOST_RANKS or any(first + count > ranks for first, count in runs):
        raise SchemaError("a communicator has ranks beyond the job's")
    return tuple(first + k for first, count in runs for k in range(count))
