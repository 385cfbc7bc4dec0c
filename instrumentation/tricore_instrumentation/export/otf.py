"""OTF2, for Vampir and Score-P's other tools. A rank is a location group, and a track a location.

OTF2 has no place for a record's facts, flops and summary, so they go in a JSON file beside the trace.
"""

import heapq
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.export.timelines import boundaries
from tricore_instrumentation.reader import otf_library, site_costs
from tricore_instrumentation.reader.model import Record, Site, Table
from tricore_instrumentation.reader.otf_library import CALL_PATH, KIND, OPERATION, OTHER_END, SIDE_FILE, otf2

events, CollectiveOp, Paradigm, RegionRole = otf2.events, otf2.CollectiveOp, otf2.Paradigm, otf2.RegionRole
#: Events at one time are written in the order of these numbers. All other kinds have 0.
_ORDER = {events.ProgramBegin: -2, events.Enter: -1, events.Leave: 1, events.ProgramEnd: 2}


def _region_style(site: Site, has_collectives: bool) -> dict[str, Any]:
    """MPI's calls get their C names, by which the tools know them."""
    if site.kind in ("mpi", "waiting"):
        role = RegionRole.COLL_OTHER if has_collectives else RegionRole.POINT2POINT
        name = f"MPI_{site.name.replace('.', '_').capitalize()}" if site.kind == "mpi" else f"tricore {site.name}"
        return {"name": name, "paradigm": Paradigm.MPI, "region_role": role}
    role = {"io": RegionRole.FILE_IO, "copy": RegionRole.DATA_TRANSFER}.get(site.kind, RegionRole.FUNCTION)
    return {"name": site.name or site.kind, "paradigm": Paradigm.USER, "region_role": role}


def _text(text: str) -> str:
    return text.replace("\0", " ").encode(errors="backslashreplace").decode()


class _Trace:
    def __init__(self, record: Record, archive: Any) -> None:
        self._record, self._archive, self._define = record, archive, archive.definitions
        define = self._define
        self._machine = machine = define.system_tree_node("machine", class_name="machine")
        groups = []
        for rank in range(record.ranks):
            host = record.facts.get(rank, {}).get("machine", {}).get("host", "unknown")
            node = define.system_tree_node(host, class_name="node", parent=machine)
            groups.append(define.location_group(f"MPI Rank {rank}", system_tree_parent=node))
        self._locations = []
        for track in record.tracks:
            kind = otf2.LocationType.ACCELERATOR_STREAM if track.kind == "stream" else otf2.LocationType.CPU_THREAD
            self._locations.append(define.locations.create(_text(track.name), type=kind, group=groups[track.rank]))
        firsts = {rank: self._locations[track] for rank, track in record.main_tracks.items()}
        mains = [firsts.get(rank) or define.location("lost", group=group) for rank, group in enumerate(groups)]
        for location in mains:
            archive.event_writer_from_location(location)  # A location needs its files even if it has no events.
        define.group("ranks", group_type=otf2.GroupType.COMM_LOCATIONS, paradigm=Paradigm.MPI, members=mains)

        self._comms, self._places = [], []
        for number, members in enumerate(record.communicators):
            members = tuple(rank for rank in members if rank >= 0) or tuple(range(record.ranks))
            group = define.group("", group_type=otf2.GroupType.COMM_GROUP, paradigm=Paradigm.MPI, members=members)
            self._comms.append(define.comm(f"communicator {number}", group=group))
            self._places.append({rank: place for place, rank in enumerate(members)})

        collective = set(record.collectives["start_site"].tolist())
        self._regions, paths = [None], [None]
        for number, site in enumerate(record.sites[1:], 1):
            style = _region_style(site._replace(name=_text(site.name)), number in collective)
            source = {"source_file": _text(site.file) or None, "begin_line_number": site.line or 0}
            region = define.region(**style, **source, canonical_name=_text(site.name), description=KIND + site.kind)
            self._regions.append(region)
            paths.append(define.callpaths.create(parent=paths[site.parent], region=region))
        self._call_path = define.attribute(CALL_PATH, "where queued work was issued", otf2.Type.UINT32)
        self._operation = define.attribute(OPERATION, "the collective's own name", otf2.Type.STRING)
        self._other_end = define.attribute(OTHER_END, "when a blocking send ended, or receive began", otf2.Type.INT64)
        self._handle = cache(self._new_handle)
        self._by_track = cache(self._grouped)

    def _grouped(self, name: str, moment: str) -> list[Any]:
        """For each track, the rows of the table `name` whose `moment`, such as its start, is on it, in time order."""
        rows: Table = getattr(self._record, name)
        order = np.lexsort((rows[moment], rows[f"{moment}_track"]))
        return np.split(order, np.searchsorted(rows[f"{moment}_track"][order], range(len(self._locations))))[1:]

    def _rows(self, name: str, moment: str, track: int) -> Iterator[tuple[int, dict[str, int]]]:
        rows = getattr(self._record, name)
        for number in self._by_track(name, moment)[track].tolist():
            yield number, dict(zip(rows.dtype.names, rows[number].item(), strict=True))

    def _spans(self, track: int) -> Iterator[Any]:
        stack = [0]
        for time, enters, site in boundaries(self._record.on_track(track)):
            if enters:
                elsewhere = {self._call_path: site - 1} if self._record.sites[site].parent != stack[-1] else None
                stack.append(site)
                yield events.Enter(time, self._regions[site], attributes=elsewhere)
            else:
                yield events.Leave(time, self._regions[stack.pop()])

    def _messages(self, moment: str, track: int) -> Iterator[Any]:
        is_out = moment in ("start", "sent")
        first, last = ("start", "sent") if is_out else ("posted", "end")
        for number, row in self._rows("messages", moment, track):
            time, blocks, request = row[moment], row[f"{first}_site"] == row[f"{last}_site"], 4 * number + is_out
            place = self._places[row["communicator"]].get(row["receiver" if is_out else "sender"], 0)
            what = (time, place, self._comms[row["communicator"]], row["tag"], row["bytes"])
            other_end = {self._other_end: row[last if is_out else first]}
            if moment == "start":
                yield events.MpiSend(*what, other_end) if blocks else events.MpiIsend(*what, request)
            elif moment == "end":
                yield events.MpiRecv(*what, other_end) if blocks else events.MpiIrecv(*what, request)
            elif not blocks:
                yield (events.MpiIsendComplete if is_out else events.MpiIrecvRequest)(time, request)

    def _collectives(self, moment: str, track: int) -> Iterator[Any]:
        for number, row in self._rows("collectives", moment, track):
            time, blocks, request = row[moment], row["start_site"] == row["end_site"], 4 * number + 2
            if moment == "start":
                yield events.MpiCollectiveBegin(time) if blocks else events.NonBlockingCollectiveRequest(time, request)
                continue
            name, places = self._record.texts[row["operation"]], self._places[row["communicator"]]
            operation = getattr(CollectiveOp, name.upper().removeprefix("NEIGHBOR_"), CollectiveOp.CREATE_HANDLE)
            root = places.get(row["root"], otf2.CollectiveRoot.NONE.value)
            what = (time, operation, self._comms[row["communicator"]], root, row["bytes_sent"], row["bytes_received"])
            end = events.MpiCollectiveEnd if blocks else events.NonBlockingCollectiveComplete
            yield end(*what, *[request] * (not blocks), attributes={self._operation: name})

    def _new_handle(self, file: int) -> Any:
        define, name = self._define, _text(self._record.texts[file])
        serial, no_flags = otf2.IoParadigmClass.SERIAL, otf2.IoParadigmFlag.NONE
        paradigm = define.io_paradigm("tricore", "MPI-IO or h5py", serial, no_flags)
        place = define.io_regular_file(name, scope=self._machine)
        handle = define.io_handle(name, file=place, io_paradigm=paradigm, io_handle_flags=otf2.IoHandleFlag.PRE_CREATED)
        define.io_pre_created_handle_state(handle, otf2.IoAccessMode.READ_WRITE)
        return handle

    def _transfers(self, moment: str, track: int) -> Iterator[Any]:
        for number, row in self._rows("transfers", moment, track):
            time, handle, size = row[moment], self._handle(row["file"]), row["bytes"]
            if moment == "start":
                mode = otf2.IoOperationMode.WRITE if row["writes"] else otf2.IoOperationMode.READ
                yield events.IoOperationBegin(time, handle, mode, otf2.IoOperationFlag.NONE, size, number)
            else:
                yield events.IoOperationComplete(time, handle, size, number)

    def _samples(self, name: str, series: Any, facts: dict[str, Any]) -> Iterator[Any]:
        kind = name.partition("/")[0]
        mode_name = {"energy": "ACCUMULATED_START", "thread": "ACCUMULATED_START", "power": "ABSOLUTE_NEXT"}.get(kind)
        unit = {"energy": "J", "power": "W", "memory": "bytes"}.get(kind, "")
        note = "modelled" if unit in ("J", "W") and self._record.energy.modelled else ""
        mode = getattr(otf2.MetricMode, mode_name or "ABSOLUTE_POINT")
        member = self._define.metric_member(_text(name), note, metric_mode=mode, unit=unit)
        metric = self._define.metric_class((member,))
        for time, value in zip(series.times.clip(facts["start"]).tolist(), series.values.tolist(), strict=True):
            yield events.Metric(time, metric, (value,))

    def write(self) -> None:
        record, samples = self._record, dict[int, list[Iterator[Any]]]()
        power = {(rank, f"power/{name}"): series for (rank, name), series in site_costs.power(record).items()}
        for (rank, name), series in (record.series | power).items():
            samples.setdefault(rank, []).append(self._samples(name, series, record.facts[rank]))
        for track, location in enumerate(self._locations):
            streams = [self._spans(track), *(self._messages(at, track) for at in ("start", "posted", "sent", "end"))]
            streams += [make(at, track) for make in (self._collectives, self._transfers) for at in ("start", "end")]
            rank = record.tracks[track].rank
            if record.main_tracks.get(rank) == track:
                start, end = record.facts[rank]["start"], record.facts[rank]["end"]
                lifetime = events.ProgramBegin(start, "python", ()), events.ProgramEnd(end, 0)
                streams += [iter(lifetime), *samples.get(rank, [])]
            writer = self._archive.event_writer_from_location(location)
            for event in heapq.merge(*streams, key=lambda event: (event.time, _ORDER.get(type(event), 0))):
                writer(event)


def write(record: Record, folder: Path, name: str) -> str:
    """A name that ends in .otf2 is the anchor file's. Any other is a folder's, with traces.otf2 in it."""
    place, stem = (folder, name.removesuffix(".otf2")) if name.endswith(".otf2") else (folder / name, "traces")
    try:
        with otf_library.quietly(), otf2.writer.open(str(place), stem, timer_resolution=10**9) as archive:
            _Trace(record, archive).write()
    except otf_library.LibraryError as error:
        raise TricoreError(f"Cannot write {name}: {error}.") from None
    rest = {"version": 1, "facts": record.facts, "problems": record.problems, "totals": record.totals.tolist()}
    rest |= {"counters": record.summary.counters, "frames": record.frames}
    samples = record.samples[["site", "time", "frame", "nanoseconds", "interpreting"]].tolist()
    ranks = record.track_ranks[record.samples["track"]].tolist()
    rest |= {"samples": [(rank, *sample) for rank, sample in zip(ranks, samples, strict=True)]}
    (place / f"{stem}{SIDE_FILE}").write_text(json.dumps(rest))
    return str((place / f"{stem}.otf2").relative_to(folder))
