"""Judge a record by the rules."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from tricore_instrumentation.advice.definitions import SEVERITIES, Rule
from tricore_instrumentation.advice.expressions import Expression, Lookup, Missing, Value, evaluate, number, written
from tricore_instrumentation.advice.findings import Advice, Finding, Unjudged
from tricore_instrumentation.advice.metrics import METRICS
from tricore_instrumentation.advice.metrics.kernels import NO_REPORT
from tricore_instrumentation.advice.places import place_of
from tricore_instrumentation.advice.rules import RuleBase, load_rules
from tricore_instrumentation.advice.sources import Given, read_values
from tricore_instrumentation.advice.subjects import Subject, Subjects
from tricore_instrumentation.advice.survey import Survey
from tricore_instrumentation.analysis.analysis import Analysis, analyze
from tricore_instrumentation.analysis.headlines import hang
from tricore_instrumentation.analysis.limits import Probe
from tricore_instrumentation.reader.model import Record
from tricore_instrumentation.reader.window import Window

_NONE = {"kernel": "a kernel", "call": "an MPI or I/O call", "field": NO_REPORT}


class Judge:
    """The metrics of one record's subjects, and the rules' verdicts on them, within the window of an analysis."""

    def __init__(
        self,
        record: Record,
        probe: Probe | None = None,
        rules: RuleBase | None = None,
        sources: Iterable[Given] = (),
        analysis: Analysis | None = None,
    ) -> None:
        self.rules = rules or load_rules()
        parts = [*(source.values() for source in self.rules.sources.values()), *map(read_values, sources)]
        self._survey = Survey(
            analysis or analyze(record, probe), probe, {k: v for own in parts for k, v in own.items()}
        )
        self.subjects = Subjects(self._survey)
        self._known: dict[tuple[object, ...], Value | Missing] = {}

    def metrics(self, subject: Subject | None = None, severity: str = "low") -> Lookup:
        """Those of a subject, by default the run, with the thresholds at one level."""
        return partial(self._lookup, subject or self.subjects.run, severity)

    def _lookup(self, subject: Subject, severity: str, name: str, *arguments: Value) -> Value:
        prefix, _, name = name.rpartition(".")
        if name in self.rules.thresholds:
            return self.rules.thresholds[name].at(severity)
        of_run = prefix == "run" or (name in METRICS and METRICS[name].of_run)
        subject = self.subjects.run if of_run else self.subjects.around(subject) if prefix else subject
        key = subject, name, arguments, name in METRICS or severity
        if key not in self._known:
            try:
                self._known[key] = self._work_out(subject, severity, name, arguments)
            except Missing as missing:
                self._known[key] = missing
        if isinstance(found := self._known[key], Missing):
            raise Missing(*found.names)
        return found

    def _work_out(self, subject: Subject, severity: str, name: str, arguments: tuple[Value, ...]) -> Value:
        if name in METRICS:
            return METRICS[name](subject, *arguments)
        if name not in self.rules.metrics:
            raise Missing(name)
        metric, others = self.rules.metrics[name], self.metrics(subject, severity)
        given = dict(zip(metric.parameters, arguments, strict=True))
        with metric.entry.blamed("value"):
            return evaluate(metric.value, lambda own, *rest: given[own] if own in given else others(own, *rest))

    def _form(self, rule: Rule, subject: Subject) -> Expression | None:
        """The first that holds. It raises Missing if none can be judged."""
        lacking = []
        for form in rule.forms:
            try:
                if number(form, self.metrics(subject)):
                    return form
            except Missing as missing:
                lacking.append(missing)
        if len(lacking) == len(rule.forms):
            raise lacking[0]
        return None

    def _severity(self, rule: Rule, form: Expression, subject: Subject) -> str:
        if not self.rules.check(rule.entry, "when", form).has_levels:
            return rule.severity
        found = SEVERITIES[0]
        with suppress(Missing):
            for severity in SEVERITIES[1:]:
                if not number(form, self.metrics(subject, severity)):
                    break
                found = severity
        return found

    def _evidence(self, form: Expression, subject: Subject) -> tuple[dict[str, Value], dict[str, str]]:
        values, units, metrics = {}, {}, self.metrics(subject)

        def noting(name: str, *arguments: Value) -> Value:
            value, own = metrics(name, *arguments), name.rpartition(".")[2]
            if metric := self.rules.metrics.get(own) or METRICS.get(own):
                values[written(name, arguments)], units[written(name, arguments)] = value, metric.unit
            return value

        evaluate(form, noting)
        return values, {name: unit for name, unit in units.items() if unit}

    def finding(self, rule: Rule, subject: Subject) -> Finding | None:
        """It raises Missing if the rule cannot be judged on this subject."""
        entry, metrics, whole, gain = rule.entry, self.metrics(subject), self._survey.seconds, None
        with entry.blamed("when"):
            if not (form := self._form(rule, subject)):
                return None
            severity, (evidence, units) = self._severity(rule, form, subject), self._evidence(form, subject)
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
            part=self._survey.analysis.window.name,
            gain=gain,
            scope=subject.scope,
            subject=subject.name,
            path=subject.site.path,
            file=file,
            line=line,
            function=self._survey.function_at(file, line),
            condition=form.text,
            evidence=evidence,
            explanation=explanation,
            remedy=remedy,
            units=units,
            metrics=metrics,
        )

    def advice(self) -> Advice:
        findings: list[Finding] = []
        passed, unjudged = [], []
        for rule in (own for own in self.rules.rules.values() if own.name not in self.rules.disabled):
            subjects = [subject for scope in rule.scopes for subject in self.subjects.of(scope)]
            before, lacking = len(findings), {}
            for subject in subjects:
                try:
                    findings += filter(None, [self.finding(rule, subject)])
                except Missing as missing:
                    lacking[subject] = missing.names
            if lacking or not subjects:
                names = [name for own in lacking.values() for name in own] or [_NONE[own] for own in rule.scopes]
                some = dict.fromkeys(own.name for own in lacking if len(lacking) < len(subjects))
                unjudged.append(Unjudged(rule.name, tuple(dict.fromkeys(names)), tuple(some)))
            elif len(findings) == before:
                passed.append(rule.name)
        findings.sort(key=lambda own: -own.seconds)
        run = self._survey.analysis
        return Advice(
            run.seconds, findings, passed, unjudged, run.problems, list(self._doubts()), run.warnings, run.window
        )

    def _doubts(self) -> Iterator[str]:
        yield from hang(self._survey.analysis)
        with suppress(Missing, ValueError):
            if (share := float(self.metrics()("disturbed_share"))) > float(self.metrics()("disturbance")):
                yield (
                    f"Other programs kept this run's threads from their cores for {share:.0%} of the time. Findings "
                    "about waiting may be due to that."
                )


def judge(analysis: Analysis, probe: Probe | None, rules: RuleBase | None, sources: Sequence[Given]) -> Advice:
    """The main loop's findings, then those of other loops or of only the whole run, such as faults of its set-up."""
    rules = rules or load_rules()
    advice = Judge(analysis.record, probe, rules, sources, analysis).advice()
    if not analysis.main_loop:
        return advice
    parts = [analysis.main_loop, *analysis.other_loops]
    main, *others = (Judge(analysis.record, probe, rules, sources, part).advice() for part in parts)
    # A fault of the run as a whole, such as its layout, is said once.
    elsewhere = [own for loop in others for own in loop.findings if own.scope != "run"]
    in_loops = defaultdict[tuple[object, ...], float](float)
    for own in main.findings + elsewhere:
        in_loops[own.rule, own.subject, own.path] += own.seconds
    for own in advice.findings:
        # A fault that costs far more over the whole run than in the loops is there outside them as well.
        seconds = in_loops.get((own.rule, own.subject, own.path))
        if seconds is None or (own.scope != "run" and own.seconds > 2 * seconds):
            elsewhere.append(own)
    findings = main.findings + sorted(elsewhere, key=lambda own: -own.seconds)
    passed = [rule for rule in advice.passed if all(own.rule != rule for own in findings)]
    return replace(advice, findings=findings, passed=passed, doubts=main.doubts or advice.doubts, main_loop=main.window)


def advise(
    record: Record,
    probe: Probe | None = None,
    rules: RuleBase | None = None,
    sources: Iterable[Given] = (),
    window: Window | None = None,
) -> Advice:
    """Find a run's bottlenecks, the costliest first.

    `probe` is what `tricore probe` found on the run's machine, and `rules` is what `load_rules` gives. Each of the
    `sources` is another tool's file, or a mapping from a name to a number, or to a number for each subject's name.
    `window` is what `select_window` gives. With none, the main loop is judged apart, and its findings come first.
    """
    return judge(analyze(record, probe, window), probe, rules, list(sources))
