"""The text that `tricore analyze` prints: the headlines, and then the tables."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import numpy as np

from tricore_instrumentation.analysis.results import Analysis, RootCause
from tricore_instrumentation.analysis.wording import MOVING_DATA, short_source
from tricore_instrumentation.formatting import aligned, duration, plain, shown, size

_ROWS, _LEAST = 10, 0.005


def _section(title: str, header: Sequence[object], rows: Sequence[Sequence[object]], left: int = 1) -> Iterator[str]:
    """A titled table without its empty columns, or nothing if it has no rows."""
    if rows:
        kept = [k for k in range(len(header)) if any(row[k] not in (None, "") for row in rows)]
        yield f"{title}\n{aligned([[row[k] for k in kept] for row in (header, *rows)], sum(k < left for k in kept))}"


def _seconds(value: float) -> str | None:
    return f"{value:.3f}" if value >= 0.0005 else None


def _profiles(run: Analysis) -> Iterator[str]:
    rows: list[list[object]] = []
    for entry in run.profile[:_ROWS]:
        if entry.path or entry.seconds:
            kind, calls = (entry.kind, f"{entry.calls:,}") if entry.path else (None, None)
            times = map(_seconds, (entry.seconds, entry.aside_seconds, entry.waiting_seconds, entry.imbalance))
            slowest = entry.slowest_rank if _seconds(entry.imbalance) else None
            joules = f"{sum(entry.joules.values()):.4g}" if entry.joules else None
            rows.append([entry.name, kind, calls, *times, slowest, joules])
    energy = "modelled joules" if run.energy.modelled else "joules"
    header = ["", "kind", "calls", "own", "aside", "waiting", "imbalance", "slowest rank", energy]
    yield from _section("Flat profile, in seconds on the mean rank", header, rows, 2)
    rows = []
    for entry in run.call_paths:
        if entry.inclusive_seconds + entry.aside_seconds >= _LEAST * run.seconds:
            name = "  " * len(entry.path) + entry.name if entry.path else f"(all of {run.window.name})"
            source, calls = short_source(entry.file, entry.line), f"{entry.calls:,}" if entry.path else None
            peak = None if entry.peak_allocation is None else size(entry.peak_allocation)
            rows.append([name, source, calls, f"{entry.inclusive_seconds:.3f}", f"{entry.seconds:.3f}", peak])
    yield from _section("Call paths", ["", "source", "calls", "seconds", "own", "allocates"], rows[: 4 * _ROWS], 2)


def _cause_rows(cause: RootCause) -> Iterator[list[object]]:
    name = cause.function or "/".join(cause.path) or cause.region
    name += f" {MOVING_DATA}" * (cause.region == MOVING_DATA)
    source = short_source(cause.file, cause.line)
    yield [name, source, cause.rank, f"{cause.seconds:.3f}", f"{cause.direct_seconds:.3f}"]
    for line in cause.lines[:3] if len(cause.lines) > 1 or not cause.function else ():
        yield [f"  in {line.function}", short_source(line.file, line.line), None, f"{line.seconds:.3f}", None]


def _waits(run: Analysis) -> Iterator[str]:
    if not run.waits or not run.critical_path or run.ranks == 1:
        return
    kinds = ", ".join(f"{kind.replace('_', ' ')} {duration(seconds)}" for kind, seconds in run.waits.items())
    untraced = f" {duration(run.untraced_seconds)} has no known cause." if run.untraced_seconds > 0.001 else ""
    yield f"Waiting, over all ranks: {kinds}.{untraced}"
    rows = [row for cause in run.root_causes[:_ROWS] for row in _cause_rows(cause)]
    yield from _section("Root causes", ["", "source", "rank", "waiting", "direct"], rows, 2)
    shares = [share for share in run.critical_path.regions if share.seconds >= _LEAST * run.seconds][:_ROWS]
    rows = [["/".join(part.path) or part.region, f"{part.seconds:.3f}", f"{part.imbalance:.3f}"] for part in shares]
    yield from _section("Critical path", ["", "seconds", "beyond the mean rank"], rows)


def _traffic(run: Analysis) -> Iterator[str]:
    if run.messages and run.overlap and (count := run.messages.count.sum()):
        volume, usual = run.messages.bytes, max(run.messages.sizes, key=run.messages.sizes.__getitem__)
        sender, receiver = np.unravel_index(volume.argmax(), volume.shape)
        yield (
            f"Messages: {count:,}, {size(volume.sum())}; most often of up to {size(usual)}. The most goes from rank "
            f"{sender} to rank {receiver}: {size(volume.max())}.\nA rank has some in flight for "
            f"{duration(run.overlap.in_flight)}, and works for {duration(run.overlap.in_flight_while_working)} of it."
        )
    rows = [[c.operation, f"{c.count:,}", size(c.bytes_sent), f"{c.seconds:.3f}"] for c in run.collectives[:_ROWS]]
    yield from _section("Collectives", ["", "count", "sent", "seconds, all ranks"], rows)
    rows = []
    for file in run.io[:_ROWS]:
        amounts = f"{file.reads:,}", size(file.bytes_read), f"{file.writes:,}", size(file.bytes_written)
        rows.append([file.file, *amounts, f"{file.small:,}", f"{file.elapsed_seconds:.3f}", "yes" * file.serialised])
    yield from _section("Files", ["", "reads", "", "writes", "", "small", "seconds", "serialised"], rows)


def _efficiencies(run: Analysis) -> Iterator[str]:
    keys = ("parallel", "load_balance", "communication", "serialisation", "transfer", "orchestration")
    rows = [
        [name, *(shown(factors.get(key), ".0%") for key in keys)]
        for name, factors in asdict(run.efficiency).items()
        if factors and factors["parallel"] is not None
    ]
    yield from _section("Efficiency", ["", *(key.replace("_", " ") for key in keys)], rows)
    rows = []
    for point in run.roofline.kernels[:_ROWS]:
        roof = shown(point.roof_gflops, ".3g"), shown(point.share_of_roof, ".0%"), point.bound
        rows.append([point.kernel, f"{point.flops_per_byte:.2f}", f"{point.gflops:.3g}", *roof])
    title = "Roofline" + " (for the roofs, run `tricore probe` on the run's machine)" * (not run.roofline.peak_gflops)
    yield from _section(title, ["", "flops a byte", "GFLOP/s", "roof", "share", "bound"], rows)
    rows = [[cpi.region, *(shown(v, ".2f") for v in (cpi.overall, *cpi.bounds.values()))] for cpi in run.lcpi[:_ROWS]]
    causes = [cause.replace("_", " ") for cpi in run.lcpi[:1] for cause in cpi.bounds]
    yield from _section("Cycles per instruction, and upper bounds by cause", ["", "overall", *causes], rows)


def text(run: Analysis) -> str:
    ending = [plain(run.energy)]
    if cost := run.overhead:
        ending.append(
            f"recording: {cost['events']:,} events, which cost a rank up to {duration(cost['events_seconds'])}; "
            f"sampling and writing took up to {duration(cost['background_seconds'])} of CPU time"
        )
    parts = [part for section in (_profiles, _waits, _traffic, _efficiencies) for part in section(run.judged)]
    if run.main_loop:
        parts.insert(0, f"The tables cover {run.main_loop.window.name}. For the whole run's, add --from 0.")
    opening = [*run.headlines, *(f"The program warned: {text}" for text in run.warnings)]
    return "\n\n".join(["\n".join(map(plain, opening)), *parts, "\n".join(ending)])
