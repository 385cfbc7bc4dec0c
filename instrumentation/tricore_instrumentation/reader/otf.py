"""Read an OTF2 trace, another tool's or our own, into the form that a record's files have."""

import json
from collections import defaultdict
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.export.otf import (
    CALL_PATH,
    KIND,
    OPERATION,
    OTHER_END,
    SIDE_FILE,
    LibraryError,
    otf2,
    quietly,
)
from tricore_instrumentation.reader.files import RankFile, Stretch
from tricore_instrumentation.record.timeline import Mark
from tricore_instrumentation.sensors.energy import Account

#: The names that our own counters have, for PAPI's and perf's.
_COUNTERS = {
    **{"PAPI_TOT_CYC": "cycles", "cpu-cycles": "cycles", "PAPI_TOT_INS": "instructions"},
    **{"PAPI_L1_DCA": "L1 data accesses", "PAPI_L1_DCM": "L1 data misses", "PAPI_L2_DCM": "cache misses"},
    **{"PAPI_L1_ICA": "L1 instruction accesses", "PAPI_L1_ICM": "L1 instruction misses"},
    **{
        "PAPI_L2_ICM": "L2 instruction misses",
        "PAPI_TLB_DM": "data TLB misses",
        "PAPI_TLB_IM": "instruction TLB misses",
    },
    **{"PAPI_BR_INS": "branches", "PAPI_BR_MSP": "branch misses", "PAPI_FAD_INS": "adds"},
    **{"PAPI_FML_INS": "multiplies", "PAPI_FDV_INS": "divides", "PAPI_FSQ_INS": "roots"},
}


def _known(size: int) -> int:
    """OTF2's "undefined" is the largest unsigned number."""
    return size if size < 1 << 63 else 0


def _describe(region: Any) -> tuple[str, str, str, int]:
    """A site's kind, name, file and line."""
    source = region.source_file or "", region.begin_line_number or 0
    if (region.description or "").startswith(KIND):
        return region.description.removeprefix(KIND), region.canonical_name, *source
    roles = {otf2.RegionRole.FILE_IO: "io", otf2.RegionRole.FILE_IO_METADATA: "io", otf2.RegionRole.KERNEL: "compute"}
    kind = roles.get(region.region_role) or ("mpi" if region.paradigm == otf2.Paradigm.MPI else "function")
    kind = "setup" if region.name in ("MPI_Init", "MPI_Init_thread", "MPI_Finalize") else kind
    return kind, region.name, *(source if source[1] else ("", 0))


class _Rank:
    def __init__(self) -> None:
        self.file = RankFile(stretches=[Stretch()], has_beginning=True)
        self.numbers, self.pending = count(1), dict[tuple[str, int], Any]()
        self.times: list[int] = []
        self._sites: dict[tuple[int, Any], int] = {}
        self._texts: dict[str, int] = {}

    def site(self, parent: int, description: tuple[str, str, str, int]) -> int:
        if (parent, description) not in self._sites:
            number = self._sites[parent, description] = len(self._sites) + 1
            self.file.sites[number], self.file.figures[number] = [parent, *description], [0] * 5
        return self._sites[parent, description]

    def text(self, text: str) -> int:
        self.file.texts[number := self._texts.setdefault(text, len(self._texts))] = text
        return number


class _Location:
    """Turns one location's events into spans and marks. Each method is named after a kind of event."""

    def __init__(self, trace: "_Trace", rank: _Rank, location: Any) -> None:
        self._trace, self._rank, self._location = trace, rank, location
        self.spans: list[int] = []
        self.marks: list[int] = []
        #: For each open call: its site, when it was entered, and the blocking sends that end with it.
        self._stack: list[tuple[int, int, list[int]]] = [(0, 0, [])]

    def _mark(self, what: Mark, time: int, number: int, *values: int) -> int:
        self.marks += (what, time, self._stack[-1][0], number, *values, *[0] * (5 - len(values)))
        return number

    def _begin(self, what: Mark, time: int, *values: int) -> int:
        """Other tools stamp an operation at any moment of its call, and it counts from the call's start."""
        start = time if self._trace.is_ours or len(self._stack) == 1 else self._stack[-1][1]
        return self._mark(what, start, next(self._rank.numbers), *values)

    def _message(self, event: Any, peer: int) -> tuple[int, ...]:
        name, members = self._trace.communicator(event.communicator, self._location)
        return self._rank.text(name), members[peer], event.msg_tag, event.msg_length

    def Enter(self, event: Any, time: int, extra: dict[str, Any]) -> None:
        site = (
            extra[CALL_PATH] + 1
            if CALL_PATH in extra
            else self._rank.site(self._stack[-1][0], self._trace.described(event.region))
        )
        self._stack.append((site, time, []))
        self.spans += (2 * site, time)

    def Leave(self, _: Any, time: int, extra: dict[str, Any]) -> None:
        if len(self._stack) > 1:
            for number in self._stack[-1][2]:
                self._mark(Mark.DONE, max(time - 1, self._stack[-1][1]), number)
            site, start, _ = self._stack.pop()
            self.spans += (2 * site + 1, time)
            figures = self._rank.file.figures[site]
            figures[:2] = figures[0] + time - start, figures[1] + 1

    def MpiSend(self, event: Any, time: int, extra: dict[str, Any]) -> None:
        number = self._begin(Mark.SEND, time, *self._message(event, event.receiver))
        if OTHER_END in extra:
            self._mark(Mark.DONE, extra[OTHER_END], number)
        elif not self._trace.is_ours:
            self._stack[-1][2].append(number)

    def MpiIsend(self, event: Any, time: int, _: Any) -> None:
        self._rank.pending["mpi", event.request_id] = self._begin(
            Mark.SEND, time, *self._message(event, event.receiver)
        )

    def MpiIsendComplete(self, event: Any, time: int, _: Any) -> None:
        self._mark(Mark.DONE, time, self._rank.pending.pop(("mpi", event.request_id), 0))

    def MpiIrecvRequest(self, event: Any, time: int, _: Any) -> None:
        self._rank.pending["mpi", event.request_id] = self._begin(Mark.POST, time, -1, -1, -1)

    def MpiRecv(self, event: Any, time: int, extra: dict[str, Any]) -> None:
        number = self._rank.pending.pop(("mpi", getattr(event, "request_id", -1)), None)
        self._mark(
            Mark.RECEIVE,
            time,
            number or self._begin(Mark.POST, extra.get(OTHER_END, time)),
            *self._message(event, event.sender),
        )

    MpiIrecv = MpiRecv

    def MpiCollectiveBegin(self, event: Any, time: int, _: Any) -> None:
        self._rank.pending["collective", getattr(event, "request_id", id(self))] = self.marks, len(self.marks)
        self._begin(Mark.COLLECTIVE, time)

    def MpiCollectiveEnd(self, event: Any, time: int, extra: dict[str, Any]) -> None:
        """Only now is it known what the operation was."""
        marks, at = self._rank.pending.pop(("collective", getattr(event, "request_id", id(self))), (None, 0))
        if marks:
            name, members = self._trace.communicator(event.communicator, self._location)
            operation = extra.get(OPERATION) or str(event.collective_op).rpartition(".")[2].capitalize()
            root = members[event.root] if event.root < len(members) else -1
            marks[at + 4 : at + 9] = (
                self._rank.text(name),
                self._rank.text(operation),
                root,
                _known(event.size_sent),
                _known(event.size_received),
            )
            self._mark(Mark.DONE, time, marks[at + 3])

    NonBlockingCollectiveRequest, NonBlockingCollectiveComplete = MpiCollectiveBegin, MpiCollectiveEnd

    def IoOperationBegin(self, event: Any, time: int, _: Any) -> None:
        if event.mode != otf2.IoOperationMode.FLUSH:
            what = Mark.READ if event.mode == otf2.IoOperationMode.READ else Mark.WRITE
            self._rank.pending[event.handle.name, event.matching_id] = self.marks, len(self.marks)
            self._begin(
                what, time, self._rank.text((event.handle.file or event.handle).name), _known(event.bytes_request)
            )

    def IoOperationComplete(self, event: Any, time: int, _: Any) -> None:
        marks, at = self._rank.pending.pop((event.handle.name, event.matching_id), (None, 0))
        if marks:
            marks[at + 5] = _known(event.bytes_result)
            self._mark(Mark.DONE, time, marks[at + 3])

    def MpiRequestCancelled(self, event: Any, time: int, extra: dict[str, Any]) -> None:
        self.MpiIsendComplete(event, time, extra)

    def CallingContextEnter(self, event: Any, time: int, extra: dict[str, Any]) -> None:
        self.Enter(event.calling_context, time, extra)

    CallingContextLeave = Leave

    def Metric(self, event: Any, time: int, _: Any) -> None:
        for member, value in zip(
            getattr(event.metric, "metric_class", event.metric).members, event.values, strict=True
        ):
            name = member.name
            if not self._trace.is_ours:
                grows = member.metric_mode == otf2.MetricMode.ACCUMULATED_START
                name = f"thread/{self._location.name}/{_COUNTERS.get(name, name)}" if grows else f"counter/{name}"
            if not name.startswith("power/"):
                self._mark(Mark.SAMPLE, time, 0, self._rank.text(name), int(np.float64(value).view(np.int64)))


class _Trace:
    def __init__(self, definitions: Any) -> None:
        self.is_ours = any(attribute.name == CALL_PATH for attribute in definitions.attributes)
        self._regions = {region: _describe(region) for region in definitions.regions}
        self.described = self._regions.__getitem__
        lists = [
            g
            for g in definitions.groups
            if g.group_type == otf2.GroupType.COMM_LOCATIONS and g.paradigm == otf2.Paradigm.MPI
        ]
        processes = [g for g in definitions.location_groups if g.location_group_type == otf2.LocationGroupType.PROCESS]
        self.processes = [location.group for location in lists[0].members] if lists else processes
        self._ranks = {group: rank for rank, group in enumerate(self.processes)}
        self._comms: dict[tuple[Any, int], tuple[str, list[int]]] = {}

    def rank_of(self, location: Any) -> int | None:
        return self._ranks.get(location.group, self._ranks.get(location.group.creating_location_group))

    def communicator(self, comm: Any, location: Any) -> tuple[str, list[int]]:
        """Its name in the form that records have, and the ranks that its peers' numbers stand for."""
        key = comm, self.rank_of(location) or 0
        if key not in self._comms:
            sides = [comm.groupA, comm.groupB] if isinstance(comm, otf2.definitions.InterComm) else [comm.group]
            ranks = [[self._ranks[member.group] for member in side.members] or [key[1]] for side in sides]
            name = json.dumps([[(rank, 1) for side in ranks for rank in side], comm._ref])
            self._comms[key] = name, ranks[-1] if key[1] in ranks[0] else ranks[0]
        return self._comms[key]


def _read(reader: Any) -> dict[int, RankFile]:
    definitions, trace = reader.definitions, _Trace(reader.definitions)
    ranks, clock = defaultdict[int, _Rank](_Rank), definitions.clock_properties
    origin = 0 if trace.is_ours else clock.global_offset
    owners = {place: owner for place in definitions.locations if (owner := trace.rank_of(place)) is not None}
    locations = {place: _Location(trace, ranks[owner], place) for place, owner in owners.items()}
    for rank in ranks.values() if trace.is_ours else ():
        for path in definitions.callpaths:
            rank.site(path.parent._ref + 1 if path.parent else 0, trace.described(path.region))
    for location, event in reader.events:
        if own := locations.get(location):
            time = (event.time - origin) * 10**9 // clock.timer_resolution
            times = ranks[owners[location]].times
            times[:] = *(times[:1] or [time]), time
            if handle := getattr(own, type(event).__name__, None):
                handle(event, time, {key.name: value for key, value in (event.attributes or {}).items()})

    for number, (location, own) in enumerate(locations.items()):
        file, is_stream = ranks[owners[location]].file, location.type == otf2.LocationType.ACCELERATOR_STREAM
        is_team = location.name.startswith("team " if trace.is_ours else "OMP thread")
        file.tracks[number] = ["stream" if is_stream else "team" if is_team else "thread", location.name]
        for kind, words, width in (("spans", own.spans, 2), ("marks", own.marks, 9)):
            if words:
                file.stretches[0].tables[number, kind].append(np.array(words, np.int64).reshape(-1, width).T)
    for number, rank in ranks.items():
        start, rank.file.stretches[0].end = rank.times or (0, 0)
        account = Account(0, 0, {}, None, {}, [], ["The trace has no energy readings that tricore knows."])
        host = trace.processes[number].system_tree_parent.name
        rank.file.facts = {"ranks": len(ranks), "nodes": 1, "timeline": True, "closed": True, "clock": [[0, 0, 0]]}
        rank.file.facts |= {"start": start, "machine": {"host": host}, "energy": account._asdict(), "command": []}
    return {number: ranks[number].file for number in sorted(ranks) if ranks[number].times}


def read_trace(anchor: Path) -> tuple[dict[int, RankFile], list[str] | None]:
    """The ranks' files and, for our own export, the record's problems."""
    try:
        anchor.open("rb").close()
        with quietly(), otf2.reader.open(str(anchor)) as reader:
            files = _read(reader)
        side = anchor.with_name(anchor.stem + SIDE_FILE)
        rest = json.loads(side.read_text()) if side.exists() else None
    except OSError as error:
        raise TricoreError(f"Cannot read {anchor}: {error.strerror}.") from None
    except (LibraryError, otf2.error.Error, ValueError) as error:
        raise TricoreError(
            f"{anchor} is not a whole OTF2 trace ({error}). It needs its .def file and its folder beside it."
        ) from None
    if not files:
        raise TricoreError(f"{anchor} has no events.")
    if rest:
        for rank, file in files.items():
            file.facts = rest["facts"][str(rank)] | {"clock": [[0, 0, 0]]}
            file.latest, file.figures = {"counters": rest["counters"]}, {}
        for *figures, rank, site in rest["totals"]:
            files[rank].figures[site] = figures
    return files, rest and rest["problems"]
