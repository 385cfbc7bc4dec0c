"""Gather the ranks' files into one record."""

from collections.abc import Hashable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

import numpy as np

from tricore_instrumentation.formatting import listed
from tricore_instrumentation.reader import clocks, model, operations, spans
from tricore_instrumentation.reader.checks import members
from tricore_instrumentation.reader.files import LOST, RankFile
from tricore_instrumentation.reader.frames import add_stack
from tricore_instrumentation.reader.model import Frame, Integers, Record, Series, Site, Table, Track, joined, table
from tricore_instrumentation.reader.operations import Marks
from tricore_instrumentation.record.sites import Totals
from tricore_instrumentation.record.summary import summarise
from tricore_instrumentation.record.timeline import MARK_WORDS, Mark
from tricore_instrumentation.sensors.energy import Account, combine

T = TypeVar("T", bound=Hashable)
_NEVER = np.iinfo(np.int64).max


class Numbering(dict[T, int], Generic[T]):
    """Numbers its keys as they come."""

    def __missing__(self, key: T) -> int:
        return self.setdefault(key, len(self))


def _problems(
    files: dict[int, RankFile], ranks: int, facts: dict[int, dict[str, Any]], doubtful: list[int]
) -> list[str]:
    found = []
    if names := sorted({name for own in facts.values() for name in own.get("unrecorded_calls", ())}):
        found.append(f"Some events could not be recorded or read, and are missing: {', '.join(names)}.")
    if doubtful:
        found.append(
            f"On {listed(doubtful)}, the end of a wildcard receive is missing, so later ones may be mismatched."
        )
    if missing := set(range(ranks)) - files.keys():
        found.append(f"Nothing can be read of {listed(missing)}.")
    if failed := [rank for rank in files if facts[rank].get("failure")]:
        found.append(f"The run failed on {listed(failed)}: {facts[failed[0]]['failure']}")
    if running := [rank for rank in files if facts[rank].get("running")]:
        end = min(facts[rank]["end"] for rank in running) / 1e9
        found.append(f"The run is still going, on {listed(running)}. This is its record so far, up to {end:.1f} s.")
    if cut := [rank for rank in files if not facts[rank].get("closed") and not facts[rank].get("running")]:
        end = min(facts[rank]["end"] for rank in cut) / 1e9
        found.append(f"The record of {listed(cut)} breaks off, at {end:.1f} s or later. What came after is missing.")
    if damaged := [rank for rank, file in files.items() if file.lost_chunks]:
        lost = sum(file.lost_chunks for file in files.values())
        found.append(
            f"{lost} chunk(s) of {listed(damaged)} are damaged. Their events are missing, though totals count them, "
            "and later messages of those ranks are not matched."
        )
    return found


class _Builder:
    """Gathers the ranks' files into tables, numbering sites, tracks and texts across all of them."""

    def __init__(self, origin: int, aside: Executor) -> None:
        self._origin, self._aside = origin, aside
        self.sites, self.texts = Numbering[Site](), Numbering[str]()
        self.communicators, self.frames = Numbering[str](), Numbering[Frame]()
        self.tracks: list[Track] = []
        self.parts: dict[str, list[Table]] = {
            name: [] for name in ("totals", "sends", "receives", "collectives", "transfers", "allocations", "samples")
        }
        self.series: dict[tuple[int, str], Series] = {}
        self.facts: dict[int, dict[str, Any]] = {}
        self.spans: list[Future[Table]] = []

    def add(self, rank: int, file: RankFile, totals: Totals) -> None:
        self._time = clocks.aligner(file.facts["clock"], self._origin)
        self._rank, self._file, self._own_sites = rank, file, self._add_sites(rank, totals)
        tracks = {number: len(self.tracks) + k for k, number in enumerate(file.track_numbers())}
        self.tracks += [Track(rank, *file.tracks.get(number, ("thread", LOST))) for number in tracks]
        for number, track in tracks.items():
            self._add_spans(number, track)
        self._add_marks(marks := self._marks(tracks))
        self._add_samples(marks)

        start, end = self._time([file.facts["start"], file.facts.get("end", file.stretches[-1].end)]).tolist()
        self.facts[rank] = facts = file.facts | {"start": start, "end": end}
        if file.is_being_written and not facts.get("closed"):
            facts["running"] = True
        if "overhead" in file.latest:
            *counts, drawing, background = file.latest["overhead"]
            spent = np.dot(counts, [facts["costs"][kind] for kind in ("spans", "marks")]).item() + drawing
            facts["overhead"] = {
                "events": sum(counts),
                "events_seconds": spent / 1e9,
                "background_seconds": background / 1e9,
            }
        if file.lost_chunks:
            facts["sure_until"] = int(self._time(file.stretches[0].end)) if file.has_beginning else start

    def _add_sites(self, rank: int, totals: Totals) -> Integers:
        numbers: list[int] = []
        paths: list[tuple[str, ...]] = []
        for own in totals.sites:
            paths.append((*paths[own.parent], own.name or own.kind) if numbers else ())
            site = Site(numbers[own.parent] if numbers else 0, own.kind, own.name, own.file, own.line, paths[-1])
            numbers.append(self.sites[site])
        figures = {name: [getattr(own, name) for own in totals.sites] for name in (model.TOTALS.names or ())[:5]}
        self.parts["totals"].append(table(model.TOTALS, len(numbers), rank=rank, site=numbers, **figures))
        return np.array(numbers)

    def _add_spans(self, number: int, track: int) -> None:
        own = [(stretch.tables.pop((number, "spans"), []), stretch.end) for stretch in self._file.stretches]
        is_stream = self.tracks[track].kind == "stream"
        self.spans.append(self._aside.submit(spans.of_track, own, self._time, self._own_sites, track, is_stream))

    def _marks(self, tracks: dict[int, int]) -> Marks:
        tables = [
            np.vstack([table, np.full(table.shape[1], tracks[number])])
            for stretch in self._file.stretches
            for (number, _), own in stretch.tables.items()
            for table in own
        ]
        rows = np.concatenate([np.zeros((MARK_WORDS + 1, 0), np.int64), *tables], axis=1)
        return Marks(rows[0], self._time(rows[1]), self._own_sites[rows[2]], rows[3], rows[4:-1], rows[-1])

    def _renumber(self, rows: Table, column: str, numbering: Numbering[str]) -> Table:
        own, places = np.unique(rows[column], return_inverse=True)
        rows[column] = np.array([numbering[self._file.texts.get(n, LOST)] for n in own.tolist()], int)[places]
        return rows

    def _add_marks(self, marks: Marks) -> None:
        rank, parts = self._rank, self.parts
        for name in ("sends", "receives", "collectives"):
            rows = getattr(operations, name)(marks, rank)
            parts[name].append(self._renumber(rows, "communicator", self.communicators))
        self._renumber(parts["collectives"][-1], "operation", self.texts)
        parts["transfers"].append(self._renumber(operations.transfers(marks, rank), "file", self.texts))

        rows = marks.rows(Mark.ALLOCATION)
        columns = {"time": marks.time[rows], "kept": marks.values[0, rows], "peak": marks.values[1, rows]}
        parts["allocations"].append(table(model.ALLOCATIONS, len(rows), rank=rank, site=marks.site[rows], **columns))

        rows, names = marks.rows(Mark.SAMPLE), Numbering[str]()
        series = self._renumber(marks.values[0, rows].astype([("name", "i8")]), "name", names)["name"]
        order = np.lexsort((marks.time[rows], series))
        for name, own in zip(names, np.split(rows[order], np.flatnonzero(np.diff(series[order])) + 1), strict=False):
            self.series[rank, name] = Series(marks.time[own], marks.values[1, own].view(np.float64))

    def _add_samples(self, marks: Marks) -> None:
        rows = marks.rows(Mark.STACK)
        texts, places = np.unique(marks.values[0, rows], return_inverse=True)
        frames = np.array([add_stack(text, self._file.texts, self.frames) for text in texts.tolist()], int)[places]
        columns = {"track": marks.track[rows], "site": marks.site[rows], "time": marks.time[rows], "frame": frames}
        columns |= {"nanoseconds": marks.values[1, rows], "interpreting": marks.values[2, rows]}
        self.parts["samples"].append(table(model.SAMPLES, len(rows), **columns)[frames >= 0])


def build(files: dict[int, RankFile]) -> Record:
    ranks, totals = next(iter(files.values())).facts["ranks"], {rank: file.totals() for rank, file in files.items()}
    with ThreadPoolExecutor(1) as aside:  # Spans are paired while marks are joined.
        built = _Builder(min(sum(file.facts["clock"][0][:2]) for file in files.values()), aside)
        for rank, file in files.items():
            built.add(rank, file, totals[rank])
            file.stretches.clear()
        all_spans = aside.submit(lambda: spans.together([own.result() for own in built.spans]))
        sure_until = np.array([built.facts.get(rank, {}).get("sure_until", _NEVER) for rank in range(ranks)])
        sent, received = (joined(model.MESSAGES, built.parts.pop(name)) for name in ("sends", "receives"))
        messages, doubtful = operations.matched(sent, received, sure_until), operations.doubtful(received)
        open_receives = received[received["end"] < 0]
        del sent, received

    def whole(name: str, kind: np.dtype[np.void]) -> Table:
        return joined(kind, built.parts.pop(name))

    accounts = {rank: Account(**facts["energy"]) for rank, facts in built.facts.items()}
    record = Record(
        ranks,
        list(built.sites),
        built.tracks,
        summarise(list(totals.values())),
        combine(accounts, nodes=built.facts[min(files)]["nodes"]),
        whole("totals", model.TOTALS),
        all_spans.result(),
        messages,
        whole("collectives", model.COLLECTIVES),
        whole("transfers", model.TRANSFERS),
        whole("allocations", model.ALLOCATIONS),
        [() if name == LOST else members(name, ranks) for name in built.communicators],
        list(built.texts),
        built.series,
        built.facts,
        _problems(files, ranks, built.facts, doubtful),
        open_receives,
        whole("samples", model.SAMPLES),
        list(built.frames),
    )
    clocks.keep_order(record)
    return record
