"""The rule base: the bundled files and the user's, merged and checked."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from tricore_instrumentation.advice.definitions import SEVERITIES, DerivedMetric, Rule, Threshold
from tricore_instrumentation.advice.expressions import FUNCTIONS, Expression, Use
from tricore_instrumentation.advice.external_values import Source
from tricore_instrumentation.advice.metrics import METRICS
from tricore_instrumentation.advice.rule_files import Entry, is_number, read_document, suggestion
from tricore_instrumentation.errors import TricoreError

BUNDLED = Path(__file__).with_name("bundled")
#: Limits on an expression with its derived metrics expanded, which bound the stack and the time of evaluating it.
_MOST_DEPTH, _MOST_SIZE = 100, 10_000


class Complexity(NamedTuple):
    depth: int
    size: int
    has_levels: bool
    """Whether the expression uses a threshold with several levels."""


@dataclass
class RuleBase:
    """The rules, thresholds, metrics and solutions of some rule files, by name. `load_rules` makes one."""

    thresholds: dict[str, Threshold] = field(default_factory=dict)
    metrics: dict[str, DerivedMetric] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    rules: dict[str, Rule] = field(default_factory=dict)
    solutions: dict[str, Entry] = field(default_factory=dict)
    """The tables as the files give them. `tuning` interprets them."""
    disabled: set[str] = field(default_factory=set)
    _complexities: dict[str, Complexity] = field(default_factory=dict, repr=False)

    def add(self, path: str | os.PathLike[str]) -> None:
        document = read_document(path)
        for section, others in (("threshold", self.metrics), ("metric", self.thresholds)):
            for name, entry in document[section].items():
                if name in others or name in METRICS:
                    what = "a built-in metric" if name in METRICS else "both a metric and a threshold"
                    raise entry.error(f"`{name}` is {what}. Choose another name")
                if section == "metric":
                    self.metrics[name] = DerivedMetric.read(entry)
                else:
                    self.thresholds[name] = Threshold.read(entry, self.thresholds.get(name))
        self.sources |= {name: Source.read(entry) for name, entry in document["source"].items()}
        self.solutions |= document["solution"]
        for name, entry in document["rule"].items():
            earlier = self.rules[name].entry.values if name in self.rules else {}
            self.rules[name] = rule = Rule.read(replace(entry, values=earlier | entry.values))
            (self.disabled.discard if rule.entry.flag("enabled", True) else self.disabled.add)(name)

    def override(self, setting: str, value: float) -> None:
        """Set a threshold's lowest level by its name, or another level as in "imbalance_share.high"."""
        name, _, level = setting.partition(".")
        if name not in self.thresholds:
            hint = suggestion(name, self.thresholds) or " `tricore advise --list` names them."
            raise TricoreError(f"There is no threshold {name!r}.{hint}")
        if level not in ("", *SEVERITIES) or not is_number(value):
            raise TricoreError(f"{setting} needs a finite number, and the levels are {', '.join(SEVERITIES)}.")
        old = self.thresholds[name]
        self.thresholds[name] = replace(old, levels=old.levels | {level or "low": float(value)})

    def check(
        self, entry: Entry, key: str, expression: Expression, extra: Collection[str] = (), within: tuple[str, ...] = ()
    ) -> Complexity:
        """Refuse unknown names, wrong numbers of arguments, circular metrics, and expressions that are too large."""
        parts = [self._complexity(entry, key, use, extra, within) for use in expression.uses]
        depth = expression.depth + max((part.depth for part in parts), default=0)
        size = expression.size + sum(part.size for part in parts)
        if depth > _MOST_DEPTH or size > _MOST_SIZE:
            limits = f"{_MOST_SIZE:,} terms or {_MOST_DEPTH} levels"
            raise entry.error(f"with its metrics written out, `{key}` has more than {limits}", key)
        return Complexity(depth, size, any(part.has_levels for part in parts))

    def _complexity(
        self, entry: Entry, key: str, use: Use, extra: Collection[str], within: tuple[str, ...]
    ) -> Complexity:
        name = use.name.rpartition(".")[2]
        if use.name in extra:
            return Complexity(0, 0, False)
        metric = self.metrics.get(name) or METRICS.get(name)
        if not metric and name not in self.thresholds:
            hint = suggestion(name, [*METRICS, *self.metrics, *self.thresholds, *FUNCTIONS, *extra])
            hint = hint or f" Define it, or write counter('{name[:80]}') for a value from a counter or another tool."
            raise entry.error(f"in `{key}`, `{name[:80]}` is no metric or threshold.{hint}", key, name)
        if use.arguments != len(parameters := metric.parameters if metric else ()):
            form = f"{name}({', '.join(parameters)})" if parameters else f"{name}, with no arguments"
            raise entry.error(f"in `{key}`, `{name}` has {use.arguments} argument(s), but is written {form}", key, name)
        if not isinstance(metric, DerivedMetric):
            return Complexity(0, 0, not metric and len(self.thresholds[name].levels) > 1)
        if name in within:
            raise entry.error(f"it depends on itself: {' → '.join([*within[within.index(name) :], name])}", key, name)
        if len(within) > _MOST_DEPTH:
            raise entry.error(f"metrics are built on one another more than {_MOST_DEPTH} deep", key)
        if name not in self._complexities:
            self._complexities[name] = self.check(metric.entry, "value", metric.value, parameters, (*within, name))
        return self._complexities[name]


def load_rules(files: Iterable[str | os.PathLike[str]] = (), thresholds: Mapping[str, float] | None = None) -> RuleBase:
    """Return a `RuleBase` of the bundled rules, then those of `TRICORE_RULES`, then these `files` or folders.

    Later definitions override earlier ones by name, and `thresholds` override them all. A mistake raises a TricoreError
    that names its file and line.

    >>> rules = load_rules(thresholds={"cost_share": 0.02})
    """
    base, standing = RuleBase(), filter(None, os.environ.get("TRICORE_RULES", "").split(os.pathsep))
    for place in map(Path, (BUNDLED, *standing, *([files] if isinstance(files, str | os.PathLike) else files))):
        for path in sorted(place.glob("*.toml")) if place.is_dir() else [place]:
            base.add(path)
    for setting, value in (thresholds or {}).items():
        base.override(setting, value)
    for name, metric in base.metrics.items():
        base.check(metric.entry, "value", metric.value, metric.parameters, (name,))
    for rule in base.rules.values():
        for key, expression in rule.expressions():
            base.check(rule.entry, key, expression)
    return base
