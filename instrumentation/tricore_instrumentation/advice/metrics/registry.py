"""The table of built-in metrics."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeVar

from tricore_instrumentation.advice.expressions import ExpressionError, Missing, Value, written
from tricore_instrumentation.advice.subjects import Subject

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class BuiltinMetric:
    name: str
    function: Callable[..., Value | None]
    parameters: dict[str, Any]
    """The type of each parameter after the subject."""
    unit: str
    about: str
    of_run: bool = False
    """Whether it is the same for every subject."""

    def __call__(self, subject: Subject, *arguments: Value) -> Value:
        for (name, kind), value in zip(self.parameters.items(), arguments, strict=True):
            if not isinstance(value, kind):
                what = "a text in quotes" if kind is str else "a number"
                raise ExpressionError(f"the {name} in {written(self.name, arguments)} must be {what}", self.name)
        found = self.function(subject, *arguments)
        if found is None:
            raise Missing(written(self.name, arguments))
        return found if isinstance(found, str | bool) else float(found)


METRICS: dict[str, BuiltinMetric] = {}


def metric(unit: str = "", of_run: bool = False) -> Callable[[F], F]:
    """Register a function of a subject as a metric of the same name. If it returns None, the metric is missing."""

    def enter(function: F) -> F:
        name, (_, *rest) = function.__name__, inspect.signature(function).parameters.values()
        about = " ".join((function.__doc__ or "").split())
        parameters = {each.name: each.annotation for each in rest}
        METRICS[name] = BuiltinMetric(name, function, parameters, unit, about, of_run)
        return function

    return enter


def chosen(word: str, options: Collection[str]) -> str:
    if word not in options:
        raise ExpressionError(f"{word[:40]!r} must be one of {', '.join(options)}", word)
    return word
