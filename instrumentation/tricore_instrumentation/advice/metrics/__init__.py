"""The built-in metrics. Each is a function of a subject, and its docstring is what `tricore advise --list` shows."""

from tricore_instrumentation.advice.metrics import kernels, machine, time, traffic
from tricore_instrumentation.advice.metrics.registry import METRICS

__all__ = ["METRICS", "kernels", "machine", "time", "traffic"]
