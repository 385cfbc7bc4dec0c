"""The thresholds, derived metrics and rules that a rule file defines, each read from its TOML table."""

import keyword
import re
from dataclasses import dataclass

from tricore_instrumentation.advice.expressions import CONSTANTS, FUNCTIONS, PREFIXES, Expression, parse
from tricore_instrumentation.advice.places import PLACES
from tricore_instrumentation.advice.rule_files import Entry
from tricore_instrumentation.advice.templates import FORMS, Template

SEVERITIES = ("low", "medium", "high")
SCOPES = ("run", "region", "kernel", "call", "field")


def _check_name(entry: Entry, name: str, key: str = "") -> None:
    if not re.fullmatch(r"[A-Za-z_]\w{0,79}", name, re.ASCII):
        raise entry.error(f"{name[:80]!r} must be made of letters, digits and underscores", key)
    if keyword.iskeyword(name) or name in (*CONSTANTS, *FUNCTIONS, *PREFIXES):
        raise entry.error(f"`{name}` is a word of the language. Choose another name", key)


@dataclass(frozen=True)
class Threshold:
    levels: dict[str, float]
    """The value at each severity. A threshold with only `low` is a plain constant."""
    about: str

    @classmethod
    def read(cls, entry: Entry, earlier: "Threshold | None") -> "Threshold":
        _check_name(entry, entry.name)
        entry.only(*SEVERITIES, "about")
        earlier = earlier or cls({"low": entry.number("low")}, "")
        levels = {level: entry.number(level) for level in SEVERITIES if level in entry.values}
        return cls(earlier.levels | levels, " ".join(entry.text("about", earlier.about).split()))

    def at(self, severity: str) -> float:
        """The value at a severity, or at the nearest lower one that has a value."""
        downwards = SEVERITIES[SEVERITIES.index(severity) :: -1]
        return next(self.levels[level] for level in downwards if level in self.levels)


@dataclass(frozen=True)
class DerivedMetric:
    """A metric that a rule file defines as a formula of other metrics."""

    entry: Entry
    value: Expression
    parameters: tuple[str, ...]
    unit: str
    about: str

    @classmethod
    def read(cls, entry: Entry) -> "DerivedMetric":
        _check_name(entry, entry.name)
        entry.only("value", "parameters", "unit", "about")
        for name in (parameters := tuple(entry.texts("parameters", ()))):
            _check_name(entry, name, "parameters")
        if len(set(parameters)) < len(parameters):
            raise entry.error("two parameters have one name", "parameters")
        about = " ".join(entry.text("about", "").split())
        return cls(entry, entry.expression("value"), parameters, entry.choice("unit", FORMS, ""), about)


@dataclass(frozen=True)
class Rule:
    entry: Entry
    title: str
    scopes: tuple[str, ...]
    conditions: tuple[Expression, ...]
    """Alternative tests for the same fault. The rule fires if any holds, and is judged if any can be evaluated."""
    seconds: Expression
    gain: Expression | None
    severity: str
    """The severity of a finding whose condition uses no threshold with several levels."""
    place: str
    explanation: Template
    remedy: Template

    @property
    def name(self) -> str:
        return self.entry.name

    @classmethod
    def read(cls, entry: Entry) -> "Rule":
        if not re.fullmatch(r"[\w.-]{1,80}", entry.name):
            raise entry.error("its name must be made of letters, digits, hyphens and underscores")
        entry.only("title", "scope", "when", "seconds", "gain", "severity", "place", "explanation", "remedy", "enabled")
        scopes = tuple(dict.fromkeys(entry.texts("scope", ["region"])))
        if not scopes or not set(scopes) <= set(SCOPES):
            raise entry.error(f"`scope` must be one or more of {', '.join(SCOPES)}", "scope")
        with entry.blamed("when"):
            conditions = tuple(map(parse, entry.texts("when")))
        if not conditions:
            raise entry.error("`when` needs a condition", "when")
        return cls(
            entry,
            " ".join(entry.text("title", entry.name).split()),
            scopes,
            conditions,
            entry.expression("seconds", "seconds"),
            entry.expression("gain") if "gain" in entry.values else None,
            entry.choice("severity", SEVERITIES, "medium"),
            entry.choice("place", PLACES, "subject"),
            entry.template("explanation", ""),
            entry.template("remedy", ""),
        )

    def expressions(self) -> list[tuple[str, Expression]]:
        """All of the rule's expressions, each with the key that holds it."""
        return [
            *(("when", condition) for condition in self.conditions),
            ("seconds", self.seconds),
            *([("gain", self.gain)] if self.gain else []),
            *(("explanation", part) for part in self.explanation.expressions),
            *(("remedy", part) for part in self.remedy.expressions),
        ]
