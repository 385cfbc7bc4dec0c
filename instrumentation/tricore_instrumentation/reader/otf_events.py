"""Turn an OTF2 trace's events into a record's spans and marks."""

from itertools import count
from typing import Any

import numpy as np

from tricore_instrumentation.reader.otf_definitions import Definitions
from tricore_instrumentation.reader.otf_library import CALL_PATH, OPERATION, OTHER_END, otf2
from tricore_instrumentation.reader.rank_file import Numbering, RankFile, Segment
from tricore_instrumentation.record.timeline import Mark

#: tricore's names for PAPI's and perf's counters.
_COUNTERS = {
    **{"PAPI_TOT_CYC": "cycles", "cpu-cycles": "cycles", "PAPI_TOT_INS": "instructions"},
    **{"PAPI_L1_DCA": "L1 data accesses", "PAPI_L1_DCM": "L1 data misses", "PAPI_L2_DCM": "cache misses"},
    **{"PAPI_L1_ICA": "L1 instruction accesses", "PAPI_L1_ICM": "L1 instruction misses"},
    **{"PAPI_L2_ICM": "L2 instruction misses"},
    **{"PAPI_TLB_DM": "data TLB misses", "PAPI_TLB_IM": "instruction TLB misses"},
    **{"PAPI_BR_INS": "branches", "PAPI_BR_MSP": "branch misses", "PAPI_FAD_INS": "adds"},
    **{"PAPI_FML_INS": "multiplies", "PAPI_FDV_INS": "divides", "PAPI_FSQ_INS": "roots"},
}


def _defined(size: int) -> int:
    """OTF2's "undefined" is the largest unsigned number."""
    return size if size < 1 << 63 else 0


class RankConverter:
    def __init__(self) -> None:
        self.file = RankFile(segments=[Segment()], has_beginning=True)
        self.numbers, self.pending = count(1), dict[tuple[str, int], Any]()
        self.times: list[int] = []
        self._sites: dict[tuple[int, Any], int] = {}
        self._texts = Numbering[str]()

    def site(self, parent: int, description: tuple[str, str, str, int]) -> int:
        if (parent, description) not in self._sites:
            number = self._sites[parent, description] = len(self._sites) + 1
            self.file.sites[number], self.file.figures[number] = [parent, *description], [0] * 5
        return self._sites[parent, description]

    def text(self, text: str) -> int:
        self.file.texts[number := self._texts[text]] = text
        return number


class LocationConverter:
    """Turns one location's events into spans and marks. Each method is named after a kind of event."""

    def __init__(self, trace: Definitions, rank: RankConverter, location: Any) -> None:
        self._trace, self._rank, self._location = trace, rank, location
        self.spans: list[int] = []
        self.marks: list[int] = []
        #: For each open call: its site, when it was entered, and the blocking sends that end with it.
        self._stack: list[tuple[int, int, list[int]]] = [(0, 0, [])]

    def _mark(self, what: Mark, time: int, number: int, *values: int) -> int:
        self.marks += (what, time, self._stack[-1][0], number, *values, *[0] * (5 - len(values)))
        return number

    def _begin(self, what: Mark, time: int, *values: int) -> int:
        """Start an operation. Other tools stamp it anywhere in its call, so theirs count from the call's start."""
        start = time if self._trace.is_ours or len(self._stack) == 1 else self._stack[-1][1]
        return self._mark(what, start, next(self._rank.numbers), *values)

    def _message(self, event: Any, peer: int) -> tuple[int, ...]:
        name, members = self._trace.communicator(event.communicator, self._location)
        return self._rank.text(name), members[peer], event.msg_tag, event.msg_length

    def Enter(self, event: Any, time: int, extra: dict[str, Any]) -> None:
        parent, described = self._stack[-1][0], self._trace.described(event.region)
        site = extra[CALL_PATH] + 1 if CALL_PATH in extra else self._rank.site(parent, described)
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
        number = self._begin(Mark.SEND, time, *self._message(event, event.receiver))
        self._rank.pending["mpi", event.request_id] = number

    def MpiIsendComplete(self, event: Any, time: int, _: Any) -> None:
        self._mark(Mark.DONE, time, self._rank.pending.pop(("mpi", event.request_id), 0))

    MpiRequestCancelled = MpiIsendComplete

    def MpiIrecvRequest(self, event: Any, time: int, _: Any) -> None:
        self._rank.pending["mpi", event.request_id] = self._begin(Mark.POST, time, -1, -1, -1)

    def MpiRecv(self, event: Any, time: int, extra: dict[str, Any]) -> None:
        number = self._rank.pending.pop(("mpi", getattr(event, "request_id", -1)), None)
        number = number or self._begin(Mark.POST, extra.get(OTHER_END, time))
        self._mark(Mark.RECEIVE, time, number, *self._message(event, event.sender))

    MpiIrecv = MpiRecv

    def MpiCollectiveBegin(self, event: Any, time: int, _: Any) -> None:
        self._rank.pending["collective", getattr(event, "request_id", id(self))] = self.marks, len(self.marks)
        self._begin(Mark.COLLECTIVE, time)

    def MpiCollectiveEnd(self, event: Any, time: int, extra: dict[str, Any]) -> None:
        """Fill in the mark of the collective's start, since OTF2 describes the operation only at its end."""
        marks, at = self._rank.pending.pop(("collective", getattr(event, "request_id", id(self))), (None, 0))
        if marks:
            name, members = self._trace.communicator(event.communicator, self._location)
            operation = extra.get(OPERATION) or str(event.collective_op).rpartition(".")[2].capitalize()
            root = members[event.root] if event.root < len(members) else -1
            sizes = _defined(event.size_sent), _defined(event.size_received)
            marks[at + 4 : at + 9] = self._rank.text(name), self._rank.text(operation), root, *sizes
            self._mark(Mark.DONE, time, marks[at + 3])

    NonBlockingCollectiveRequest, NonBlockingCollectiveComplete = MpiCollectiveBegin, MpiCollectiveEnd

    def IoOperationBegin(self, event: Any, time: int, _: Any) -> None:
        if event.mode != otf2.IoOperationMode.FLUSH:
            what = Mark.READ if event.mode == otf2.IoOperationMode.READ else Mark.WRITE
            self._rank.pending[event.handle.name, event.matching_id] = self.marks, len(self.marks)
            file = self._rank.text((event.handle.file or event.handle).name)
            self._begin(what, time, file, _defined(event.bytes_request))

    def IoOperationComplete(self, event: Any, time: int, _: Any) -> None:
        marks, at = self._rank.pending.pop((event.handle.name, event.matching_id), (None, 0))
        if marks:
            marks[at + 5] = _defined(event.bytes_result)
            self._mark(Mark.DONE, time, marks[at + 3])

    def CallingContextEnter(self, event: Any, time: int, extra: dict[str, Any]) -> None:
        self.Enter(event.calling_context, time, extra)

    CallingContextLeave = Leave

    def Metric(self, event: Any, time: int, _: Any) -> None:
        members = getattr(event.metric, "metric_class", event.metric).members
        for member, value in zip(members, event.values, strict=True):
            name = member.name
            if not self._trace.is_ours:
                grows = member.metric_mode == otf2.MetricMode.ACCUMULATED_START
                name = f"thread/{self._location.name}/{_COUNTERS.get(name, name)}" if grows else f"counter/{name}"
            if not name.startswith("power/"):
                self._mark(Mark.SAMPLE, time, 0, self._rank.text(name), int(np.float64(value).view(np.int64)))
