"""What judging a record gives, for programs and for people."""

import textwrap
from dataclasses import dataclass, field, fields
from typing import Any

from tricore_instrumentation.advice.expressions import Lookup, Value
from tricore_instrumentation.advice.templates import shown
from tricore_instrumentation.analysis.windows import WHOLE_RUN
from tricore_instrumentation.formatting import duration, plain
from tricore_instrumentation.reader.window import Window

_WIDTH, _MOST_SHOWN = 110, 12


@dataclass(frozen=True)
class Finding:
    rule: str
    title: str
    severity: str
    """"low", "medium" or "high"."""
    seconds: float
    """What it costs the run."""
    share: float
    part: str
    """What `share` is a share of: "the run", "the main loop", another loop, or the window that was asked for."""
    gain: float | None
    """The seconds that its remedy should save. It is an estimate."""
    scope: str
    subject: str
    path: tuple[str, ...]
    file: str
    line: int
    function: str
    """The one that holds the line, if the record's samples tell."""
    condition: str
    """The form of the rule that held."""
    evidence: dict[str, Value]
    """The metrics and thresholds that it read."""
    explanation: str
    remedy: str
    units: dict[str, str] = field(repr=False, compare=False)
    """Of the evidence: "seconds", "bytes", "percent" or "count"."""
    metrics: Lookup = field(repr=False, compare=False)
    """Any metric of the subject, as in `metrics("stride_rate", 1)`."""
    solutions: tuple[dict[str, Any], ...] = field(default=(), compare=False)
    """Those of the solution base for its rule, where they have been looked up."""

    @property
    def place(self) -> str:
        if self.scope == "region" and not self.path and self.function:
            return "the script's top level" if self.function == "<module>" else f"function '{self.function}'"
        words = (
            self.subject if self.scope == "run" or self.subject.startswith("(") else f"{self.scope} '{self.subject}'"
        )
        outer = self.path[:-1] if self.scope != "field" else ()
        return words + f" in {' › '.join(outer)}" * bool(outer)

    @property
    def source(self) -> str:
        return f"{self.file}:{self.line}" if self.file else ""

    @property
    def readings(self) -> list[str]:
        """The evidence in words."""
        return [f"{name} = {shown(value, self.units.get(name, ''))}" for name, value in self.evidence.items()]

    def as_json(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self) if own.name != "metrics"}


@dataclass(frozen=True)
class Unjudged:
    rule: str
    missing: tuple[str, ...]
    """What the record lacks: metrics, or anything for the rule to be judged on."""
    subjects: tuple[str, ...] = ()
    """If it could be judged on others, those on which it could not."""


@dataclass(frozen=True)
class Advice:
    seconds: float
    findings: list[Finding]
    """The main loop's come first, and then the largest. Two may share a cause, so their seconds do not add up."""
    passed: list[str]
    """The rules that were judged, and found nothing."""
    unjudged: list[Unjudged]
    problems: list[str]
    """What is missing from a damaged record."""
    doubts: list[str]
    """Why the findings may mislead."""
    warnings: list[str]
    """Those that the program gave while it ran."""
    window: Window
    main_loop: Window | None = None
    """If it was judged apart from the rest."""

    @property
    def headline(self) -> str:
        where = f"this run of {duration(self.seconds)}"
        if self.window.name != WHOLE_RUN:
            where = f"{self.window.name}, which takes {duration(self.seconds)}"
        loop = self.main_loop
        apart = f" {loop.name.capitalize()}, of {duration(loop.seconds)}, was judged apart" if loop else ""
        if not self.findings:
            return f"No finding in {where}, by the {len(self.passed)} rules that were judged.{apart}" + "." * bool(loop)
        count = f"{len(self.findings):,} finding{'s' * (len(self.findings) > 1)}"
        first = ", the costliest first" * (len(self.findings) > 1)
        return f"{count} in {where}{first}.{apart}" + ", and its findings lead." * bool(loop)

    @property
    def notes(self) -> list[str]:
        """The rules that found nothing; and those that were not judged, in a sentence for each reason."""
        reasons: dict[tuple[tuple[str, ...], tuple[str, ...]], list[str]] = {}
        for own in self.unjudged:
            reasons.setdefault((own.missing, own.subjects), []).append(own.rule)
        return [f"Nothing found by: {', '.join(self.passed)}."] * bool(self.passed) + [
            f"Not judged, for want of {_few(missing)}: {', '.join(rules)}{f' (on {_few(subjects)})' * bool(subjects)}."
            for (missing, subjects), rules in reasons.items()
        ]

    def as_json(self) -> dict[str, Any]:
        found = {"findings": [own.as_json() for own in self.findings], "unjudged": list(map(vars, self.unjudged))}
        windows = {"window": self.window.as_json(), "main_loop": self.main_loop and self.main_loop.as_json()}
        return {own.name: getattr(self, own.name) for own in fields(self)} | found | windows

    def __str__(self) -> str:
        warned = [f"The program warned: {text}" for text in self.warnings]
        blocks = ["\n".join(map(paragraph, [*self.problems, *warned, *self.doubts, self.headline]))]
        blocks += [_described(number, own) for number, own in enumerate(self.findings[:_MOST_SHOWN], 1)]
        last = [f"--json gives the {len(self.findings) - _MOST_SHOWN:,} others."] * (len(self.findings) > _MOST_SHOWN)
        return "\n\n".join(filter(None, [*blocks, "\n".join(map(paragraph, last + self.notes))]))


def _few(words: tuple[str, ...]) -> str:
    return ", ".join(words[:4]) + f" and {len(words) - 4:,} more" * (len(words) > 4)


def paragraph(text: str, label: str = "") -> str:
    indents: dict[str, Any] = {"initial_indent": label, "subsequent_indent": " " * (len(label) or 2)}
    return textwrap.fill(plain(text), _WIDTH, break_long_words=False, break_on_hyphens=False, **indents)


def _solution(own: dict[str, Any]) -> str:
    how = {"setting": "a setting", "source": "a change to the source"}.get(own["kind"])
    how = f"{how}, which `tricore tune` tries" if how else f"advice: {own['advice']}"
    return f"{own['name']} ({(how if own['legal'] else 'declined: ' + own['reason']).rstrip('.')})"


def _described(number: int, own: Finding) -> str:
    cost = f"{duration(own.seconds)}, {shown(own.share, 'percent')} of {own.part}"
    parts = {
        "where": ", ".join(filter(None, [own.place, own.source])),
        "what": own.explanation,
        "evidence": "; ".join(reading.replace(" ", "\N{BLANK SYMBOL}") for reading in own.readings),
        "remedy": own.remedy,
        "solutions": "; ".join(map(_solution, own.solutions)),
        "gain": "" if own.gain is None else f"about {duration(own.gain)} (estimated)",
    }
    lines = [paragraph(text, f"   {label:<10}") for label, text in parts.items() if text]
    head = plain(f"{number}. {own.title}: {cost}  [{own.rule}, {own.severity}]")
    return "\n".join([head, *lines]).replace("\N{BLANK SYMBOL}", " ")
