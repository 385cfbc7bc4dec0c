"""What the timeline formats share."""

from collections.abc import Iterator

from tricore_instrumentation.reader import shares
from tricore_instrumentation.reader.model import Record, Series, Table


def boundaries(spans: Table) -> Iterator[tuple[int, bool, int]]:
    """A track's times, whether a site is entered or left at each, and the site. They nest, and never go back."""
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
    for (rank, component), series in shares.power(record).items():
        yield rank, f"{'modelled ' * record.energy.modelled}power of {component}", "W", series
    for (rank, name), series in record.series.items():
        kind, _, own = name.partition("/")
        if kind == "memory":
            yield rank, f"{own} memory", "bytes", series
        elif kind != "energy":
            yield rank, own.replace("/", ": ") if kind == "thread" else own, "", series
