"""The dataclasses that `analyze` returns. Their fields are the keys of `tricore analyze --json`."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np

from tricore_instrumentation.reader.model import Integers, Record, Table
from tricore_instrumentation.reader.window import Window
from tricore_instrumentation.sensors.energy import Energy


@dataclass(frozen=True)
class ProfileEntry:
    """A row of a profile. Seconds are those of the mean rank's main thread. Other figures are sums over the ranks."""

    name: str
    kind: str
    path: tuple[str, ...]
    file: str
    line: int
    calls: int
    seconds: float
    """Exclusive time, which leaves out the regions, kernels and calls inside it."""
    inclusive_seconds: float
    aside_seconds: float
    """The time on other Python threads and on GPU streams."""
    most_seconds: float
    slowest_rank: int
    imbalance: float
    """The slowest rank's seconds minus the mean."""
    waiting_seconds: float
    joules: dict[str, float] | None
    """By component. They are exclusive in the flat profile, and inclusive in the call paths."""
    peak_allocation: int | None


@dataclass(frozen=True)
class Messages:
    count: Integers
    bytes: Integers
    """`count` and `bytes` are indexed by [sender][receiver]."""
    sizes: dict[int, int]
    """A histogram: for each power of two, the number of messages whose size rounds up to it."""
    unmatched: int
    """The number of messages whose send or receive is not in the record."""


@dataclass(frozen=True)
class Collective:
    operation: str
    count: int
    bytes_sent: int
    bytes_received: int
    seconds: float
    """The time from start to end, summed over the ranks."""


@dataclass(frozen=True)
class FileTraffic:
    file: str
    reads: int
    writes: int
    bytes_read: int
    bytes_written: int
    seconds: float
    """Summed over the ranks."""
    elapsed_seconds: float
    """The wall time during which any rank was reading or writing the file."""
    ranks: int
    small: int
    """The number of transfers under 64 KiB."""
    serialised: bool
    """Whether the job has several ranks, but hardly ever did more than one of them do I/O at a time."""


@dataclass(frozen=True)
class LineCost:
    function: str
    file: str
    line: int
    seconds: float
    """The time attributed to this line, estimated from samples of the stack."""


@dataclass(frozen=True)
class RootCause:
    rank: int
    region: str
    path: tuple[str, ...]
    file: str
    line: int
    seconds: float
    """The waiting that it caused, summed over the ranks."""
    direct_seconds: float
    """The part spent waiting for this rank itself, rather than for another rank that it had delayed."""
    lines: tuple[LineCost, ...] = ()
    """The lines of the program in which the rank spent its extra time, costliest first."""
    function: str = ""
    """Set only outside any region, where each function is a separate cause and `line` is its costliest line."""


@dataclass(frozen=True)
class Master:
    rank: int
    waiting_seconds: float
    """The time that it waits for its workers' messages."""


@dataclass(frozen=True)
class PathRegion:
    region: str
    path: tuple[str, ...]
    seconds: float
    imbalance: float
    """How much longer it is on the path than on the mean rank: what perfect balance would save."""


@dataclass(frozen=True)
class CriticalPath:
    seconds: float
    regions: list[PathRegion]
    """Longest first."""
    ranks: dict[int, float]
    """The seconds of the path on each rank that it visits."""
    stretches: Table
    """The segments of the path, each on one track, in order of time."""


@dataclass(frozen=True)
class StuckRank:
    """A rank in an MPI call that had not returned when its record ended."""

    rank: int
    path: tuple[str, ...]
    file: str
    line: int
    since: float
    """The second of the record at which it entered the call."""
    seconds: float
    kind: str
    """The kind of wait, which is one of `wait_states.KINDS`."""
    waits_for: list[int]
    """The ranks that have not arrived. For a receive from any source, these are all the possible senders."""
    deadlocked: bool = False
    """Whether every rank that it waits for, directly or through others, is stuck too."""


@dataclass(frozen=True)
class RankEfficiency:
    """Useful time is the time outside MPI. parallel = load_balance × communication.

    All are None if the record lacks a rank, or some of a rank's events.
    """

    parallel: float | None = None
    load_balance: float | None = None
    communication: float | None = None
    serialisation: float | None = None
    transfer: float | None = None
    """communication = serialisation × transfer. They need a timeline, which is replayed on a perfect network."""


@dataclass(frozen=True)
class WorkerEfficiency:
    """The efficiencies of threads or of GPUs. `parallel` is the product of the other three."""

    parallel: float
    load_balance: float
    communication: float
    """Threads: the busiest one's share of the sweeps. GPUs: kernels' share of the time that the card is busy."""
    orchestration: float
    """Threads: the sweeps' share of a rank's useful time. GPUs: the share of the run that the card is busy."""


@dataclass(frozen=True)
class Efficiency:
    ranks: RankEfficiency
    threads: WorkerEfficiency | None
    gpu: WorkerEfficiency | None


@dataclass(frozen=True)
class Overlap:
    """Seconds on the mean rank. Only `tricore overlap`, with several runs, measures how much is really hidden."""

    in_flight: float
    """The time during which any of the rank's messages had begun and was not yet complete."""
    in_flight_while_working: float
    in_mpi: float
    exposed: float
    """The time in MPI with a message in flight and no rank late. More overlap could save at most this much."""
    stalled: float
    """The time waiting for a peer that had posted its side of a message and then made no MPI call to progress it."""


@dataclass(frozen=True)
class RooflinePoint:
    kernel: str
    seconds: float
    flops_per_byte: float
    gflops: float
    roof_gflops: float | None
    share_of_roof: float | None
    """A share above 1 means that the data came from a faster level of the memory hierarchy than the roof assumes."""
    bound: str | None
    """"memory", "compute", or "cache" for time tiles, in which most steps do not reach the memory."""


@dataclass(frozen=True)
class Roofline:
    """The roofs are those of the devices that the run used. They need a probe of its machine."""

    peak_gflops: float | None
    gb_per_second: float | None
    kernels: list[RooflinePoint]


@dataclass(frozen=True)
class Lcpi:
    """A region's cycles per instruction, and an upper bound on the part that is due to each cause."""

    region: str
    path: tuple[str, ...]
    cycles: float
    overall: float
    bounds: dict[str, float | None]


@dataclass(frozen=True)
class Analysis:
    """The figures of one window of a run. Those that need a timeline are None or empty for a record of totals."""

    ranks: int
    seconds: float
    time: dict[str, float]
    """The mean rank's seconds in each kind of site."""
    profile: list[ProfileEntry]
    call_paths: list[ProfileEntry]
    messages: Messages | None
    collectives: list[Collective]
    io: list[FileTraffic]
    waits: dict[str, float] | None
    """Seconds of each kind of wait, summed over the ranks. None if the record lacks a rank, or some of its events."""
    wait_states: Table
    """A row for each wait of the whole run. `wait_states.WaitStates` describes the columns."""
    root_causes: list[RootCause]
    master: Master | None
    """The rank that only hands out work, if the program is of that kind."""
    untraced_seconds: float
    """The waiting that was not traced to a root cause."""
    critical_path: CriticalPath | None
    efficiency: Efficiency
    overlap: Overlap | None
    energy: Energy
    roofline: Roofline
    lcpi: list[Lcpi]
    overhead: dict[str, float] | None
    """The recorder's cost: its events summed over the ranks, and its seconds on the rank where they were highest."""
    problems: list[str]
    unfinished: dict[int, str]
    """For each rank whose record ends inside something, the innermost call path, with its source line."""
    stuck: list[StuckRank]
    """The unfinished ranks that had long been in an MPI call, with the ranks that they were waiting for."""
    running: bool
    """Whether the job was still going when its record was read."""
    warnings: list[str]
    """The warnings that the program gave while it ran."""
    window: Window
    record: Record = field(repr=False)
    """The record, restricted to the window."""
    formatter: Callable[["Analysis"], str] = field(repr=False, compare=False)
    """What `str` calls. `analyze` passes it in, so that this file does not depend on the code that prints it."""
    main_loop: "Analysis | None" = None
    """The same figures for the main loop, where no window was asked for and the loop is not nearly all of the run."""
    other_loops: list["Analysis"] = field(default_factory=list)
    """The same figures for the loops before and after the main one, such as those of set-up or of a second phase."""
    headlines: list[str] = field(default_factory=list)

    @property
    def judged(self) -> "Analysis":
        """The analysis that the headlines and tables describe: `main_loop` if there is one, and otherwise this one."""
        return self.main_loop or self

    def as_json(self) -> dict[str, Any]:
        """Return the fields as lists, dictionaries and numbers, without the tables that have a row for each event."""
        return dict(_plain(self))

    def __str__(self) -> str:
        return self.formatter(self)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        pairs = ((item.name, getattr(value, item.name)) for item in fields(value) if item.repr)
        return {name: _plain(item) for name, item in pairs if not (isinstance(item, np.ndarray) and item.dtype.names)}
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
