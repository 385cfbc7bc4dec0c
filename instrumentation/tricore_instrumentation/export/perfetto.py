"""The JSON trace format that Perfetto and chrome://tracing open. A rank is a process."""

import gzip
import heapq
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tricore_instrumentation.export.timelines import boundaries, curves
from tricore_instrumentation.reader.model import Record

Event = dict[str, Any]


def _at(time: int, rank: int, track: int) -> Event:
    return {"ts": time / 1000, "pid": rank + 1, "tid": track + 1_000_000}  # Perfetto keeps process 0 for the kernel.


def _name(what: str, name: str, rank: int, track: int) -> Event:
    return {"ph": "M", "name": f"{what}_name", "args": {"name": name}} | _at(0, rank, track)


def _spans(record: Record) -> Iterator[Event]:
    openings: list[Event] = [
        {"ph": "B", "name": site.name or site.kind, "cat": site.kind, "args": {"path": "/".join(site.path)}}
        for site in record.sites
    ]
    for opening, site in zip(openings, record.sites, strict=True):
        opening["args"] |= {"source": f"{site.file}:{site.line}"} if site.file else {}
    for number, track in enumerate(record.tracks):
        if len(spans := record.on_track(number)):
            yield _name("thread", f"stream {track.name}" if track.kind == "stream" else track.name, track.rank, number)
        for time, enters, site_number in boundaries(spans):
            yield (openings[site_number] if enters else {"ph": "E"}) | _at(time, track.rank, number)


def _messages(record: Record) -> Iterator[Event]:
    """Slices on one track may not overlap, so each sender has as many tracks as it ever has messages in flight."""
    rows = record.messages[(record.messages["start"] >= 0) & (record.messages["end"] >= 0)]
    columns = ["start", "end", "sender", "receiver", "tag", "bytes", "start_track", "end_track"]
    lanes: dict[int, list[tuple[int, int]]] = {}
    tracks = len(record.tracks)
    for flow, (start, end, sender, receiver, tag, size, source, target) in enumerate(sorted(rows[columns].tolist())):
        ends = lanes.setdefault(sender, [])
        if ends and ends[0][0] < start:
            lane = heapq.heappop(ends)[1]
        else:
            lane, tracks = tracks, tracks + 1
            yield _name("thread", "messages in flight", sender, lane)
        heapq.heappush(ends, (end, lane))
        details = {"name": f"to rank {receiver}", "cat": "message", "args": {"tag": tag, "bytes": size}}
        yield {"ph": "B", **details} | _at(start, sender, lane)
        yield {"ph": "E"} | _at(end, sender, lane)
        arrow = {"name": "message", "cat": "message", "id": flow}
        yield {"ph": "s", **arrow} | _at(start, sender, source)
        yield {"ph": "f", "bp": "e", **arrow} | _at(end, receiver, target)


def _events(record: Record) -> Iterator[Event]:
    for rank, facts in record.facts.items():
        yield _name("process", f"rank {rank} on {facts['machine']['host']}", rank, record.main_tracks.get(rank, 0))
    yield from _spans(record)
    yield from _messages(record)
    for rank, name, unit, (times, values) in curves(record):
        for time, value in zip(times.tolist(), values.tolist(), strict=True):
            if math.isfinite(value):
                where = _at(max(time, 0), rank, record.main_tracks[rank])
                yield {"ph": "C", "name": name, "args": {f"({unit})" if unit else "value": value}} | where


def write(record: Record, folder: Path, name: str) -> str:
    path, encode = folder / name, json.JSONEncoder(separators=(",", ":")).encode
    with gzip.open(path, "wt", 3) if name.endswith(".gz") else path.open("w") as file:
        file.write('{"displayTimeUnit":"ns","traceEvents":[\n')
        file.writelines(",\n" * (k > 0) + encode(event) for k, event in enumerate(_events(record)))
        file.write("\n]}\n")
    return name
