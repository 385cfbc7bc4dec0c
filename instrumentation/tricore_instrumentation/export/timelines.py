"""Put a record's spans and series in the form that the exporters of timelines need."""

from collections.abc import Iterator

from tricore_instrumentation.reader import site_costs
from tricore_instrumentation.reader.model import Record, Series, Table


def boundaries(spans: Table) -> Iterator[tuple[int, bool, int]]:
    """Yield a track's entries and exits as (time, is an entry, site), in order of time and properly nested."""
    stack: list[tuple[int, int]] = []
    for start, end, site in zip(*(spans[name].tolist() for name in ("start", "end", "site")), strict=True):
        while stack and stack[-1][0] <= start:
            yield stack[-1][0], False, stack.pop()[1]
        stack.append((min(end, stack[-1][0]) if stack else end, site))
        yield start, True, site
    for end, site in reversed(stack):
        yield end, False, site


def curves(record: Record) -> Iterator[tuple[int, str, str, Series]]:
    """Each series that is worth drawing, with its rank, name and unit."""
    for (rank, component), series in site_costs.power(record).items():
        yield rank, f"{'modelled ' * record.energy.modelled}power of {component}", "W", series
    for (rank, name), series in record.series.items():
        kind, _, label = name.partition("/")
        if kind == "memory":
            yield rank, f"{label} memory", "bytes", series
        elif kind != "energy":
            yield rank, label.replace("/", ": ") if kind == "thread" else label, "", series
