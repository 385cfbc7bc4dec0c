"""`advise`, and the engine that evaluates the rules on a record."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from tricore_instrumentation.advice.definitions import SEVERITIES, Rule
from tricore_instrumentation.advice.expressions import Expression, Lookup, Missing, Value, evaluate, number, written
from tricore_instrumentation.advice.external_values import ExternalInput, read_values
from tricore_instrumentation.advice.findings import Advice, Finding, Unjudged
from tricore_instrumentation.advice.metrics import METRICS
from tricore_instrumentation.advice.metrics.kernels import NO_REPORT
from tricore_instrumentation.advice.places import place_of
from tricore_instrumentation.advice.rules import RuleBase, load_rules
from tricore_instrumentation.advice.site_statistics import SiteStatistics
from tricore_instrumentation.advice.subjects import Subject, Subjects
from tricore_instrumentation.analysis.analysis import analyze
from tricore_instrumentation.analysis.headlines import hang_sentences
from tricore_instrumentation.analysis.results import Analysis
from tricore_instrumentation.analysis.roofline import Probe
from tricore_instrumentation.reader.model import Record
from tricore_instrumentation.reader.window import Window

#: What a record lacks if it has no subject of a scope.
_LACKING = {"kernel": "a kernel", "call": "an MPI or I/O call", "field": NO_REPORT}


class RuleEngine:
    """Evaluates metrics and rules on the subjects of one record, within the window of an analysis."""

    def __init__(
        self,
        record: Record,
        probe: Probe | None = None,
        rules: RuleBase | None = None,
        sources: Iterable[ExternalInput] = (),
        analysis: Analysis | None = None,
    ) -> None:
        self.rules = rules or load_rules()
        parts = [*(source.values() for source in self.rules.sources.values()), *map(read_values, sources)]
        external = {name: value for part in parts for name, value in part.items()}
        self._stats = SiteStatistics(analysis or analyze(record, probe), probe, external)
        self.subjects = Subjects(self._stats)
        self._cache: dict[tuple[object, ...], Value | Missing] = {}

    def metrics(self, subject: Subject | None = None, severity: str = "low") -> Lookup:
        """Return the lookup of a subject's metrics (by default the run's), with the thresholds at one severity."""
        return partial(self._lookup, subject or self.subjects.run, severity)

    def _lookup(self, subject: Subject, severity: str, name: str, *arguments: Value) -> Value:
        prefix, _, name = name.rpartition(".")
        if name in self.rules.thresholds:
            return self.rules.thresholds[name].at(severity)
        of_run = prefix == "run" or (name in METRICS and METRICS[name].of_run)
        subject = self.subjects.run if of_run else self.subjects.around(subject) if prefix else subject
        key = subject, name, arguments, name in METRICS or severity
        if key not in self._cache:
            try:
                self._cache[key] = self._compute(subject, severity, name, arguments)
            except Missing as missing:
                self._cache[key] = missing
        if isinstance(found := self._cache[key], Missing):
            raise Missing(*found.names)
        return found

    def _compute(self, subject: Subject, severity: str, name: str, arguments: tuple[Value, ...]) -> Value:
        if name in METRICS:
            return METRICS[name](subject, *arguments)
        if name not in self.rules.metrics:
            raise Missing(name)
        metric, others = self.rules.metrics[name], self.metrics(subject, severity)
        given = dict(zip(metric.parameters, arguments, strict=True))
        with metric.entry.blamed("value"):
            return evaluate(metric.value, lambda key, *rest: given[key] if key in given else others(key, *rest))

    def _true_condition(self, rule: Rule, subject: Subject) -> Expression | None:
        """The first of a rule's conditions that holds, or None. It raises Missing if none can be evaluated."""
        lacking = []
        for condition in rule.conditions:
            try:
                if number(condition, self.metrics(subject)):
                    return condition
            except Missing as missing:
                lacking.append(missing)
        if len(lacking) == len(rule.conditions):
            raise lacking[0]
        return None

    def _severity(self, rule: Rule, condition: Expression, subject: Subject) -> str:
        if not self.rules.check(rule.entry, "when", condition).has_levels:
            return rule.severity
        found = SEVERITIES[0]
        with suppress(Missing):
            for severity in SEVERITIES[1:]:
                if not number(condition, self.metrics(subject, severity)):
                    break
                found = severity
        return found

    def _evidence(self, condition: Expression, subject: Subject) -> tuple[dict[str, Value], dict[str, str]]:
        values, units, metrics = {}, {}, self.metrics(subject)

        def recording(name: str, *arguments: Value) -> Value:
            value, bare = metrics(name, *arguments), name.rpartition(".")[2]
            if metric := self.rules.metrics.get(bare) or METRICS.get(bare):
                values[written(name, arguments)], units[written(name, arguments)] = value, metric.unit
            return value

        evaluate(condition, recording)
        return values, {name: unit for name, unit in units.items() if unit}

    def finding(self, rule: Rule, subject: Subject) -> Finding | None:
        """Return the rule's finding on a subject, or None. It raises Missing if the rule cannot be evaluated there."""
        entry, metrics, whole, gain = rule.entry, self.metrics(subject), self._stats.seconds, None
        with entry.blamed("when"):
            if not (condition := self._true_condition(rule, subject)):
                return None
            severity, (evidence, units) = self._severity(rule, condition, subject), self._evidence(condition, subject)
        with entry.blamed("seconds"):
            seconds = min(max(number(rule.seconds, metrics), 0.0), whole)
        with entry.blamed("gain"), suppress(Missing):
            gain = min(max(number(rule.gain, metrics), 0.0), seconds) if rule.gain else None
        with entry.blamed("explanation"):
            explanation = rule.explanation.fill(metrics)
        with entry.blamed("remedy"):
            remedy = rule.remedy.fill(metrics)
        file, line = place_of(rule.place, subject, self.subjects)
        return Finding(
            rule=rule.name,
            title=rule.title,
            severity=severity,
            seconds=seconds,
            share=seconds / max(whole, 1e-9),
            part=self._stats.analysis.window.name,
            gain=gain,
            scope=subject.scope,
            subject=subject.name,
            path=subject.site.path,
            file=file,
            line=line,
            function=self._stats.function_at(file, line),
            condition=condition.text,
            evidence=evidence,
            explanation=explanation,
            remedy=remedy,
            units=units,
            metrics=metrics,
        )

    def advice(self) -> Advice:
        findings: list[Finding] = []
        passed, unjudged = [], []
        for rule in (rule for name, rule in self.rules.rules.items() if name not in self.rules.disabled):
            subjects = [subject for scope in rule.scopes for subject in self.subjects.of(scope)]
            before, lacking = len(findings), {}
            for subject in subjects:
                try:
                    findings += filter(None, [self.finding(rule, subject)])
                except Missing as missing:
                    lacking[subject] = missing.names
            if lacking or not subjects:
                names = [name for missing in lacking.values() for name in missing]
                names = names or [_LACKING[scope] for scope in rule.scopes]
                some = dict.fromkeys(subject.name for subject in lacking if len(lacking) < len(subjects))
                unjudged.append(Unjudged(rule.name, tuple(dict.fromkeys(names)), tuple(some)))
            elif len(findings) == before:
                passed.append(rule.name)
        findings.sort(key=lambda finding: -finding.seconds)
        run, doubts = self._stats.analysis, list(self._doubts())
        return Advice(run.seconds, findings, passed, unjudged, run.problems, doubts, run.warnings, run.window)

    def _doubts(self) -> Iterator[str]:
        yield from hang_sentences(self._stats.analysis)
        with suppress(Missing, ValueError):
            if (share := float(self.metrics()("disturbed_share"))) > float(self.metrics()("disturbance")):
                yield (
                    f"Other programs kept this run's threads from their cores for {share:.0%} of the time. Findings "
                    "about waiting may be due to that."
                )


def advice_for(
    analysis: Analysis, probe: Probe | None, rules: RuleBase | None, sources: Sequence[ExternalInput]
) -> Advice:
    """List the main loop's findings, then those of other loops, then those seen only over the whole run."""
    rules = rules or load_rules()
    advice = RuleEngine(analysis.record, probe, rules, sources, analysis).advice()
    if not analysis.main_loop:
        return advice
    parts = [analysis.main_loop, *analysis.other_loops]
    main, *others = (RuleEngine(analysis.record, probe, rules, sources, part).advice() for part in parts)
    # A finding about the run as a whole, such as its layout, is reported only for the main loop.
    elsewhere = [finding for loop in others for finding in loop.findings if finding.scope != "run"]
    in_loops = defaultdict[tuple[object, ...], float](float)
    for finding in main.findings + elsewhere:
        in_loops[finding.rule, finding.subject, finding.path] += finding.seconds
    for finding in advice.findings:
        # A fault that costs far more over the whole run than in the loops is there outside them as well.
        seconds = in_loops.get((finding.rule, finding.subject, finding.path))
        if seconds is None or (finding.scope != "run" and finding.seconds > 2 * seconds):
            elsewhere.append(finding)
    findings = main.findings + sorted(elsewhere, key=lambda finding: -finding.seconds)
    passed = [rule for rule in advice.passed if all(finding.rule != rule for finding in findings)]
    return replace(advice, findings=findings, passed=passed, doubts=main.doubts or advice.doubts, main_loop=main.window)


def advise(
    record: Record,
    probe: Probe | None = None,
    rules: RuleBase | None = None,
    sources: Iterable[ExternalInput] = (),
    window: Window | None = None,
) -> Advice:
    """Return an `Advice` with a run's bottlenecks, the costliest first.

    `probe` is the output of `tricore probe` on the run's machine, and `rules` comes from `load_rules`. Each of the
    `sources` is another tool's file, or a mapping from a name to a number, or to a number for each subject's name.
    `window` comes from `select_window`. Without it, the main loop is judged separately, and its findings come first. It
    raises a TricoreError if a source cannot be read, or a rule misuses a value.

    >>> advise(read_record("run1"), sources=["perf.txt"]).findings[0].remedy  # doctest: +SKIP
    """
    return advice_for(analyze(record, probe, window), probe, rules, list(sources))
