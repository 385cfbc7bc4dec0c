"""Read and check the `[solution.NAME]` tables of rule files."""

import re
from dataclasses import dataclass, replace
from typing import Any

from tricore_instrumentation.advice.definitions import SCOPES
from tricore_instrumentation.advice.expressions import Expression
from tricore_instrumentation.advice.rule_files import Entry, is_number, suggestion
from tricore_instrumentation.advice.rules import RuleBase
from tricore_instrumentation.advice.templates import Template
from tricore_instrumentation.rewrites import batch_loop, overlap_exchange
from tricore_instrumentation.tuning.search_spaces import PER_NAME, SEARCH_SPACES, SETTINGS

REWRITES = {"batch-loop": batch_loop, "overlap-exchange": overlap_exchange}
#: Besides metrics, a solution's expressions may use its finding's gain, and whether a launcher starts the ranks.
_EXTRA_NAMES = ("gain", "has_launcher")
_COMMON = ("title", "kind", "rules", "scope", "also_when", "legal", "estimate", "changes_rounding", "enabled")
#: For each kind of solution, the keys that can say how it is applied, each with the other keys that it needs.
_METHODS: dict[str, dict[str, tuple[str, ...]]] = {
    "setting": {"setting": ("values",), "search": (), "option": ("values",), "environment": ("values",)},
    "source": {"rewrite": (), "pattern": ("replacement",)},
    "advice": {"advice": ()},
}


@dataclass(frozen=True)
class Solution:
    entry: Entry
    title: str
    kind: str
    rules: list[str]
    scope: str
    also_when: Expression
    """Even with no finding, the solution is tried on each subject in its scope for which this holds."""
    legal: list[tuple[Expression, Template]]
    """Each condition, with the reason to give if it fails."""
    estimate: Expression
    changes_rounding: bool
    method: str
    argument: str
    """`method` is the key that says how the solution is applied, such as "setting", and this is its value."""
    values: list[Any]

    @property
    def name(self) -> str:
        return self.entry.name


def _conditions(entry: Entry, rules: RuleBase) -> list[tuple[Expression, Template]]:
    given, found = entry.get("legal", []), []
    if not isinstance(given, list) or not all(isinstance(condition, dict) for condition in given):
        raise entry.error('`legal` must be a list such as [{ needs = "ranks > 1", otherwise = "why not" }]', "legal")
    for values in given:
        condition = replace(entry, path=(*entry.path, "legal"), values=values)
        condition.only("needs", "otherwise")
        found.append((condition.expression("needs"), condition.template("otherwise")))
        for expression in (found[-1][0], *found[-1][1].expressions):
            rules.check(condition, "needs", expression, _EXTRA_NAMES)
    return found


def _values(entry: Entry) -> list[Any]:
    values = entry.get("values")
    if not (isinstance(values, list) and values and all(isinstance(v, str | bool) or is_number(v) for v in values)):
        raise entry.error("`values` must be a list of numbers, texts, or true and false", "values")
    return values


def _method_argument(entry: Entry, method: str) -> str:
    if choices := {"setting": SETTINGS, "search": tuple(SEARCH_SPACES), "rewrite": tuple(REWRITES)}.get(method):
        return entry.choice(method, choices)
    argument = entry.text(method)
    forms = {"option": (r"--\w[\w-]*", "--block"), "environment": (r"[A-Za-z_]\w*", "OMP_PLACES")}
    if method in forms and not re.fullmatch(forms[method][0], argument):
        raise entry.error(f"`{method}` must be a name such as {forms[method][1]}", method)
    if method == "pattern":
        try:
            re.compile(argument).sub(entry.text("replacement"), "")
        except (re.error, IndexError, OverflowError, RecursionError) as error:
            raise entry.error(f"`pattern` and `replacement` must suit Python's re.sub: {error}", method) from None
    return argument


def _read(entry: Entry, rules: RuleBase) -> Solution:
    kind = entry.choice("kind", _METHODS)
    if len(methods := [method for method in _METHODS[kind] if method in entry.values]) != 1:
        raise entry.error(f"one of the kind '{kind}' needs exactly one of: {', '.join(_METHODS[kind])}")
    [method] = methods
    entry.only(*_COMMON, method, *_METHODS[kind][method])
    for name in (linked := entry.texts("rules", ())):
        if name not in rules.rules:
            raise entry.error(f"there is no rule {name[:80]!r}.{suggestion(name, rules.rules)}", "rules")
    if not linked and "also_when" not in entry.values:
        raise entry.error("it needs `rules` or `also_when`, or it would never be tried")
    argument = _method_argument(entry, method)
    also_when, estimate = entry.expression("also_when", "false"), entry.expression("estimate", "gain")
    advice = [("advice", part) for part in entry.template("advice", "").expressions]
    for key, expression in (("also_when", also_when), ("estimate", estimate), *advice):
        rules.check(entry, key, expression, _EXTRA_NAMES)
    return Solution(
        entry,
        " ".join(entry.text("title", entry.name).split()),
        kind,
        linked,
        entry.choice("scope", SCOPES, PER_NAME.get(argument, "run")),
        also_when,
        _conditions(entry, rules),
        estimate,
        entry.flag("changes_rounding", False) or (method, argument) == ("setting", "reciprocals"),
        method,
        argument,
        _values(entry) if "values" in _METHODS[kind][method] else [],
    )


def read_solutions(rules: RuleBase) -> list[Solution]:
    return [_read(entry, rules) for entry in rules.solutions.values() if entry.flag("enabled", True)]
