"""From runs to a report."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from tricore_instrumentation.advice.advice import judge
from tricore_instrumentation.advice.rules import RuleBase
from tricore_instrumentation.advice.sources import Given
from tricore_instrumentation.analysis.analysis import analyze
from tricore_instrumentation.analysis.limits import Probe
from tricore_instrumentation.analysis.polling import with_polls_merged
from tricore_instrumentation.analysis.windows import select_window
from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.formatting import duration
from tricore_instrumentation.reader.folder import read_record
from tricore_instrumentation.reader.model import Record
from tricore_instrumentation.report.comparison import compare
from tricore_instrumentation.report.content import content
from tricore_instrumentation.report.detail import Detail
from tricore_instrumentation.report.page import HtmlReport, page

Run = Record | str | os.PathLike[str]


def _names(runs: Sequence[Run]) -> list[str]:
    """The shortest ends of the paths that tell them apart, or else numbers."""
    paths = [() if isinstance(run, Record) else Path(os.path.abspath(run)).parts for run in runs]  # noqa: PTH100
    for depth in range(1, min(map(len, paths))):
        if len(set(names := ["/".join(parts[-depth:]) for parts in paths])) == len(runs):
            return names
    return [f"Run {number + 1}" for number in range(len(runs))] if len(runs) > 1 else ["Run"]


def _focus(seconds: tuple[float, float] | None, name: str, record: Record) -> tuple[int, int] | None:
    if seconds is None:
        return None
    length = record.nanoseconds / 1e9
    if not (0 <= seconds[0] < seconds[1] and seconds[0] < length):
        raise TricoreError(
            f"The focus is from {seconds[0]:g} s to {seconds[1]:g} s, but must be a stretch of {name}, "
            f"which lasts {duration(length)}."
        )
    return round(seconds[0] * 1e9), round(min(seconds[1], length) * 1e9)


def make_report(
    *runs: Run,
    focus: tuple[float, float] | None = None,
    probe: Probe | Callable[[Record], Probe | None] | None = None,
    rules: RuleBase | None = None,
    sources: Sequence[Given] = (),
    region: str | None = None,
    start: float | None = None,
    end: float | None = None,
) -> HtmlReport:
    """Explain some runs, each a record or its path, and compare the later ones with the first.

    The page opens on the `focus`, in seconds, and keeps most detail there if it cannot keep all. `probe` gives the
    roofline its roofs: it is what `tricore probe` found, or a function that finds that for a record. The
    findings come from the `rules` and `sources`, as in `advise`. `region`, `start` and `end` choose the part of each
    run that is judged, as in `select_window`; the page then opens on it.
    """
    if not runs:
        raise TricoreError("A report needs at least one run: the folder that --record made.")
    if sources and len(runs) > 1:
        raise TricoreError("Another tool's values are of one run, so give them to a report of that run alone.")
    names, analyses, contents, reductions = _names(runs), [], [], []
    for name, run in zip(names, runs, strict=True):
        record = run if isinstance(run, Record) else read_record(run)
        window = select_window(record, region, start, end)
        detail = Detail(
            1 / len(runs),
            record.nanoseconds,
            _focus(focus or ((window.start, window.end) if window else None), name, record),
        )
        own_probe = probe(record) if callable(probe) else probe
        analyses.append(analysis := analyze(record, own_probe, window))
        advice = judge(analysis, own_probe, rules, sources)
        # The timeline shows a loop of polls as the one wait that the analysis takes it for.
        drawn = with_polls_merged(record) if window else analysis.record
        contents.append(content(name, drawn, analysis, advice, detail))
        reductions += [f"{name}: " * (len(runs) > 1) + note for note in detail.notes]
    changes = [compare((names[0], names[k]), analyses[0], analyses[k]) for k in range(1, len(runs))]
    headlines = [line for change in changes for line in change["sentences"]] or analyses[0].headlines
    return HtmlReport(page(" and ".join(names), {"runs": contents, "changes": changes}), headlines, reductions)
