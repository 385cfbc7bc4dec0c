"""An analysis for the terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import PurePath
from typing import TYPE_CHECKING

import numpy as np

from tricore_instrumentation.analysis.causes import MOVING_DATA, Cause
from tricore_instrumentation.analysis.lines import Line
from tricore_instrumentation.analysis.profiles import Entry
from tricore_instrumentation.formatting import aligned, duration, plain, shown, size

if TYPE_CHECKING:
    from tricore_instrumentation.analysis.analysis import Analysis

_ROWS, _LEAST = 10, 0.005


def _section(title: str, header: Sequence[object], rows: Sequence[Sequence[object]], left: int = 1) -> Iterator[str]:
    """Columns with nothing in them are left out."""
    if rows:
        kept = [k for k in range(len(header)) if any(row[k] not in (None, "") for row in rows)]
        yield f"{title}\n{aligned([[row[k] for k in kept] for row in (header, *rows)], sum(k < left for k in kept))}"


def _source(place: Entry | Cause | Line) -> str:
    return f"{PurePath(place.file).name}:{place.line}" if place.file else ""


def _profiles(run: "Analysis") -> Iterator[str]:
    def seconds(value: float) -> str | None:
        return f"{value:.3f}" if value >= 0.0005 else None

    rows = [
        [
            e.name,
            e.kind if e.path else None,
            f"{e.calls:,}" if e.path else None,
            seconds(e.seconds),
            seconds(e.aside_seconds),
            seconds(e.waiting_seconds),
        ]
        + ([seconds(e.imbalance), e.slowest_rank] if seconds(e.imbalance) else [None, None])
        + [f"{sum(e.joules.values()):.4g}" if e.joules else None]
        for e in run.profile[:_ROWS]
        if e.path or e.seconds
    ]
    header = [
        "",
        "kind",
        "calls",
        "own",
        "aside",
        "waiting",
        "imbalance",
        "slowest rank",
        f"{'modelled ' * run.energy.modelled}joules",
    ]
    yield from _section("Flat profile, in seconds on the mean rank", header, rows, 2)
    paths = [
        [
            *("  " * len(e.path) + (e.name if e.path else f"(all of {run.window.name})"), _source(e)),
            *(f"{e.calls:,}" if e.path else None, f"{e.inclusive_seconds:.3f}", f"{e.seconds:.3f}"),
            None if e.peak_allocation is None else size(e.peak_allocation),
        ]
        for e in run.call_paths
        if e.inclusive_seconds + e.aside_seconds >= _LEAST * run.seconds
    ]
    header = ["", "source", "calls", "seconds", "own", "allocates"]
    yield from _section("Call paths", header, paths[: 4 * _ROWS], 2)


def _cause_rows(cause: Cause) -> Iterator[list[object]]:
    name = cause.function or "/".join(cause.path) or cause.region
    name += f" {MOVING_DATA}" * (cause.region == MOVING_DATA)
    yield [name, _source(cause), cause.rank, f"{cause.seconds:.3f}", f"{cause.direct_seconds:.3f}"]
    for line in cause.lines[:3] if len(cause.lines) > 1 or not cause.function else ():
        yield [f"  in {line.function}", _source(line), None, f"{line.seconds:.3f}", None]


def _waits(run: "Analysis") -> Iterator[str]:
    if not run.waits or not run.critical_path or run.ranks == 1:
        return
    kinds = ", ".join(f"{kind.replace('_', ' ')} {duration(seconds)}" for kind, seconds in run.waits.items())
    yield f"Waiting, over all ranks: {kinds}." + f" {duration(run.untraced_seconds)} has no known cause." * (
        run.untraced_seconds > 0.001
    )
    rows = [row for cause in run.root_causes[:_ROWS] for row in _cause_rows(cause)]
    yield from _section("Root causes", ["", "source", "rank", "waiting", "direct"], rows, 2)
    shares = [share for share in run.critical_path.regions if share.seconds >= _LEAST * run.seconds][:_ROWS]
    rows = [
        ["/".join(share.path) or share.region, f"{share.seconds:.3f}", f"{share.imbalance:.3f}"] for share in shares
    ]
    yield from _section("Critical path", ["", "seconds", "beyond the mean rank"], rows)


def _traffic(run: "Analysis") -> Iterator[str]:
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
    rows = [
        [
            f.file,
            f"{f.reads:,}",
            size(f.bytes_read),
            f"{f.writes:,}",
            size(f.bytes_written),
            f"{f.small:,}",
            f"{f.elapsed_seconds:.3f}",
            "yes" * f.serialised,
        ]
        for f in run.io[:_ROWS]
    ]
    yield from _section("Files", ["", "reads", "", "writes", "", "small", "seconds", "serialised"], rows)


def _limits(run: "Analysis") -> Iterator[str]:
    keys = ("parallel", "load_balance", "communication", "serialisation", "transfer", "orchestration")
    rows = [
        [name, *(shown(own.get(key), ".0%") for key in keys)]
        for name, own in asdict(run.efficiency).items()
        if own and own["parallel"] is not None
    ]
    yield from _section("Efficiency", ["", *(key.replace("_", " ") for key in keys)], rows)
    rows = [
        [
            p.kernel,
            f"{p.flops_per_byte:.2f}",
            f"{p.gflops:.3g}",
            shown(p.roof_gflops, ".3g"),
            shown(p.share_of_roof, ".0%"),
            p.bound,
        ]
        for p in run.roofline.kernels[:_ROWS]
    ]
    title = "Roofline" + " (for the roofs, run `tricore probe` on the run's machine)" * (not run.roofline.peak_gflops)
    yield from _section(title, ["", "flops a byte", "GFLOP/s", "roof", "share", "bound"], rows)
    rows = [
        [own.region, f"{own.overall:.2f}", *(shown(b, ".2f") for b in own.bounds.values())] for own in run.lcpi[:_ROWS]
    ]
    causes = [cause.replace("_", " ") for own in run.lcpi[:1] for cause in own.bounds]
    yield from _section("Cycles per instruction, and upper bounds by cause", ["", "overall", *causes], rows)


def text(run: "Analysis") -> str:
    ending = [plain(run.energy)]
    if cost := run.overhead:
        ending.append(
            f"recording: {cost['events']:,} events, which cost a rank up to {duration(cost['events_seconds'])}; "
            f"sampling and writing took up to {duration(cost['background_seconds'])} of CPU time"
        )
    parts = [part for section in (_profiles, _waits, _traffic, _limits) for part in section(run.judged)]
    if run.main_loop:
        parts.insert(0, f"The tables cover {run.main_loop.window.name}. For the whole run's, add --from 0.")
    opening = [*run.headlines, *(f"The program warned: {text}" for text in run.warnings)]
    return "\n\n".join(["\n".join(map(plain, opening)), *parts, "\n".join(ending)])
