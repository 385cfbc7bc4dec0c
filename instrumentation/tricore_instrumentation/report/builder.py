"""`make_report`, which analyses some runs and builds their page."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from tricore_instrumentation.advice.advice import advice_for
from tricore_instrumentation.advice.external_values import ExternalInput
from tricore_instrumentation.advice.rules import RuleBase
from tricore_instrumentation.analysis.analysis import analyze
from tricore_instrumentation.analysis.polling import with_polls_merged
from tricore_instrumentation.analysis.roofline import Probe
from tricore_instrumentation.analysis.windows import select_window
from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.formatting import duration
from tricore_instrumentation.reader.folder import read_record
from tricore_instrumentation.reader.model import Record
from tricore_instrumentation.report.budget import SizeBudget
from tricore_instrumentation.report.comparison import compare
from tricore_instrumentation.report.content import content
from tricore_instrumentation.report.page import HtmlReport, page

Run = Record | str | os.PathLike[str]


def _names(runs: Sequence[Run]) -> list[str]:
    """Name the runs by the shortest path suffixes that tell them apart, or else by number."""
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
    sources: Sequence[ExternalInput] = (),
    region: str | None = None,
    start: float | None = None,
    end: float | None = None,
) -> HtmlReport:
    """Return an `HtmlReport` on some runs, each a record or its path. Later runs are compared with the first.

    The page opens on the `focus`, in seconds, and keeps most detail there if it cannot keep all. `probe`, for the
    roofline, is the output of `tricore probe` or a function from a record to that. `rules` and `sources` are as in
    `advise`. `region`, `start` and `end` choose the part to judge and open on, as in `select_window`. It raises a
    TricoreError if a run cannot be read, or lacks the part that is asked for.

    >>> make_report("first", "second").save("change.html")  # doctest: +SKIP
    """
    if not runs:
        raise TricoreError("A report needs at least one run: the folder that --record made.")
    if sources and len(runs) > 1:
        raise TricoreError("Another tool's values are of one run, so give them to a report of that run alone.")
    names, analyses, contents, reductions = _names(runs), [], [], []
    for name, run in zip(names, runs, strict=True):
        record = run if isinstance(run, Record) else read_record(run)
        window = select_window(record, region, start, end)
        seconds = focus or ((window.start, window.end) if window else None)
        budget = SizeBudget(1 / len(runs), record.nanoseconds, _focus(seconds, name, record))
        run_probe = probe(record) if callable(probe) else probe
        analyses.append(analysis := analyze(record, run_probe, window))
        advice = advice_for(analysis, run_probe, rules, sources)
        # The timeline shows a loop of polls as the one wait that the analysis takes it for.
        drawn = with_polls_merged(record) if window else analysis.record
        contents.append(content(name, drawn, analysis, advice, budget))
        reductions += [f"{name}: " * (len(runs) > 1) + note for note in budget.notes]
    changes = [compare((names[0], names[k]), analyses[0], analyses[k]) for k in range(1, len(runs))]
    headlines = [line for change in changes for line in change["sentences"]] or analyses[0].headlines
    return HtmlReport(page(" and ".join(names), {"runs": contents, "changes": changes}), headlines, reductions)
