"""Convert an OTF2 trace, from tricore or another tool, to one `RankFile` for each rank."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.grouping import grouped
from tricore_instrumentation.reader.otf_definitions import Definitions
from tricore_instrumentation.reader.otf_events import LocationConverter, RankConverter
from tricore_instrumentation.reader.otf_library import SIDE_FILE, LibraryError, otf2, quietly
from tricore_instrumentation.reader.rank_file import RankFile
from tricore_instrumentation.record.timeline import Mark
from tricore_instrumentation.sensors.energy import Account


def _read(reader: Any) -> dict[int, RankFile]:
    definitions, trace = reader.definitions, Definitions(reader.definitions)
    ranks, clock = defaultdict[int, RankConverter](RankConverter), definitions.clock_properties
    origin = 0 if trace.is_ours else clock.global_offset
    owners = {place: owner for place in definitions.locations if (owner := trace.rank_of(place)) is not None}
    locations = {place: LocationConverter(trace, ranks[owner], place) for place, owner in owners.items()}
    for rank in ranks.values() if trace.is_ours else ():
        for path in definitions.callpaths:
            rank.site(path.parent._ref + 1 if path.parent else 0, trace.described(path.region))
    for location, event in reader.events:
        if converter := locations.get(location):
            time = (event.time - origin) * 10**9 // clock.timer_resolution
            times = ranks[owners[location]].times
            times[:] = *(times[:1] or [time]), time
            if handle := getattr(converter, type(event).__name__, None):
                handle(event, time, {key.name: value for key, value in (event.attributes or {}).items()})

    for number, (location, converter) in enumerate(locations.items()):
        file, is_stream = ranks[owners[location]].file, location.type == otf2.LocationType.ACCELERATOR_STREAM
        is_team = location.name.startswith("team " if trace.is_ours else "OMP thread")
        file.tracks[number] = ["stream" if is_stream else "team" if is_team else "thread", location.name]
        for kind, words, width in (("spans", converter.spans, 2), ("marks", converter.marks, 9)):
            if words:
                file.segments[0].tables[number, kind].append(np.array(words, np.int64).reshape(-1, width).T)
    for number, rank in ranks.items():
        start, rank.file.segments[0].end = rank.times or (0, 0)
        account = Account(0, 0, {}, None, {}, [], ["The trace has no energy readings that tricore knows."])
        host = trace.processes[number].system_tree_parent.name
        rank.file.facts = {"ranks": len(ranks), "nodes": 1, "timeline": True, "closed": True, "clock": [[0, 0, 0]]}
        rank.file.facts |= {"start": start, "machine": {"host": host}, "energy": account._asdict(), "command": []}
    return {number: ranks[number].file for number in sorted(ranks) if ranks[number].times}


def _add_samples(files: dict[int, RankFile], frames: list[list[Any]], samples: list[list[int]]) -> None:
    """Turn the stack samples that tricore's export keeps in its side file back into marks."""
    for rank, rows in grouped((rank, sample) for rank, *sample in samples).items():
        file = files[rank]
        first, track = len(file.texts), min(number for number, (kind, _) in file.tracks.items() if kind == "thread")
        for number, (caller, *described) in enumerate(frames):
            file.texts[first + number] = json.dumps([first + caller if caller >= 0 else -1, *described])
        marks = [(Mark.STACK, time, site, 0, first + frame, *rest, 0, 0) for site, time, frame, *rest in rows]
        file.segments[0].tables[track, "marks"].append(np.array(marks, np.int64).T)


def read_trace(anchor: Path) -> tuple[dict[int, RankFile], list[str] | None]:
    """Return the ranks' files and, if tricore exported the trace, the original record's problems."""
    try:
        anchor.open("rb").close()
        with quietly(), otf2.reader.open(str(anchor)) as reader:
            files = _read(reader)
        side = anchor.with_name(anchor.stem + SIDE_FILE)
        rest = json.loads(side.read_text()) if side.exists() else None
    except OSError as error:
        raise TricoreError(f"Cannot read {anchor}: {error.strerror}.") from None
    except (LibraryError, otf2.error.Error, ValueError) as error:
        hint = "It needs its .def file and its folder beside it."
        raise TricoreError(f"{anchor} is not a whole OTF2 trace ({error}). {hint}") from None
    if not files:
        raise TricoreError(f"{anchor} has no events.")
    if rest:
        for rank, file in files.items():
            file.facts = rest["facts"][str(rank)] | {"clock": [[0, 0, 0]]}
            file.latest, file.figures = {"counters": rest["counters"]}, {}
        for *figures, rank, site in rest["totals"]:
            files[rank].figures[site] = figures
        _add_samples(files, rest.get("frames", []), rest.get("samples", []))
    return files, rest and rest["problems"]
